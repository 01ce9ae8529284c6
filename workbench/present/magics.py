"""The `%%opencl`, `%%cuda`, `%%c` and `%%cpp` cells, which `%load_ext workbench` turns on."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import Any

from workbench.devices.inspecting import inspect
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.language import Language, languages
from workbench.kernel.source import Source
from workbench.tuning.run import Run
from workbench.tuning.sweep import Sweep


def load_ipython_extension(shell: Any) -> None:
    """Adds a cell magic for each language, such as `%%opencl`. `%load_ext workbench` calls it.

    Args:
        shell: The IPython shell.
    """
    cells = _Cells(shell.user_ns)
    shell.events.register("post_run_cell", cells.note_error)
    for language in languages():
        magic = partial(cells.define, language)
        magic.__doc__ = cells.define.__doc__
        shell.register_magic_function(magic, "cell", language.magic)


class _Cells:
    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self._current: dict[str, Source] = {}
        self._blamed: set[str] = set()
        """The digests of sources that a compiler's error has named."""

    def define(self, language: Language, line: str, cell: str) -> None:
        """`%%opencl NAME [INCLUDE_FOLDER ...]`, or `%%cuda`, `%%c` or `%%cpp`, makes the cell a `wb.Source` NAME.

        `NAME_before` is the last earlier version that built, or the same source until there is one.
        """
        name, *folders = _words(line) or ["source"]
        if not name.isidentifier():
            raise WorkbenchError(
                f"'{name}' can't name a variable. Write %%{language.magic} NAME, then any include folders."
            )
        include_dirs = [folder.removeprefix("-I") for folder in folders if folder != "-I"]
        # The blank line stands for the magic's own, so that compilers' line numbers match the cell's.
        file_name = name + language.suffixes[0]
        source = Source.from_text(f"\n{cell}", language.name, name=file_name, include_dirs=include_dirs)
        previous, before = self._variables.get(name), self._variables.get(f"{name}_before")
        if not isinstance(previous, Source) or not isinstance(before, Source):
            before = source
        if isinstance(previous, Source) and previous.digest != source.digest:
            if self._builds(previous):
                before = previous
            elif before.digest == previous.digest:  # no version has built yet
                before = source
        self._variables[name] = self._current[name] = source
        self._variables[f"{name}_before"] = before

    def note_error(self, result: Any) -> None:
        if isinstance(error := result and result.error_in_exec, WorkbenchError):
            self._blamed |= {each.digest for each in self._current.values() if _blames(error, each)}

    def _builds(self, source: Source) -> bool:
        """Judges by a run of this version, else by an error that named it, else by building it as a known kernel."""
        known = list(self._runs_and_kernels())
        runs = [each for each in known if isinstance(each, Run) and each.kernel and each.kernel.source == source]
        if runs:
            return any((run.frame["status"] != "build_error").any() for run in runs)
        if source.digest in self._blamed:
            return False
        kernels = [each for each in known if isinstance(each, Kernel) and each.source.name == source.name]
        if not kernels:
            return True
        kernel = kernels[-1].with_source(source)
        try:
            inspect(Variant(kernel, kernel.default if kernel.default in kernel.space else next(iter(kernel.space))))
        except WorkbenchError as error:
            return not _blames(error, source)
        return True

    def _runs_and_kernels(self) -> Iterator[Run | Kernel | None]:
        for value in list(self._variables.values()):
            for each in value.runs if isinstance(value, Sweep) else [value]:
                if isinstance(each, Run | Kernel):
                    yield each
                if isinstance(each, Run | Variant):
                    yield each.kernel


def _blames(error: WorkbenchError, source: Source) -> bool:
    """Whether it holds a compiler's message on a line of the source."""
    return any(part[:1].isdigit() for part in str(error).split(f"{source.name}:")[1:])


def _words(line: str) -> list[str]:
    """Splits the magic's line as a shell would, up to a comment in Python's or C's style."""
    reader = shlex.shlex(line, posix=True)
    reader.whitespace_split, reader.commenters = True, ""
    words = []
    try:
        while not line[reader.instream.tell() :].lstrip().startswith(("#", "//", "/*")):  # type: ignore[attr-defined]
            if not (word := reader.get_token()):
                break
            words.append(word)
    except ValueError as error:
        raise WorkbenchError(f"Can't read '{line}': {error}. Write a name, then any include folders.") from None
    return words
