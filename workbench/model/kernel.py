"""A kernel with its arguments and its space of parameters, and one configuration of it."""

import copy
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self, TypeAlias

from workbench.model.arguments import Argument, Tunable
from workbench.model.columns import COLUMNS
from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.inspection import Inspection
from workbench.model.lambdas import named_parameters
from workbench.model.source import FilePath, Source
from workbench.model.space import C_IDENTIFIER, Space

Size: TypeAlias = int | Sequence[int]


@dataclass(frozen=True)
class Launch:
    """One call in a kernel of several. `args` are names in the kernel's `args`: all of them if left out."""

    entry: str
    args: Sequence[str] | None = None
    _: KW_ONLY
    global_size: Tunable[Size] | None = None
    local_size: Tunable[Size | None] = None
    when: Tunable[bool] = True


class Kernel:
    """A `.cl` or `.c` file, its entry point, its arguments in order, and the parameters to tune.

    Sizes, arguments, `defines`, `bytes_moved` and `flops` may be functions of the parameters that they name.

    defines: further `-D` defines that aren't tuned; one whose value is None is left out.
    default: a good configuration, which fills in the parameters that `variant` isn't given.
    bytes_moved, flops: the work of one run, for the GB/s and GFLOP/s columns.
    shape: labels of this problem, such as its sizes, which become columns.
    """

    def __init__(
        self,
        source: FilePath | Source,
        entry: str | None = None,
        *,
        args: Mapping[str, Tunable[Argument]],
        space: Space | None = None,
        global_size: Tunable[Size] | None = None,
        local_size: Tunable[Size | None] = None,
        launches: Sequence[Launch] = (),
        defines: Mapping[str, Any] | None = None,
        flags: str | Sequence[str] = (),
        include_dirs: FilePath | Sequence[FilePath] = (),
        default: Mapping[str, Any] | None = None,
        bytes_moved: Tunable[float] | None = None,
        flops: Tunable[float] | None = None,
        name: str | None = None,
        shape: Mapping[str, Any] | None = None,
    ) -> None:
        if bool(launches) == (entry is not None) or (launches and (global_size, local_size) != (None, None)):
            raise WorkbenchError("Give a kernel either an entry point with its sizes, or launches=[...].")
        if not isinstance(args, Mapping):
            raise WorkbenchError("args must be a dict from each argument's name to its value, in order.")
        if not isinstance(launches, Sequence) or not all(isinstance(each, Launch) for each in launches):
            raise WorkbenchError('launches must be a list such as [wb.Launch("first", ...), wb.Launch("second", ...)].')
        for option, value in (("defines", defines), ("default", default), ("shape", shape)):
            if not isinstance(value, Mapping | None):
                raise WorkbenchError(f"{option} must be a dict from names to values, not {value!r}.")
        if not isinstance(space, Space | None):
            raise WorkbenchError("space must be a wb.Space, such as wb.Space(WG=[32, 64]).")
        self.flags, folders = _split_flags(flags)
        folders += include_dirs if isinstance(include_dirs, list | tuple) else [include_dirs]
        self.source = _as_source(source, folders)
        self.launches = tuple(launches) or (Launch(str(entry), global_size=global_size, local_size=local_size),)
        self.args = dict(args)
        self.space = Space() if space is None else space
        self.defines = dict(defines or {})
        self.default = dict(default or {})
        self.bytes_moved = bytes_moved
        self.flops = flops
        self.name = name or entry or self.source.name.partition(".")[0]
        self.shape = dict(shape or {})
        self._results: dict[Callable[..., Any], tuple[tuple[str, ...], dict[tuple[Any, ...], Any]]] = {}
        self.space.require_names(self.default)
        self.check_names(self.shape)
        for launch in self.launches:
            self._check_launch(launch)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} in {self.source.name}, parameters: {', '.join(self.space.names) or 'none'}>"

    def variant(self, /, **config: Any) -> "Variant":
        """One configuration from the space. A parameter with a default or one value may be left out."""
        return Variant(self, self.space.require(self.completed(config)))

    def completed(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """`config`, and for what it leaves out, the default or the only value."""
        only = {name: values[0] for name, values in self.space.values.items() if len(values) == 1}
        return only | self.default | dict(config)

    def where(self, test: Callable[..., Any]) -> Self:
        """The same kernel over part of its space."""
        narrowed = copy.copy(self)
        narrowed.space = self.space.where(test)
        return narrowed

    def with_shape(self, shape: Mapping[str, Any]) -> Self:
        """The same kernel with more labels. Its own spelling of a label stands."""
        self.check_names(shape)
        labelled = copy.copy(self)
        labelled.shape = {**shape, **self.shape}
        return labelled

    def with_source(self, source: FilePath | Source) -> Self:
        """The same arguments and space for another file, such as an edited copy."""
        other = copy.copy(self)
        other.source = _as_source(source, self.source.include_dirs)
        for launch in other.launches:
            other._check_launch(launch)
        return other

    def evaluate(self, value: Any, config: Mapping[str, Any], role: str) -> Any:
        """`value` under `config`. A function is called once for each distinct value of what it names."""
        if not callable(value) or isinstance(value, type):
            return value
        if value not in self._results:
            self._results[value] = (named_parameters(value, self.space.names, role), {})
        names, results = self._results[value]
        given = {name: config[name] for name in names}
        point = tuple(map(repr, given.values()))
        if point not in results:
            try:
                results[point] = value(**given)
            except WorkbenchError:
                raise
            except Exception as error:
                raise WorkbenchError(f"{role} failed for {describe(given)}: {error!r}") from error
        return results[point]

    def check_names(self, shape_keys: Iterable[str]) -> None:
        """Refuse names that would shadow each other, in the source or in a frame."""
        shape_keys = set(shape_keys)
        owners = {
            "an argument": self.args,
            "a define": self.defines,
            "a shape key": shape_keys,
            "a column": COLUMNS,
        }
        for name in self.space.names:
            for owner, names in owners.items():
                if name in names:
                    raise WorkbenchError(f"The parameter '{name}' is also the name of {owner}. Rename it.")
        for name in sorted(shape_keys.intersection(COLUMNS)):
            raise WorkbenchError(f"The shape key '{name}' is also the name of a column. Rename it.")
        for name in (*self.defines, *(launch.entry for launch in self.launches)):
            if not C_IDENTIFIER.fullmatch(name):
                raise WorkbenchError(f"'{name}' is not a C identifier, as a define or an entry point must be.")

    def _check_launch(self, launch: Launch) -> None:
        for name in launch.args or ():
            if name not in self.args:
                raise WorkbenchError(f"The launch of {launch.entry} names '{name}', which is not in args.")
        if self.source.language == "opencl" and launch.global_size is None:
            raise WorkbenchError(f"{launch.entry} needs a global_size: the number of work-items.")
        if self.source.language == "c" and (launch.global_size, launch.local_size) != (None, None):
            raise WorkbenchError(f"{launch.entry} is a C function: leave out global_size and local_size.")


@dataclass(frozen=True)
class Variant:
    """A kernel with every parameter fixed and, through `on`, perhaps its device."""

    kernel: Kernel
    config: dict[str, Any] = field(hash=False)
    device: str | Device | None = None

    def on(self, device: str | Device) -> Self:
        return replace(self, device=device)

    def inspect(self, device: str | Device | None = None) -> Inspection:
        """The build log, registers, spills and local memory where the driver gives them, and the PTX or assembly."""
        # The one import that points up, which the layer contract lists: this is shorthand for `wb.inspect`.
        from workbench.workflows.inspecting import inspect

        return inspect(self, device=device)

    @cached_property
    def label(self) -> str:
        return f"{self.kernel.name}({describe(self.config)})"


def as_variant(given: object) -> Variant:
    """A kernel stands for its default configuration."""
    if not isinstance(given, Kernel | Variant):
        raise WorkbenchError(f"Pass kernel.variant(...), or a wb.Kernel with a default, not a {type(given).__name__}.")
    return given.variant() if isinstance(given, Kernel) else given


def describe(values: Mapping[str, Any]) -> str:
    """A configuration or a shape, as people read it."""
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _as_source(source: FilePath | Source, include_dirs: Sequence[FilePath]) -> Source:
    if not isinstance(source, str | PathLike | Source):
        raise WorkbenchError(f"A kernel's source is a file's path or a wb.Source, not a {type(source).__name__}.")
    return source if isinstance(source, Source) else Source.read(source, include_dirs=include_dirs)


def _split_flags(flags: str | Sequence[str]) -> tuple[tuple[str, ...], list[Any]]:
    """Compiler flags, and the folders of `-I`: headers there must be read with the source."""
    words = iter(shlex.split(flags) if isinstance(flags, str) else flags)
    kept, folders = [], []
    for word in words:
        if word.startswith("-I"):
            folders.append(word[2:].strip() or next(words, ""))
        else:
            kept.append(word)
    return tuple(kept), folders
