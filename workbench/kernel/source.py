"""A kernel's code, as a snapshot that includes its headers."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import xxhash

from workbench.kernel.defines import own_definitions, template_parameters
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import FOLDER_OPTIONS, LINKED, HeaderSearch, folder_options
from workbench.kernel.includes import IncludePaster, source_text
from workbench.kernel.keys import key_of
from workbench.kernel.language import language_named, source_suffixes
from workbench.kernel.snapshot import Reader, Snapshot, read_from_disk

FilePath = str | PathLike[str]
"""A path, as a string or a `pathlib.Path`."""

_PARTS = "the list of parts"


@dataclass(frozen=True)
class Source:
    """A kernel's code and headers, as they were when it was made. Make one with `read` or `from_text`.

    Attributes:
        name: The file's name, for messages and results.
        language: "opencl", "cuda", "c" or "c++".
        text: The code with its headers pasted in.
        path: The file that it was read from, if it is one file.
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
            path: A `.cl`, `.cu`, `.c`, `.cpp`, `.cc` or `.cxx` file.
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
            language: "opencl", "cuda", "c" or "c++".
            name: The text is treated as a file of this name in the working folder.
            include_dirs: Where else to look for headers.
        """
        if not isinstance(text, str):
            raise WorkbenchError(f"The code must be a string, not a {type(text).__name__}.")
        return cls._gather(name, language, None, Path(name).absolute(), text, folder_options(include_dirs))

    @classmethod
    def joined(cls, parts: Sequence["FilePath | Source"]) -> "Source":
        """Makes one source of several parts, which are compiled in order. Errors name the part and its own line.

        Args:
            parts: Files and sources. The last one that is a `Source`, or has a kernel's suffix, gives the language
                and the name. The others may have any suffix.
        """
        files = []
        strings: dict[Path, bytes] = {}
        known: dict[Path, bytes] = {}
        search: HeaderSearch = ()
        name = language = ""
        for number, part in enumerate(parts, start=1):
            if isinstance(part, Source):
                file, content = part.snapshot.main, part.snapshot.text.encode(errors="surrogateescape")
                file = file.with_name(f"{file.name} (part {number})") if file in strings else file
                known |= {**part.snapshot.files, file: content}
                strings |= {**part.snapshot.strings, **({} if part.path else {file: content})}
                name, language, search = part.name, part.language, (*search, *part.search)
            elif isinstance(part, str | PathLike) and os.path.isfile(file := Path(part).expanduser()):  # noqa: PTH113
                file = file.parent.resolve() / file.name
                if file.suffix.lower() in source_suffixes():
                    name, language = file.name, source_suffixes()[file.suffix.lower()].name
            else:
                raise WorkbenchError(
                    f"Part {number} of the source, {str(part)[:80]!r}, is not a file. Check the path. "
                    "Code in a string goes through wb.Source.from_text."
                )
            files.append(file)
        if not language:
            raise WorkbenchError(
                f"One part of a source must end in {' or '.join(source_suffixes())}, for its language."
            )
        folder = Path(os.path.commonpath([file.parent for file in files]))
        code = "".join(f'#include "{file.relative_to(folder)}"\n' for file in files)
        return cls._gather(name, language, None, folder / _PARTS, code, search, _reading(known), strings)

    def with_search(self, search: HeaderSearch) -> "Source":
        """Returns the same code with other header options. Files that it has read aren't read again. @private"""
        if search == self.search:
            return self
        old = self.snapshot
        return self._gather(
            self.name, self.language, self.path, old.main, old.text, search, _reading(old.files), old.strings
        )

    def read_again(self, reader: Reader) -> "Source":
        """Returns the source with its file, if it has one, and its headers as `reader` gives them. @private"""
        main = self.snapshot.main
        code = source_text(main, reader(main) or b"") if self.path else self.snapshot.text
        return self._gather(self.name, self.language, self.path, main, code, self.search, reader, self.snapshot.strings)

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
        strings: Mapping[Path, bytes] | None = None,
    ) -> "Source":
        for option, folder in search:
            if option in FOLDER_OPTIONS and not Path(folder).is_dir():
                raise WorkbenchError(f"The include folder '{folder}' does not exist.")
        rules = language_named(language)
        snapshot = Snapshot(main, code, (*search, *rules.implicit_search()), reader, strings or {})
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
    def own_macros(self) -> frozenset[str]:
        """The names of the `#define`s in it that a parameter would replace. @private"""
        return frozenset(name for name, _ in own_definitions(self.text.split("\n")))

    @cached_property
    def template_parameters(self) -> frozenset[str]:
        """The names that its templates declare. @private"""
        return template_parameters(self.text)

    @property
    def file(self) -> Path | None:
        """Its file or, of a source in parts, the last that is a file. @private"""
        parts = re.findall(r'"(.*)"', self.snapshot.text) if self.snapshot.main.name == _PARTS else []
        files = (self.snapshot.main.parent / part for part in reversed(parts))
        return self.path or next((file for file in files if file not in self.snapshot.strings), None)

    @cached_property
    def _words(self) -> frozenset[str] | None:
        if re.search(r"##|#\s*include|\w\\\n", self.text):
            return None
        return frozenset(re.findall(r"[A-Za-z_]\w*", self.text))


def _reading(known: Mapping[Path, bytes]) -> Reader:
    """Returns a reader that goes to the disk only for files that aren't `known`."""
    return lambda file: known[file] if file in known else read_from_disk(file)
