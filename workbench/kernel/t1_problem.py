"""Reads a whole T1 problem: its source, launch sizes, arguments, references and budget."""

import inspect
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.kernel.arguments import InOut, Local, Out
from workbench.kernel.documents import read_text
from workbench.kernel.expressions import Expression
from workbench.kernel.language import source_suffixes
from workbench.kernel.source import FilePath, Source
from workbench.kernel.space import Space
from workbench.kernel.t1 import Section

MAX_ARGUMENT_BYTES = 4 << 30
_GENERATED_AT_ONCE = 1 << 16
_TYPE = re.compile(r"(bool|u?int(?:8|16|32|64))|(half|float|double)(2|4|8|16)?")
_FLOATS = {"half": "float16", "float": "float32", "double": "float64"}


class T1Problem:
    """A T1 file. Its expressions are interpreted, never run as Python."""

    def __init__(self, path: FilePath) -> None:
        self._folder = Path(path).expanduser().absolute().parent
        self._document = Section.read(path)
        self._kernel = self._document.section("KernelSpecification")
        self._space = Space.from_t1(path)
        self._lists: dict[str, Any] = dict(self._space.values)
        if (sizes := self._kernel.get("ProblemSize", list | int | str, None)) is not None:
            self._lists["ProblemSize"] = sizes if isinstance(sizes, list) else [sizes]

    def kernel_options(self) -> dict[str, Any]:
        """Returns the keywords for `Kernel`."""
        source = self._source()
        flags = self._kernel.get("CompilerOptions", list | str, [])
        if not all(isinstance(each, str) for each in flags):
            raise self._kernel.unusable("CompilerOptions")
        parameters = self._document.section("ConfigurationSpace").sections("TuningParameters")
        defaults = {each.get("Name", str): each.get("Default", object, None) for each in parameters}
        return {
            "source": source,
            "entry": self._kernel.get("KernelName", str),
            **self._launch_sizes(),
            "args": self._arguments() | self._shared_memory(),
            "space": self._space,
            "flags": flags if isinstance(flags, str) else " ".join(flags),
            # Published files have defaults that aren't among the values.
            "default": {name: value for name, value in defaults.items() if value in self._space.values[name]},
        }

    def budget(self) -> tuple[int | None, float | None]:
        """Returns the file's limits on a search, in configurations and in seconds."""
        counts, seconds = [], []
        for limit in self._document.sections("Budget"):
            kind = limit.choice("Type", ("ConfigurationCount", "ConfigurationFraction", "TuningDuration"))
            if not 0 < (value := limit.get("BudgetValue", int | float)) < 2**63:
                raise limit.unusable("BudgetValue")
            if kind == "TuningDuration":
                seconds.append(value)
            else:
                counts.append(math.ceil(round(value * (len(self._space) if kind == "ConfigurationFraction" else 1), 9)))
        return min(counts, default=None), min(seconds, default=None)

    def _source(self) -> Source:
        language = self._kernel.get("Language", str)
        languages = {suffix: each.name for suffix, each in source_suffixes().items()}
        if language.lower() not in languages.values():
            raise self._kernel.error(
                f"its kernel is in {language}, which the workbench can't run. wb.Space.from_t1 reads its search "
                "space, for a port, and wb.replay searches its recorded results"
            )
        file = self._file(self._kernel, "KernelFile")
        if languages.get(file.suffix.lower()) == language.lower():
            return Source.read(file)
        return Source.from_text(read_text(file), language.lower(), name=file.name, include_dirs=[file.parent])

    def _file(self, section: Section, key: str) -> Path:
        """Finds a file beside the problem, or one folder up, as in the benchmark hub, or in the working folder."""
        name = section.get(key, str).replace("\\", "/")
        for folder in (self._folder, self._folder.parent, Path.cwd()):
            if os.path.isfile(folder / name):  # noqa: PTH113 (it never raises)
                return folder / name
        raise section.error(f"the {key} {name!r} is not in '{self._folder}'")

    def _launch_sizes(self) -> dict[str, Any]:
        kernel = self._kernel
        if "Modifiers" in kernel:
            raise kernel.error("'Modifiers' are from a draft of T1. Write GlobalSize and LocalSize as expressions")
        given, local = kernel.section("GlobalSize"), kernel.section("LocalSize")
        problem = self._lists.get("ProblemSize", [])
        # Kernel Tuner launches by these keys of its own, and its files' GlobalSize is often a placeholder.
        by_divisors = problem and any(kernel.get(f"GridDiv{axis}", list, []) for axis in "XYZ")
        unit = kernel.choice("GlobalSizeType", ("OpenCL", "CUDA", "Vulkan"), kernel.get("Language", str))
        items, groups = [], []
        for position, axis in enumerate("XYZ"):
            count, group = (each.get(axis, int | str) if axis in each or axis == "X" else 1 for each in (given, local))
            if by_divisors:
                step = " * ".join(f"({each})" for each in kernel.get(f"GridDiv{axis}", list, []) or [group])
                count = f"-(-({problem[position] if position < len(problem) else 1}) // ({step}))"
            items.append(f"({count}) * ({group})" if by_divisors or unit in ("CUDA", "Vulkan") else count)
            groups.append(group)
        axes = max(
            len(problem) if by_divisors else 1,
            *(n for n, axis in enumerate("XYZ", 1) if axis in given or axis in local),
        )
        return {
            "global_size": self._of_sizes(lambda *sizes: sizes, items[:axes]),
            "local_size": self._of_sizes(lambda *sizes: sizes, groups[:axes]),
        }

    def _of_sizes(self, make: Callable[..., Any], texts: list[Any]) -> Any:
        """Returns `make` of the expressions' values: at once, or as a function of the parameters that they name."""
        expressions = [Expression(str(text), self._lists) for text in texts]
        names = list(dict.fromkeys(name for each in expressions for name in each.names))
        for name in set(names).difference(self._space.names):
            raise self._kernel.error(f"a size names '{name}', which is not a parameter")

        def evaluate(**config: Any) -> Any:
            columns = {name: np.array([value], object) for name, value in config.items()}
            sizes = [each.values(columns)[0] for each in expressions]
            for expression, size in zip(expressions, sizes, strict=True):
                if isinstance(size, str) or not 0 <= size < 2**63:
                    raise self._kernel.error(f"the size {expression.text!r} comes to {size!r}")
            return make(*map(math.ceil, sizes))

        signature = inspect.Signature([inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names])
        vars(evaluate)["__signature__"] = signature
        return evaluate if names else evaluate()

    def _arguments(self) -> dict[str, Any]:
        listed = self._kernel.sections("Arguments")
        names = [each.get("Name", str, "") or f"arg{position}" for position, each in enumerate(listed)]
        references = {each.get("TargetName", str): each for each in self._kernel.sections("ReferenceArguments")}
        for name in names:
            if names.count(name) > 1:
                raise self._kernel.error(f"two arguments are called {name!r}")
        vectors = {name for name, each in zip(names, listed, strict=True) if each.get("MemoryType", str) == "Vector"}
        for name in references.keys() - vectors:
            raise self._kernel.error(f"a reference's TargetName is {name!r}, which is not a Vector argument")
        access = [each.choice("AccessType", ("ReadOnly", "WriteOnly", "ReadWrite"), "") for each in listed]
        written = [
            kind in ("WriteOnly", "ReadWrite") or name in references or bool(each.get("Output", object, 0))
            for name, kind, each in zip(names, access, listed, strict=True)
        ]
        if not any(written):  # The file doesn't say which are the outputs.
            written = [not kind for kind in access]
        return {
            name + "_" * (name in self._space.names): self._argument(each, position, writes, references.get(name))
            for position, (name, each, writes) in enumerate(zip(names, listed, written, strict=True))
        }

    def _shared_memory(self) -> dict[str, Any]:
        """CUDA's dynamic shared memory. In OpenCL that is an argument, which the file lists with the others."""
        size = self._kernel.get("SharedMemory", int | str, 0)
        is_cuda = self._kernel.get("Language", str).upper() == "CUDA"
        return {"shared memory": self._of_sizes(Local, [size])} if size and is_cuda else {}

    def _argument(self, given: Section, position: int, written: bool, reference: Section | None) -> Any:
        element = _element_type(given)
        memory = given.choice("MemoryType", ("Scalar", "Vector", "Local", "Symbol"))
        if memory == "Symbol":  # It fills the __constant__ variable of its name.
            has_size = "Size" in given or given.get("FillType", str, "") == "BinaryRaw"
            memory, written = "Vector" if has_size else "Scalar", False
        if memory == "Scalar":
            value = self._filled(given, element, 1, position)
            return value.view([("items", element)])[0, 0] if element.shape else value[0]

        def sized(size: int | None) -> Any:
            if memory == "Local":
                return Local((size or 0) * element.itemsize)
            if not written:
                return self._filled(given, element, size, position)
            initial = self._filled(given, element, size, position)
            checks = (
                {}
                if reference is None
                else _checks(reference, self._filled(reference, element, len(initial), position))
            )
            if "FillType" in given or given.get("AccessType", str, "") != "WriteOnly":
                return InOut(initial, **checks)
            return Out(shape=initial.shape, dtype=initial.dtype, **checks)

        if "Size" not in given and given.get("FillType", str, "") == "BinaryRaw" and memory == "Vector":
            return sized(None)
        return self._of_sizes(sized, [given.get("Size", int | float | str)])

    def _filled(self, given: Section, element: np.dtype, size: int | None, position: int) -> np.ndarray:
        """Returns `size` elements as an argument or a reference describes them. None means all that a file holds."""
        kind = given.choice("FillType", ("Constant", "Random", "Generator", "BinaryRaw"), "Constant")
        file = self._file(given, "DataSource") if kind == "BinaryRaw" else None
        stored = file.stat().st_size if file else 0
        size = stored // element.itemsize if size is None else size
        if size * element.itemsize > MAX_ARGUMENT_BYTES:
            raise given.error(f"{given.owner} is past the limit of {MAX_ARGUMENT_BYTES >> 30} GiB")
        if file:
            if stored != size * element.itemsize:
                raise given.error(
                    f"'{file.name}' has {stored:,} bytes, but {given.owner} has {size * element.itemsize:,}"
                )
            return np.fromfile(file, element)
        array = np.empty(size, element)
        flat = array.reshape(-1)
        try:
            with np.errstate(all="raise", under="ignore"):
                if kind == "Generator":
                    expression = Expression(given.get("DataSource", str), self._lists)
                    for first in range(0, size, _GENERATED_AT_ONCE):
                        indices = np.arange(first, min(size, first + _GENERATED_AT_ONCE)).astype(object)
                        array[first : first + len(indices)].T[...] = expression.values({"i": indices}).tolist()
                elif kind == "Random":
                    random = np.random.default_rng(given.get("RandomSeed", int, position) % 2**64)
                    top = given.get("FillValue", int | float, 1 if flat.dtype.kind in "fb" else 100)
                    if flat.dtype.kind == "f":
                        flat[:] = random.random(flat.size) * top
                    else:
                        flat[:] = random.integers(0, int(top), flat.size, flat.dtype, endpoint=top <= 1)
                elif "FillValue" not in given and given.get("MemoryType", str, "") == "Vector":
                    flat[:] = 0
                else:
                    flat[:] = given.get("FillValue", int | float)
        except (ArithmeticError, ValueError) as error:
            raise given.error(f"the values of {given.owner} don't fit its type ({error})") from None
        return array


