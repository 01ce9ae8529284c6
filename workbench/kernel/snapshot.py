"""Copies of the files that a source depends on, so that later edits can't change what is built."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from workbench.kernel.bundled import PUBLIC_HEADERS
from workbench.kernel.defines import Defines, with_replaced_definitions
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import FOLDER_OPTIONS, FORCED_OPTIONS, HeaderSearch

Reader = Callable[[Path], bytes | None]

MAX_SOURCE_BYTES = 64 << 20
# An `#include MACRO` may name any header near the source, so these are all copied.
_INCLUDABLE_SUFFIX = re.compile(r"\.(h|cuh|hh|hpp|hxx|inc|inl|def|c)")
_NEARBY_LEVELS = 3
_MOST_NEARBY_FILES = 2000

_COMMENT_OR_LITERAL = re.compile(r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_MENTION = re.compile(
    r"""(?:^[ \t]*(?:\#|%:)[ \t]*(include(?:_next)?|import|embed)\b|\b__has_(?:include(?:_next)?|embed)\s*\()"""
    r"""[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)?""",
    re.MULTILINE,
)
_PATH_LITERAL = re.compile(r'["<]([\w./+-]{1,200}\.\w+)[">]')


def read_from_disk(file: Path) -> bytes | None:
    """Returns a file's bytes, or None if there is no such file."""
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            return opened.read(min(file.stat().st_size, MAX_SOURCE_BYTES + 1))
    except OSError as error:
        raise WorkbenchError(f"Can't read '{file}': {error.strerror}.") from None


def decoded(content: bytes) -> str:
    """Returns a file's text. Bytes that aren't UTF-8 are kept, as surrogates."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "surrogateescape").read()


def code_lines(text: str) -> list[str]:
    """Returns the lines without their comments. Lines that a comment joins stay joined, by a backslash."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0][0] in "\"'" else " \\\n" * match[0].count("\n") + " "

    return _COMMENT_OR_LITERAL.sub(blank, text).split("\n")


def line_directive(file: Path, number: int) -> str:
    """Returns a `#line` that makes messages name the file without its folder."""
    name = re.sub(r"[^\w .+()-]", "_", file.name)
    return f'#line {number} "{name}"'


class Snapshot:
    """Reads each file at most once, and keeps what it read.

    Attributes:
        main: The source file's path, which need not exist.
        text: Its code.
        search: The include folders and forced headers.
        strings: The parts that were given as text, each under a path that need not exist.
        files: The content of each header found, by the path that it was asked for under.
    """

    def __init__(
        self, main: Path, text: str, search: HeaderSearch, reader: Reader, strings: Mapping[Path, bytes]
    ) -> None:
        self.main, self.text, self.strings = main, text, strings
        self.search = (*search, ("-I", str(PUBLIC_HEADERS)))
        self.files = dict(strings)
        self._real = {file: file for file in strings}
        self._embedded: set[Path] = set()
        self._reader: Reader | None = reader

    def close(self) -> None:
        """Stops reading new files."""
        self._reader = None

    def read(self, file: Path) -> bytes | None:
        if file not in self.files and self._reader and (content := self._reader(file)) is not None:
            self.files[file], self._real[file] = content, file.resolve()
        return self.files.get(file)

    def folders(self, beside: Path | None) -> list[Path]:
        """Returns the folders to search, in order: for `"name"` in the file `beside`, or with None for `<name>`."""
        options = FOLDER_OPTIONS if beside else FOLDER_OPTIONS[1:]
        listed = (Path(path) for wanted in options for option, path in self.search if option == wanted)
        return list(dict.fromkeys([*([beside.parent] if beside else []), *listed]))

    def matches(self, name: str, folders: Iterable[Path]) -> Iterator[Path]:
        """Yields each file of this name in `folders`."""
        return (folder / name for folder in folders if self.read(folder / name) is not None)

    @property
    def forced(self) -> list[tuple[str, str]]:
        """The `-imacros` and `-include` options, in the order in which compilers read them."""
        return [each for wanted in FORCED_OPTIONS for each in self.search if each[0] == wanted]

    def read_all_reachable(self) -> None:
        """Reads every file that the compiler could open, whichever macros are defined."""
        waiting = [(self.main, self.text), *((self.main, f'#include "{name}"') for _, name in self.forced)]
        seen: set[tuple[Path, Path]] = set()
        literals: set[str] = set()
        computed_in: dict[Path, None] = {}

        def visit(files: Iterable[Path]) -> None:
            for file in files:
                if (place := (self._real[file], _normal(file))) not in seen and len(file.parts) < 100:
                    seen.add(place)
                    waiting.append((file, decoded(self.files[file])))

        while waiting:
            file, text = waiting.pop()
            code = "\n".join(code_lines(text.replace("\\\n", "")))
            literals.update(_PATH_LITERAL.findall(code))
            for directive, quoted, bracketed in _MENTION.findall(code):
                found = list(self.matches(quoted or bracketed, self.folders(file))) if quoted or bracketed else []
                (self._embedded.update if directive == "embed" else visit)(found)
                if not quoted and not bracketed:
                    computed_in[file] = None
            if not waiting and computed_in:
                folders = list(dict.fromkeys(folder for each in computed_in for folder in self.folders(each)))
                visit(each for each in _nearby_headers(folders) if self.read(each) is not None)
                visit(each for name in sorted(literals) for each in self.matches(name, folders))
        if sum(map(len, self.files.values())) > MAX_SOURCE_BYTES:
            raise WorkbenchError(f"The headers of {self.main.name} pass the limit of {MAX_SOURCE_BYTES >> 20} MiB.")

    def write_tree(self, root: Path, main_name: str, epilogue: str, replacing: Defines) -> list[str]:
        """Recreates the files under `root`, and returns the compiler arguments that build them there.

        The files' own definitions of the macros in `replacing` are rewritten.
        """

        def placed(path: Path | str) -> Path:
            return root / _normal(Path(path)).relative_to("/")

        def redirected(mention: re.Match[str]) -> str:
            name = mention[2] or mention[3] or ""
            return mention[0].replace(name, str(placed(name))) if name.startswith("/") else mention[0]

        def prepared(file: Path, text: str) -> bytes:
            text = with_replaced_definitions(text, code_lines(text), replacing) if replacing else text
            return f"{line_directive(file, 1)}\n{_MENTION.sub(redirected, text)}".encode(errors="surrogateescape")

        main = placed(self.main.parent) / main_name
        folders = [(option, placed(path)) for option, path in self.search if option in FOLDER_OPTIONS]
        # "sub/../x.h" opens only if sub exists.
        passed = [placed(parent) for file in (self.main, *self.files) for parent in file.parents]
        for folder in {*passed, *(folder for _, folder in folders)}:
            folder.mkdir(parents=True, exist_ok=True)
        written: dict[Path, Path] = {}
        for file, content in self.files.items():
            if (copy := placed(file)).exists():
                continue
            if (first := written.setdefault(self._real[file], copy)) != copy:
                copy.hardlink_to(first)  # so that `#pragma once` knows a file that has two paths
            else:
                copy.write_bytes(content if file in self._embedded else prepared(file, decoded(content)))
        main.write_bytes(prepared(self.main, f"{self.text}\n\n{epilogue}"))
        forced = [(option, placed(name) if name.startswith("/") else name) for option, name in self.forced]
        return [str(main), *(str(word) for option in (*folders, *forced) for word in option)]


def _normal(path: Path) -> Path:
    return Path("/", os.path.normpath(path).lstrip("/"))


def _nearby_headers(folders: Sequence[Path]) -> Iterator[Path]:
    """Yields the headers in `folders` and a few levels below, the nearest first."""
    patterns = ("[!.]*/" * level + "[!.]*" for level in range(_NEARBY_LEVELS))
    files = (file for pattern in patterns for folder in folders for file in sorted(folder.glob(pattern)))
    headers = (file for file in files if _INCLUDABLE_SUFFIX.fullmatch(file.suffix) and os.access(file, os.R_OK))
    return islice(headers, _MOST_NEARBY_FILES)
