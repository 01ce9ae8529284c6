"""A kernel's text with its includes pasted in.

One self-contained text is a snapshot that later edits can't change, defeats the drivers' build caches when
a header changes, and travels to other machines. `#line` directives keep the user's line numbers.
"""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal

from workbench.model.bundled import C_KERNELS, PUBLIC_HEADERS
from workbench.model.errors import WorkbenchError
from workbench.model.keys import key_of

Language = Literal["opencl", "c"]
FilePath = str | PathLike[str]
Reader = Callable[[Path], bytes | None]

MAX_SOURCE_BYTES = 64 << 20
MAX_INCLUDE_DEPTH = 100

_LANGUAGES: dict[str, Language] = {".cl": "opencl", ".c": "c"}
_COMMENT_OR_LITERAL = re.compile(r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_INCLUDE = re.compile(r"""\s*#\s*include\b\s*(?:"([^"]+)"|<([^>]+)>)?""")
_PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
_BRANCH_END = re.compile(r"\s*#\s*(?:elif|else|endif)")


@dataclass(frozen=True)
class Source:
    name: str
    language: Language
    text: str = field(repr=False)
    path: Path | None = field(default=None, repr=False, compare=False)
    include_dirs: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def read(cls, path: FilePath, *, include_dirs: Sequence[FilePath] = (), reader: Reader | None = None) -> "Source":
        """A `.cl` or `.c` file. Includes are looked for beside it, then in `include_dirs`.

        `reader` stands in for the disk: it gives a path's bytes, or None if there is no such file.
        """
        file = Path(path).expanduser()
        language = _LANGUAGES.get(file.suffix.lower())
        if language is None:
            raise WorkbenchError(
                f"{str(path)[:80]!r} is not a kernel file: its name must end in .cl or .c. "
                "Code in a string goes through wb.Source.from_text."
            )
        paster = _Paster(language, include_dirs, reader or read_from_disk)
        text = paster.read(file)
        if text is None:
            raise WorkbenchError(f"The kernel file '{file.absolute()}' does not exist. Check the path.")
        return cls(file.name, language, paster.pasted(text, file), file.resolve(), paster.user_dirs)

    @classmethod
    def from_text(
        cls,
        text: str,
        language: Language,
        *,
        name: str = "kernel",
        include_dirs: Sequence[FilePath] = (),
    ) -> "Source":
        """Text that stands for a file called `name` in the working folder."""
        if language not in _LANGUAGES.values():
            raise WorkbenchError(f"Unknown language '{language}': use 'opencl' or 'c'.")
        return cls(name, language, _Paster(language, include_dirs, read_from_disk).pasted(text, Path(name)))

    @cached_property
    def digest(self) -> str:
        return key_of(self.language, self.text)

    def may_use(self, define: str) -> bool:
        """False only if the define can't change the build, so that its values can share one."""
        return self._words is None or define in self._words

    @cached_property
    def _words(self) -> frozenset[str] | None:
        if re.search(r"##|#\s*include|\w\\\n", self.text):
            return None
        return frozenset(re.findall(r"[A-Za-z_]\w*", self.text))


def read_from_disk(file: Path) -> bytes | None:
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            return opened.read(min(file.stat().st_size, MAX_SOURCE_BYTES + 1))
    except OSError as error:
        raise WorkbenchError(f"Can't read '{file}': {error.strerror}.") from None


def _code_lines(text: str) -> list[str]:
    """The lines without their comments. Those that a comment joins stay joined, by a backslash."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0][0] in "\"'" else " \\\n" * match[0].count("\n") + " "

    return _COMMENT_OR_LITERAL.sub(blank, text).split("\n")


class _Paster:
    def __init__(self, language: Language, include_dirs: Sequence[FilePath], reader: Reader) -> None:
        self.user_dirs = tuple(Path(each).expanduser().resolve() for each in include_dirs)
        for each in self.user_dirs:
            if not each.is_dir():
                raise WorkbenchError(f"The include folder '{each}' does not exist.")
        self.lines: list[str] = []
        self._include_dirs = [*self.user_dirs, PUBLIC_HEADERS, *([C_KERNELS] if language == "c" else [])]
        self._reader = reader
        self._open_files: list[Path] = []
        self._once_guards: dict[Path, str] = {}
        self._pasted_bytes = 0

    def read(self, file: Path) -> str | None:
        content = self._reader(file)
        if content is not None and b"\0" in content:
            raise WorkbenchError(f"'{file}' holds zero bytes, as a UTF-16 or binary file does. Save it as UTF-8.")
        return None if content is None else io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()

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
        return next(((text, path) for path in paths if (text := self.read(path)) is not None), None)
