"""A kernel with its arguments and its space of parameters, and one configuration of it."""

import inspect
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self, TypeAlias

import numpy as np

from workbench.kernel import registry
from workbench.kernel.arguments import Argument, Image, InOut, Out, Tunable
from workbench.kernel.columns import COLUMNS
from workbench.kernel.defines import MACRO_HEAD, macro_name
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError, listing_options
from workbench.kernel.flags import HeaderSearch, as_flags, folder_options, split_flags
from workbench.kernel.inspection import Inspection
from workbench.kernel.lambdas import describe, named_parameters
from workbench.kernel.language import language_named
from workbench.kernel.source import FilePath, Source
from workbench.kernel.space import C_IDENTIFIER, Space
from workbench.kernel.t1_problem import T1Problem

Size: TypeAlias = int | Sequence[int]

Code: TypeAlias = FilePath | Source | Sequence[FilePath | Source]

_UNCHANGED: Any = ...
_QUALIFIED_NAME = re.compile(r"[A-Za-z_:][\w:]*(<[\w:<>, *&+\-/%().]*>(::\w+)*)?", re.ASCII)


@dataclass(frozen=True)
class Launch:
    """One call in a kernel that consists of several.

    Attributes:
        entry: The function to call.
        args: Names in the kernel's `args`, in this function's order. By default, all of them.
        global_size: Work-items in one to three dimensions. A launch with none is skipped.
        local_size: The work-group size.
        when: Whether the launch takes place.
        global_offset: The first work-item's global ID in each dimension.
        round_up: As for `Kernel`.
    """

    entry: str
    args: Sequence[str] | None = None
    _: KW_ONLY
    global_size: Tunable[Size] | None = None
    local_size: Tunable[Size | None] = None
    when: Tunable[bool] = True
    global_offset: Tunable[Size | None] = None
    round_up: bool = True


