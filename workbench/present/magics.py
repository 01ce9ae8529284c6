"""The `%%opencl` and `%%c` cells, which `%load_ext workbench` turns on."""

import shlex
from functools import partial
from typing import Any

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.language import Language, languages
from workbench.kernel.source import Source


def load_ipython_extension(shell: Any) -> None:
    """Adds a cell magic for each language to the IPython `shell`. `%load_ext workbench` calls it."""
    for language in languages():
        magic = partial(_define_source, shell.user_ns, language)
        magic.__doc__ = _define_source.__doc__
        shell.register_magic_function(magic, "cell", language.name)


def _define_source(variables: dict[str, Any], language: Language, line: str, cell: str) -> None:
    """`%%opencl NAME [INCLUDE_FOLDER ...]` or `%%c NAME ...` makes the cell a `wb.Source` called NAME.

    `NAME_before` is the version before the last edit, or the same source until there is one.
    """
    name, *folders = shlex.split(line) or ["source"]
    if not name.isidentifier():
        raise WorkbenchError(f"'{name}' can't name a variable. Write %%{language.name} NAME, then any include folders.")
    include_dirs = [folder.removeprefix("-I") for folder in folders if folder != "-I"]
    # The blank line stands for the magic's own, so that compilers' line numbers match the cell's.
    source = Source.from_text(f"\n{cell}", language.name, name=name + language.suffixes[0], include_dirs=include_dirs)
    previous = variables.get(name)
    if not isinstance(previous, Source):
        variables[f"{name}_before"] = source
    elif previous.digest != source.digest:
        variables[f"{name}_before"] = previous
    else:
        variables.setdefault(f"{name}_before", source)
    variables[name] = source
