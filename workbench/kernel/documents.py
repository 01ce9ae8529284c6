"""Reads other tools' JSON files, plain or gzipped."""

import gzip
import json
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

from workbench.kernel.errors import WorkbenchError

MAX_DOCUMENT_BYTES = 512 << 20  # Once unpacked. A run of 100,000 configurations takes about 100 MiB.


def read_text(path: str | PathLike[str]) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            data = bytearray()
            while len(data) <= MAX_DOCUMENT_BYTES and (chunk := stream.read(1 << 20)):
                data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise WorkbenchError(f"'{path}' holds more than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB.")
        return data.decode(json.detect_encoding(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise WorkbenchError(f"'{path}' is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise WorkbenchError(f"Can't read '{path}': {error.strerror}.") from None
    except UnicodeError as error:
        raise WorkbenchError(f"'{path}' is not JSON, which is UTF-8 text: {error}.") from None


def parse_json(text: str, path: str | PathLike[str]) -> Any:
    if not text or text.isspace():
        raise WorkbenchError(f"'{path}' is empty.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise WorkbenchError(f"'{path}' is not valid JSON: {error}.") from None