class Kernel:
    """A source, its entry point, its arguments and the parameters to tune.

    Sizes, arguments, `defines`, `bytes_moved` and `flops` may be functions of the parameters that they name.

    Args:
        source: A file's path, a `Source`, or a list of parts to compile in order. It is read now, with its includes.
        entry: The function to call, which in C++ may be as in `lib::dot<float, TILE>`. Leave it out if there are
            `launches`.
        args: Each argument's name and value, in the entry point's order. One array or output object that is given
            twice is one buffer.
        reference: Computes the right outputs from the inputs and parameters that it names. It returns the output, or
            a dict of them. With it, the kernel is also checked on inputs that the workbench derives.
        space: The parameters, which reach the source as defines, and replace its own `#define` of the same name.
        global_size: Work-items in one to three dimensions, rounded up to the local size.
        local_size: The work-group size. None leaves it to the driver.
        global_offset: The first work-item's global ID in each dimension. OpenCL only.
        round_up: False leaves the global size as it is, for OpenCL 2's non-uniform work-groups.
        launch_only: Parameters that only set sizes or arguments. They aren't defined, so their values share a build.
        launches: Several calls that are checked and timed as one.
        defines: Further defines that aren't tuned, such as `"N"` or `"KERNEL(name)"`. A value of None leaves one out.
        flags: For the compiler. Headers that they bring in, by `-I` or `-include` say, are read with the source.
        include_dirs: Folders in which to look for headers.
        default: A good configuration. A search starts there, and it fills in what `variant` isn't given.
        bytes_moved: The bytes that one run reads and writes, for the column `gb_per_s`.
        flops: The arithmetic of one run, for the column `gflop_per_s`.
        name: The kernel's name in the results. By default, the entry point's.
        shape: Labels of this problem, such as its sizes, which become columns.
    """

    def __init__(
        self,
        source: Code,
        entry: str | None = None,
        *,
        args: Mapping[str, Tunable[Argument]],
        reference: Callable[..., Any] | None = None,
        space: Space | None = None,
        global_size: Tunable[Size] | None = None,
        local_size: Tunable[Size | None] = None,
        global_offset: Tunable[Size | None] = None,
        round_up: bool = True,
        launch_only: Sequence[str] = (),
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
        sizes: dict[str, Any] = {"global_size": global_size, "local_size": local_size, "global_offset": global_offset}
        if bool(launches) == (entry is not None) or (launches and any(each is not None for each in sizes.values())):
            raise WorkbenchError("Give a kernel either an entry point with its sizes, or launches=[...].")
        if not isinstance(args, Mapping):
            raise WorkbenchError("args must be a dict from each argument's name to its value, in order.")
        if not isinstance(launches, Sequence) or not all(isinstance(each, Launch) for each in launches):
            raise WorkbenchError('launches must be a list such as [wb.Launch("first", ...), wb.Launch("second", ...)].')
        for option, value in (("defines", defines), ("default", default), ("shape", shape)):
            if not isinstance(value, Mapping | None):
                raise WorkbenchError(f"{option} must be a dict from names to values, not {value!r}.")
        if not (reference is None or callable(reference)):
            raise WorkbenchError("reference must be a function of the inputs. An array goes in wb.Out(expect=...).")
        if not isinstance(space, Space | None):
            raise WorkbenchError("space must be a wb.Space, such as wb.Space(WG=[32, 64]).")
        self.entry, self.global_size, self.local_size = entry, global_size, local_size
        self.global_offset, self.round_up = global_offset, round_up
        self.launch_only = (launch_only,) if isinstance(launch_only, str) else tuple(launch_only)
        self.flags, from_flags = split_flags(flags)
        self._searches = {"flags": from_flags, "include_dirs": folder_options(include_dirs)}
        self.source = _as_source(source, from_flags + self._searches["include_dirs"])
        self.launches = tuple(launches) or (Launch(str(entry), round_up=round_up, **sizes),)
        self.args = dict(args)
        self.reference = reference
        self.space = Space() if space is None else space
        self.defines = dict(defines or {})
        self.default = dict(default or {})
        self.bytes_moved = bytes_moved
        self.flops = flops
        self.name = name or _function_name(entry) or self.source.name.partition(".")[0]
        self.shape = dict(shape or {})
        self._results: dict[tuple[Any, ...], Any] = {}
        self.space.require_names(self.default)
        self._check_names()
        for launch in self.launches:
            self._check_launch(launch)

    @classmethod
    def from_t1(cls, path: FilePath) -> "Kernel":
        """Reads a whole T1 problem: source, space, sizes, arguments and references. None of it is run as Python.

        Args:
            path: The JSON file, plain or gzipped.
        """
        return cls(**T1Problem(path).kernel_options())

    def __repr__(self) -> str:
        return f"<Kernel {self.name} in {self.source.name}, parameters: {', '.join(self.space.names) or 'none'}>"

    def variant(self, /, **config: Any) -> "Variant":
        """One configuration from the space. A parameter with a default or one value may be left out."""
        return Variant(self, self.space.require(self.completed(config)))

    def completed(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Fills in each parameter that `config` leaves out with its default, or its only value."""
        only = {name: values[0] for name, values in self.space.values.items() if len(values) == 1}
        return only | self.default | dict(config)

    @listing_options
    def replace(
        self,
        *,
        source: Code = _UNCHANGED,
        entry: str | None = _UNCHANGED,
        args: Mapping[str, Tunable[Argument]] = _UNCHANGED,
        reference: Callable[..., Any] | None = _UNCHANGED,
        space: Space | None = _UNCHANGED,
        global_size: Tunable[Size] | None = _UNCHANGED,
        local_size: Tunable[Size | None] = _UNCHANGED,
        global_offset: Tunable[Size | None] = _UNCHANGED,
        round_up: bool = _UNCHANGED,
        launch_only: Sequence[str] = _UNCHANGED,
        launches: Sequence[Launch] = _UNCHANGED,
        defines: Mapping[str, Any] | None = _UNCHANGED,
        flags: str | Sequence[str] = _UNCHANGED,
        include_dirs: FilePath | Sequence[FilePath] = _UNCHANGED,
        default: Mapping[str, Any] | None = _UNCHANGED,
        bytes_moved: Tunable[float] | None = _UNCHANGED,
        flops: Tunable[float] | None = _UNCHANGED,
        name: str | None = _UNCHANGED,
        shape: Mapping[str, Any] | None = _UNCHANGED,
    ) -> "Kernel":
        """Returns a copy with some of the constructor's options changed. Each has the meaning that it has there.

        A new `space` drops those of the old defaults that it has no place for.
        """
        changes = {option: value for option, value in locals().items() if option != "self" and value is not _UNCHANGED}
        kept = {option: getattr(self, option) for option in _OPTIONS if option != "include_dirs"}
        kept["flags"] += as_flags(self._searches["flags"])
        kept["include_dirs"] = [folder for _, folder in self._searches["include_dirs"]]
        dropped = [each for option in changes.keys() & self._searches for each in self._searches[option]]
        kept["source"] = self.source.with_search(tuple(each for each in self.source.search if each not in dropped))
        if "source" in changes and not isinstance(source, Source):
            kept["include_dirs"] = kept["source"].include_dirs
        if changes.get("launches"):
            kept |= {"entry": None, "global_size": None, "local_size": None, "global_offset": None}
        elif changes.get("entry") or self.entry:
            kept["launches"] = ()
        if self.name == _function_name(self.entry) and changes.get("entry"):
            kept["name"] = None
        if isinstance(space, Space | None):
            values = space.values if space else {}
            kept["default"] = {each: value for each, value in self.default.items() if value in values.get(each, ())}
        copy = Kernel(**kept | changes)
        copy._results = self._results
        return copy

    def where(self, test: Callable[..., Any]) -> "Kernel":
        """Returns the same kernel over the configurations for which `test` is true."""
        return self.replace(space=self.space.where(test), default=self.default)

    def with_shape(self, shape: Mapping[str, Any]) -> "Kernel":
        """Returns the same kernel with more labels. Where it has a label already, its own value is kept."""
        return self.replace(shape={**shape, **self.shape})

    def with_source(self, source: Code) -> "Kernel":
        """Returns the same arguments and space for another source, such as an edited copy."""
        return self.replace(source=source)

    def evaluate(
        self, value: Any, config: Mapping[str, Any], role: str, arrays: MutableMapping[Any, Any] | None = None
    ) -> Any:
        """Returns `value`, or if it is a function, its result for `config`. `role` names it in an error.

        A function is called once for each distinct value of the parameters that it names. A result that may be made
        from the user's arrays is remembered in `arrays` only, since those can change while the kernel lives.
        """
        if not callable(value) or isinstance(value, type):
            return value
        given = {name: config[name] for name in named_parameters(value, self.space.names, role)}
        point = (value, *given, *map(repr, given.values()))
        if point in self._results:
            return self._results[point]
        arrays = {} if arrays is None else arrays
        if point not in arrays:
            try:
                result = value(**given)
            except WorkbenchError:
                raise
            except Exception as error:
                raise WorkbenchError(f"{role} failed for {describe(given)}: {error!r}") from error
            if not isinstance(result, np.ndarray | np.floating | Out | InOut | Image):
                return self._results.setdefault(point, result)
            arrays[point] = result
        return arrays[point]

    def _check_names(self) -> None:
        """Refuses names that would shadow each other, in the source or in a frame."""
        shape_keys = set(self.shape)
        owners = {
            "an argument": self.args,
            "a define": {macro_name(str(head)) for head in self.defines},
            "a shape key": shape_keys,
            "a column": COLUMNS,
        }
        for name in self.space.names:
            for owner, names in owners.items():
                if name in names:
                    raise WorkbenchError(f"The parameter '{name}' is also the name of {owner}. Rename it.")
        for name in sorted(shape_keys.intersection(COLUMNS)):
            raise WorkbenchError(f"The shape key '{name}' is also the name of a column. Rename it.")
        for head in self.defines:
            if not MACRO_HEAD.fullmatch(str(head)):
                raise WorkbenchError(f"The define '{head}' is not a C identifier, or one with parameters as in F(x).")

    def _check_launch(self, launch: Launch) -> None:
        language = language_named(self.source.language)
        if not (_QUALIFIED_NAME if language.has_templates else C_IDENTIFIER).fullmatch(launch.entry):
            form = "a name such as lib::dot<float, TILE>" if language.has_templates else "a C identifier"
            raise WorkbenchError(f"'{launch.entry}' is not {form}, as an entry point in {language.title} must be.")
        for name in launch.args or ():
            if name not in self.args:
                raise WorkbenchError(f"The launch of {launch.entry} names '{name}', which is not in args.")
        if launch.global_offset is not None and not language.has_global_offsets:
            raise WorkbenchError(f"Only OpenCL has a global_offset. Pass {launch.entry} its offset as an argument.")
        language.check_launch(launch)


_OPTIONS = tuple(inspect.signature(Kernel).parameters)


@dataclass(frozen=True)
class Variant:
    """One configuration of a kernel, as `Kernel.variant` returns it.

    Attributes:
        kernel: The kernel.
        config: A value for each of its parameters.
        device: The device that it is tied to, if any.
    """

    kernel: Kernel
    config: dict[str, Any] = field(hash=False)
    device: str | Device | None = None

    def on(self, device: str | Device) -> Self:
        """Returns the same variant, tied to `device`."""
        return replace(self, device=device)

    def inspect(self, device: str | Device | None = None) -> Inspection:
        """Builds the variant without running it, as `wb.inspect` does."""
        return registry.inspect_variant(self, device)

    @cached_property
    def label(self) -> str:
        """The kernel's name and the configuration, as one line."""
        return f"{self.kernel.name}({describe(self.config)})"


def as_variant(given: object) -> Variant:
    """Returns a variant as it is, and a kernel in its default configuration."""
    if not isinstance(given, Kernel | Variant):
        raise WorkbenchError(f"Pass kernel.variant(...), or a wb.Kernel with a default, not a {type(given).__name__}.")
    return given.variant() if isinstance(given, Kernel) else given


def _function_name(entry: str | None) -> str | None:
    """The entry point without its namespaces and template arguments."""
    return entry and re.sub(r"<.*>", "", str(entry)).rpartition(":")[2]


def _as_source(source: Code, search: HeaderSearch) -> Source:
    if isinstance(source, list | tuple):
        source = Source.joined(source)
    if not isinstance(source, str | PathLike | Source):
        raise WorkbenchError(f"A kernel's source is a path, a wb.Source or a list, not a {type(source).__name__}.")
    if isinstance(source, Source):
        return source.with_search((*(each for each in search if each not in source.search), *source.search))
    return Source.read(source).with_search(search)
