"""A kernel's code, as a snapshot that includes its headers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import xxhash

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import FOLDER_OPTIONS, LINKED, HeaderSearch, folder_options
from workbench.kernel.includes import IncludePaster, source_text
from workbench.kernel.keys import key_of
from workbench.kernel.language import language_named, source_suffixes
from workbench.kernel.snapshot import Reader, Snapshot, read_from_disk

FilePath = str | PathLike[str]


@dataclass(frozen=True)
class Source:
    """A kernel's code and headers, as they were when it was made. Make one with `read` or `from_text`.

    Attributes:
        name: The file's name, for messages and results.
        language: Such as "opencl" or "c".
        text: The code with its headers pasted in.
        path: The file that it was read from, if any.
        search: The options that say where its headers are, such as `(("-I", "/project/include"),)`.
        snapshot: The files themselves.
    """

    name: str
    language: str
    text: str = field(repr=False)
    path: Path | None = field(repr=False, compare=False)
    search: HeaderSearch = field(repr=False, compare=False)
    snapshot: Snapshot = field(repr=False, compare=False)

    @classmethod
    def read(cls, path: FilePath, *, include_dirs: Sequence[FilePath] = (), reader: Reader | None = None) -> "Source":
        """Reads a file and its headers. The file's suffix says its language.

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
        search, content = folder_options(include_dirs), reader(file)
        if content is None:
            raise WorkbenchError(f"The kernel file '{file.absolute()}' does not exist. Check the path.")
        main = file.parent.resolve() / file.name
        return cls._gather(file.name, language.name, file.resolve(), main, source_text(file, content), search, reader)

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
        if not isinstance(text, str):
            raise WorkbenchError(f"The code must be a string, not a {type(text).__name__}.")
        return cls._gather(name, language, None, Path(name).absolute(), text, folder_options(include_dirs))

    def with_search(self, search: HeaderSearch) -> "Source":
        """Returns the same code with other header options. Files that it has read aren't read again. @private"""
        if search == self.search:
            return self
        old = self.snapshot

        def reader(file: Path) -> bytes | None:
            return old.files[file] if file in old.files else read_from_disk(file)

        return self._gather(self.name, self.language, self.path, old.main, old.text, search, reader)

    def read_again(self, reader: Reader) -> "Source":
        """Returns the source with its file, if it has one, and its headers as `reader` gives them. @private"""
        main = self.snapshot.main
        code = source_text(main, reader(main) or b"") if self.path else self.snapshot.text
        return self._gather(self.name, self.language, self.path, main, code, self.search, reader)

    @classmethod
    def _gather(
        cls,
        name: str,
        language: str,
        path: Path | None,
        main: Path,
        code: str,
        search: HeaderSearch,
        reader: Reader = read_from_disk,
    ) -> "Source":
        for option, folder in search:
            if option in FOLDER_OPTIONS and not Path(folder).is_dir():
                raise WorkbenchError(f"The include folder '{folder}' does not exist.")
        rules = language_named(language)
        snapshot = Snapshot(main, code, (*search, *rules.implicit_search()), reader)
        text = IncludePaster(snapshot, compiled=not rules.resolves_includes).pasted()
        snapshot.close()
        linked = (Path(file).read_bytes() for option, file in search if option == LINKED)
        text += "".join(f"// {xxhash.xxh3_128_hexdigest(content)}\n" for content in linked)
        return cls(name, language, text, path, search, snapshot)

    @property
    def include_dirs(self) -> tuple[Path, ...]:
        """The folders given for its headers, by `include_dirs` or `-I`."""
        return tuple(Path(folder) for option, folder in self.search if option == "-I")

    @cached_property
    def digest(self) -> str:
        """A hash that changes with any edit to the code or its headers."""
        return key_of(self.language, self.text)

    def may_use(self, define: str) -> bool:
        """Whether a define could change the build. Configurations that differ only in unused ones share a build."""
        return self._words is None or define in self._words

    @cached_property
    def _words(self) -> frozenset[str] | None:
        if re.search(r"##|#\s*include|\w\\\n", self.text):
            return None
        return frozenset(re.findall(r"[A-Za-z_]\w*", self.text))
