"""Separates the compiler flags that name files from the rest, so that those files can be read with the source."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from workbench.kernel.errors import WorkbenchError

HeaderSearch = tuple[tuple[str, str], ...]
"""Options with their paths, such as `(("-I", "/project/include"), ("-include", "/project/config.h"))`."""

FOLDER_OPTIONS = ("-iquote", "-I", "-isystem", "-idirafter")  # in the order in which compilers search them
FORCED_OPTIONS = ("-imacros", "-include")
LINKED = "--wb-linked"
"""Marks a library or object file that the flags name. It is hashed with the source, but not copied."""

_LONG_FORMS = {
    "--include": "-include",
    "--imacros": "-imacros",
    "--include-directory": "-I",
    "--include-directory-after": "-idirafter",
}
_HEADER_OPTION = re.compile(f"({'|'.join((*FOLDER_OPTIONS, *FORCED_OPTIONS))})(?!-)(.*)", re.DOTALL)
_UNTRACKABLE = ("-include-pch", "-iprefix", "-iwithprefix", "-ivfsoverlay", "-I-", "--embed-dir")
_LINKED_FILE = re.compile(r"[^-].*\.(o|a|so[.\d]*|c|cc|cpp|s|S)")
_MAX_RESPONSE_DEPTH = 10


def split_flags(flags: str | Sequence[str] | None) -> tuple[tuple[str, ...], HeaderSearch]:
    """Returns the flags to pass on as they are, and the options that bring in files, with absolute paths."""
    kept, search = [], []
    words = _words(flags)
    for word in words:
        name, _, value = word.partition("=")
        if word.startswith(_UNTRACKABLE):
            raise WorkbenchError(f"The flag {word} reads files whose changes can't be tracked. Use -I or -include.")
        if found := _HEADER_OPTION.fullmatch(_LONG_FORMS[name] + value if name in _LONG_FORMS else word):
            option, path = found[1], found[2].strip() or next(words, "")
            if not path:
                raise WorkbenchError(f"The flag {option} needs a path after it.")
            search.append((option, _folder(path) if option in FOLDER_OPTIONS else _forced_header(path)))
        else:
            kept.append(word)
    return tuple(kept), (*search, *((LINKED, str(file.resolve())) for file in _linked_files(kept)))


def as_flags(search: HeaderSearch) -> tuple[str, ...]:
    """Returns the flags that `split_flags` took out."""
    return tuple(word for option in search if option[0] != LINKED for word in option)


def folder_options(folders: Any) -> HeaderSearch:
    """Returns an `-I` option for a folder, or for each of a list of them."""
    listed = [] if folders is None else folders if isinstance(folders, list | tuple) else [folders]
    return tuple(("-I", _folder(each)) for each in listed)


def _words(flags: Any, depth: int = 0) -> Iterator[str]:
    """Yields each flag, with `@file` and `-Wp,` unpacked."""
    try:
        words = shlex.split(flags) if isinstance(flags, str) else [os.fspath(word) for word in flags or ()]
    except ValueError as error:
        raise WorkbenchError(f"The flags {flags!r} can't be split into words: {str(error).lower()}.") from None
    except TypeError:
        raise WorkbenchError(f"flags must be a string or a list of strings, not {flags!r}.") from None
    for word in words:
        if word.startswith("@"):
            if depth > _MAX_RESPONSE_DEPTH or not Path(word[1:]).is_file():
                raise WorkbenchError(f"The file of flags '{word[1:]}' does not exist, or includes itself.")
            yield from _words(Path(word[1:]).read_text(errors="surrogateescape"), depth + 1)
        elif word.startswith(("-Wp,-I", "-Wp,-i")):
            yield from word.split(",")[1:]
        else:
            yield word


def _folder(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise WorkbenchError(f"An include folder is a path, not {path!r}.")
    return str(Path(path).expanduser().resolve())


def _forced_header(name: str) -> str:
    """Compilers try the working folder first, and then the include folders."""
    file = Path(name).expanduser()
    return str(file.absolute()) if file.is_file() else name


def _linked_files(flags: Sequence[str]) -> list[Path]:
    """The files named outright, and the `-l` libraries that are in an `-L` folder or on a library path."""
    words = [part for flag in flags for part in (flag.split(",")[1:] if flag.startswith("-Wl,") else [flag])]
    joined = [word + after if word in ("-L", "-l") else word for word, after in pairwise([*words, ""])]
    folders, names = ([word[2:] for word in joined if word.startswith(option)] for option in ("-L", "-l"))
    folders += (each for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH") for each in os.environ.get(name, "").split(":"))
    libraries = [file for name in names for file in (f"lib{name}.so", f"lib{name}.a", name.removeprefix(":"))]
    candidates = [Path(word) for word in words if _LINKED_FILE.fullmatch(word)]
    candidates += (Path(folder, library) for folder in folders for library in libraries)
    return [file for file in candidates if os.path.isfile(file)]  # noqa: PTH113 (it never raises)