def _element_type(given: Section) -> np.dtype:
    """Returns the type of one element. That of a vector such as float4, or of a custom type, has a shape."""
    name = given.get("Type", str)
    if name == "custom":
        if not 0 < (size := given.get("TypeSize", int)) < 1 << 20:
            raise given.unusable("TypeSize")
        return np.dtype((np.uint8, (size,)))
    if not (found := _TYPE.fullmatch(name)):
        raise given.error(
            f"{given.owner} has the Type {name!r}; T1's are such as int32, uint8, half, float4 and custom"
        )
    scalar = found[1] or _FLOATS[found[2]]
    return np.dtype((scalar, (int(found[3]),)) if found[3] else scalar)


def _checks(reference: Section, expect: np.ndarray) -> Mapping[str, Any]:
    """Returns an output's keywords for a reference. With no threshold, the default tolerance applies."""
    methods = ("SideBySideComparison", "SideBySideRelativeComparison", "AbsoluteDifference")
    method = reference.choice("ValidationMethod", methods, methods[0])
    threshold = reference.get("ValidationThreshold", int | float, None)
    if threshold is None:
        return {"expect": expect}
    if method == "SideBySideRelativeComparison":
        return {"expect": expect, "rtol": threshold, "atol": 0}
    checks: dict[str, Any] = {"expect": expect, "rtol": 0, "atol": threshold}
    if method == "AbsoluteDifference":  # The threshold is for the sum over all elements.
        checks["verify"] = lambda values: np.abs(values - expect.astype(float)).sum() <= threshold
    return checks
