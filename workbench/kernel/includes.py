"""Pastes a source's includes into its text.

One self-contained text is a snapshot that later edits can't change, defeats the drivers' build caches when
a header changes, and can be sent to other machines. `#line` directives keep the user's line numbers.
"""

import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from workbench.kernel.bundled import PUBLIC_HEADERS
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of

Reader = Callable[[Path], bytes | None]

MAX_SOURCE_BYTES = 64 << 20
MAX_INCLUDE_DEPTH = 100

_COMMENT_OR_LITERAL = re.compile(r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_INCLUDE = re.compile(r"""\s*#\s*include\b\s*(?:"([^"]+)"|<([^>]+)>)?""")
_PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
_BRANCH_END = re.compile(r"\s*#\s*(?:elif|else|endif)")


def read_from_disk(file: Path) -> bytes | None:
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            return opened.read(min(file.stat().st_size, MAX_SOURCE_BYTES + 1))
    except OSError as error:
        raise WorkbenchError(f"Can't read '{file}': {error.strerror}.") from None


def read_source_text(file: Path, reader: Reader) -> str | None:
    content = reader(file)
    if content is not None and b"\0" in content:
        raise WorkbenchError(f"'{file}' holds zero bytes, as a UTF-16 or binary file does. Save it as UTF-8.")
    return None if content is None else io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()


def _code_lines(text: str) -> list[str]:
    """The lines without their comments. Those that a comment joins stay joined, by a backslash."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0][0] in "\"'" else " \\\n" * match[0].count("\n") + " "

    return _COMMENT_OR_LITERAL.sub(blank, text).split("\n")


class IncludePaster:
    """Replaces each `#include` by the header's text, looking beside the file, in `include_dirs`, then in our own."""

    def __init__(self, include_dirs: Sequence[Path], reader: Reader) -> None:
        self.lines: list[str] = []
        self._include_dirs = [*include_dirs, PUBLIC_HEADERS]
        self._reader = reader
        self._open_files: list[Path] = []
        self._once_guards: dict[Path, str] = {}
        self._pasted_bytes = 0

    def pasted(self, text: str, file: Path) -> str:
        self._paste(text, file)
        return "\n".join(self.lines) + "\n"

    def _paste(self, text: str, file: Path) -> None:
        self._pasted_bytes += len(text)
        if self._pasted_bytes > MAX_SOURCE_BYTES or len(self._open_files) > MAX_INCLUDE_DEPTH:
            raise WorkbenchError(
                f"With '{file.name}' the source passes the limit of {MAX_SOURCE_BYTES >> 20} MiB "
                f"or {MAX_INCLUDE_DEPTH} levels."
            )
        self._open_files.append(file.resolve())
        code = _code_lines(text)
        self.lines.append(f"// {key_of(text)}")  # stands in for the comments, so that every edit counts
        once = any(map(_PRAGMA_ONCE.match, code))
        if once:
            guard = self._once_guards.setdefault(file.resolve(), f"WB_ONCE_{len(self._once_guards)}")
            self.lines += [f"#ifndef {guard}", f"#define {guard}"]
        self._resume(file, 1)
        for number, line in enumerate(code, start=1):
            header = self._header(line, file, number)
            if header is None:
                self.lines.append("" if _PRAGMA_ONCE.match(line) else line)
            elif header[1].resolve() not in self._open_files:
                self._paste(*header)
            # A #line inside a branch that isn't taken is skipped with it.
            if header or (_BRANCH_END.match(line) and not line.endswith("\\")):
                self._resume(file, number + 1)
        if once:
            self.lines.append("#endif")
        self._open_files.pop()

    def _resume(self, file: Path, number: int) -> None:
        name = re.sub(r"[^\w .+()-]", "_", file.name)
        self.lines.append(f'#line {number} "{name}"')

    def _header(self, line: str, file: Path, number: int) -> tuple[str, Path] | None:
        """The text and path of what `line` includes. None for other lines, and for headers left to the compiler."""
        include = _INCLUDE.match(line)
        if not include:
            return None
        quoted, bracketed = include.groups()
        if not quoted and not bracketed:
            raise WorkbenchError(
                f"{file.name}:{number}: an #include of a macro can't be followed. Choose between files with #if."
            )
        folders = [file.parent, *self._include_dirs] if quoted else self._include_dirs
        paths = (folder / (quoted or bracketed) for folder in folders)
        return next(
            ((text, path) for path in paths if (text := read_source_text(path, self._reader)) is not None), None
        )
