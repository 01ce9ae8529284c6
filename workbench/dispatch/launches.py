"""A configuration's launch sizes and local memory, as formulas of the shape that an export can work out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

from workbench.dispatch.formulas import Formula, Shape, both, evaluate
from workbench.dispatch.rehearsal import rehearsed
from workbench.dispatch.tracing import Symbol, Untraceable, as_formula, explore, has_unknown
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Launch, Variant
from workbench.kernel.plan import Role
from workbench.kernel.planning import Planner
from workbench.kernel.space import Config

_REFUSED = "refused"  # Stands for the launches at shapes where the kernel function raises.


@dataclass(frozen=True)
class Sizes:
    """One launch. `local_size` is None if the driver chooses, and `local_bytes` has each `Local` argument's size."""

    entry: str
    global_size: tuple[Formula, ...]
    local_size: tuple[Formula, ...] | None
    local_bytes: tuple[tuple[str, Formula], ...]

    @property
    def happens(self) -> Formula:
        """The condition that it has any work-items."""
        tests = ((">", count, 0) if isinstance(count, tuple) else count > 0 for count in self.global_size)
        return reduce(both, tests, True)

    def at(self, shape: Shape) -> "Sizes":
        return Sizes(
            self.entry,
            tuple(evaluate(each, shape) for each in self.global_size),
            self.local_size and tuple(evaluate(each, shape) for each in self.local_size),
            tuple((name, evaluate(each, shape)) for name, each in self.local_bytes),
        )


@dataclass(frozen=True)
class Fork:
    test: Formula
    then: "Launches"
    otherwise: "Launches"


Launches: TypeAlias = Fork | tuple[Sizes, ...] | None
"""None where they aren't known."""


def launches_at(launches: Launches, shape: Shape) -> tuple[Sizes, ...] | None:
    while isinstance(launches, Fork):
        launches = launches.then if evaluate(launches.test, shape) else launches.otherwise
    return launches and tuple(each.at(shape) for each in launches if evaluate(each.happens, shape))


def launch_lists(launches: Launches) -> list[tuple[Sizes, ...]]:
    """Returns the launches down each branch."""
    if isinstance(launches, Fork):
        return launch_lists(launches.then) + launch_lists(launches.otherwise)
    return [launches or ()]


def launches_of(
    make_kernel: Callable[..., Kernel],
    symbols: Mapping[str, Any],
    swept: Sequence[tuple[Shape, Kernel]],
    config: Config,
) -> Launches:
    """Traces the kernel function. If that doesn't give what each `swept` shape really launches, lists just those."""
    real = [(shape, _planned(Variant(kernel, config))) for shape, kernel in swept if config in kernel.space]
    local_names = {name for _, launches in real for each in launches for name, _ in each.local_bytes}
    try:
        traced = explore(partial(_traced, make_kernel, symbols, config, local_names), _joined, _REFUSED)
        if traced is not _REFUSED and all(launches_at(traced, shape) == launches for shape, launches in real):
            return traced
    except Untraceable:
        pass
    listed: Launches = None
    for shape, launches in reversed(real):
        listed = Fork(reduce(both, [("==", ("shape", key), value) for key, value in shape.items()]), launches, listed)
    return listed


def _planned(variant: Variant) -> tuple[Sizes, ...]:
    plan = Planner(checking=False).job(variant).plan
    if any(call.global_offset for call in plan.calls):
        raise WorkbenchError("An exported rule has no place for a global_offset. Pass the offset as an argument.")
    local = {number: (slot.name, slot.nbytes) for number, slot in enumerate(plan.slots) if slot.role is Role.LOCAL}
    return tuple(
        Sizes(call.entry, call.global_size, call.local_size, tuple(local[each] for each in call.slots if each in local))
        for call in plan.calls
    )


def _traced(
    make_kernel: Callable[..., Kernel], symbols: Mapping[str, Any], config: Config, local_names: set[str]
) -> Any:
    if (kernel := rehearsed(make_kernel, symbols)) is None:
        return _REFUSED
    value_of = partial(kernel.evaluate, config=config)
    options, found = kernel.options, []
    only = Launch(
        options.get("entry", ""), global_size=options.get("global_size"), local_size=options.get("local_size")
    )
    for launch in map(value_of, options.get("launches") or [only]):
        if not value_of(launch.when):
            continue
        items, group = (_dimensions(value_of(each)) for each in (launch.global_size, launch.local_size))
        if items and group:
            items = [_rounded_up(count, size) for count, size in zip(items, group, strict=True)]
        names = [name for name in (options["args"] if launch.args is None else launch.args) if name in local_names]
        local = tuple((name, _whole(value_of(value_of(options["args"][name]).nbytes))) for name in names)
        found.append(Sizes(launch.entry, tuple(map(_whole, items)), tuple(map(_whole, group)) or None, local))
    return tuple(found)


def _rounded_up(count: Any, size: Any) -> Any:
    return count if type(size) is int and size == 1 else (count + (size - 1)) // size * size


def _dimensions(size: Any) -> list[Any]:
    return [] if size is None else list(size) if isinstance(size, tuple | list) else [size]


def _whole(value: Any) -> Formula:
    formula = as_formula(value)
    if has_unknown(formula) or (value.kind if isinstance(value, Symbol) else type(formula)) is not int:
        raise TypeError("a size is not a whole number")
    return formula


def _joined(comparison: Formula, then: Any, otherwise: Any) -> Any:
    if then == otherwise or _REFUSED in (then, otherwise):
        return otherwise if then is _REFUSED else then
    return None if has_unknown(comparison) else Fork(comparison, then, otherwise)
