"""Chooses the compiler for a build: by its language, by `CC` and `CXX`, and by whether it needs OpenMP."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from workbench.backends.c.compiler import Compiler, find_compiler, named_in
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Failure

CPP = "c++"
_WITH_OPENMP = ("gcc", "clang", "cc")
_OPENMP_PROBE = "#include <omp.h>\nint threads(void) { return omp_get_max_threads(); }\n"


def native_compiler(language: str, flags: Sequence[str]) -> Compiler:
    """Returns the compiler for this CPU. Zig has no OpenMP, so such a build goes to an installed compiler that has."""
    variable = "CXX" if language == CPP else "CC"
    if chosen := named_in(variable):
        return chosen
    if (compiler := find_compiler()) is None:
        raise WorkbenchError(f"No compiler was found. Install the `cpu` extra, or set {variable}.")
    if not (compiler.is_zig and uses_openmp(flags)):
        return for_language(compiler, language)
    candidates = (for_language(Compiler((name,)), language) for name in _WITH_OPENMP if shutil.which(name))
    if found := next((each for each in candidates if _has_openmp(each, os.environ.get("PATH"))), None):
        return found
    raise WorkbenchError(
        f"The kernel needs OpenMP, which no compiler on the PATH has. Install {'g++' if language == CPP else 'gcc'}."
    )


def uses_openmp(flags: Sequence[str]) -> bool:
    return any(flag.partition("=")[0] == "-fopenmp" for flag in flags)


@cache
def for_language(compiler: Compiler, language: str) -> Compiler:
    """Returns a C compiler itself, or for C++ its sibling: g++ for gcc, clang++ for clang and c++ for cc."""
    if language != CPP:
        return compiler
    siblings = {"gcc": "g++", "clang": "clang++", "cc": "c++"}
    renamed = (
        word if word.startswith("-") else re.sub(r"\b(gcc|clang|cc)(?=[-.\d]*$)", lambda name: siblings[name[0]], word)
        for word in compiler.command
    )
    return Compiler(tuple(word for word in renamed if not word.startswith("-std=")))


@cache
def _has_openmp(compiler: Compiler, search_path: str | None) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text(_OPENMP_PROBE)
        try:
            compiler.run([f"{folder}/probe.c", "-fopenmp", "-shared", "-fPIC", "-o", f"{folder}/probe.so"])
        except (Failure, WorkbenchError):
            return False
    return True
