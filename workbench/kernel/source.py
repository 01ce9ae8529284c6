"""A kernel's code, as a snapshot that includes its headers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.includes import Reader, read_from_disk, read_source_text
from workbench.kernel.keys import key_of
from workbench.kernel.language import language_named, source_suffixes

FilePath = str | PathLike[str]


@dataclass(frozen=True)
class Source:
    """A kernel's code with its includes, as they were when it was made. Use `read` or `from_text`.

    Attributes:
        name: The file's name, for messages and results.
        language: Such as "opencl" or "c".
        text: The code with its includes pasted in.
        path: The file that it was read from, if any.
        include_dirs: Where its headers were looked for.
    """

    name: str
    language: str
    text: str = field(repr=False)
    path: Path | None = field(default=None, repr=False, compare=False)
    include_dirs: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def read(cls, path: FilePath, *, include_dirs: Sequence[FilePath] = (), reader: Reader | None = None) -> "Source":
        """Reads a file, whose suffix says its language.

        Args:
            path: Such as a `.cl` or `.c` file.
            include_dirs: Where to look for headers that aren't beside it.
            reader: Replaces the disk. It returns a path's bytes, or None if there is no such file.
        """
        file, reader = Path(path).expanduser(), reader or read_from_disk
        language = source_suffixes().get(file.suffix.lower())
        if language is None:
            raise WorkbenchError(
                f"{str(path)[:80]!r} is not a kernel file: its name must end in {' or '.join(source_suffixes())}. "
                "Code in a string goes through wb.Source.from_text."
            )
        folders, text = _folders(include_dirs), read_source_text(file, reader)
        if text is None:
            raise WorkbenchError(f"The kernel file '{file.absolute()}' does not exist. Check the path.")
        return cls(file.name, language.name, language.gather(text, file, folders, reader), file.resolve(), folders)

    @classmethod
    def from_text(
        cls, text: str, language: str, *, name: str = "kernel", include_dirs: Sequence[FilePath] = ()
    ) -> "Source":
        """Makes a source from a string.

        Args:
            text: The code.
            language: Such as "opencl" or "c".
            name: The text is treated as a file of this name in the working folder.
            include_dirs: Where else to look for headers.
        """
        folders = _folders(include_dirs)
        return cls(name, language, language_named(language).gather(text, Path(name), folders, read_from_disk))

    @cached_property
    def digest(self) -> str:
        """A hash that changes with any edit to the code or its headers."""
        return key_of(self.language, self.text)

    def may_use(self, define: str) -> bool:
        """Whether a define could change the build. The values of one that can't share a single build."""
        return self._words is None or define in self._words

    @cached_property
    def _words(self) -> frozenset[str] | None:
        if re.search(r"##|#\s*include|\w\\\n", self.text):
            return None
        return frozenset(re.findall(r"[A-Za-z_]\w*", self.text))


def _folders(include_dirs: Sequence[FilePath]) -> tuple[Path, ...]:
    folders = tuple(Path(each).expanduser().resolve() for each in include_dirs)
    for each in folders:
        if not each.is_dir():
            raise WorkbenchError(f"The include folder '{each}' does not exist.")
    return folders
