"""The shapes at which a configuration is legal, as a formula that an exported rule can test."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from numbers import Integral, Real
from types import CellType, FunctionType
from typing import Any

from workbench.dispatch.formulas import Formula, Shape, both, either, evaluate
from workbench.dispatch.rehearsal import legal_shapes
from workbench.dispatch.shapes import shape_types
from workbench.dispatch.tracing import Symbol, Untraceable, trace
from workbench.kernel.constraints import Constraint
from workbench.kernel.lambdas import describe, named_parameters
from workbench.kernel.space import Config, Space


class Conditions:
    """Derives each configuration's guard from the constraints of `spaces`, seen at flat `shapes`, or from `legal`.

    A guard errs towards false where it can't follow the constraints. `doubts` collects the reasons.
    """

    def __init__(self, shapes: Sequence[Shape], spaces: Sequence[Space], legal: Callable[..., Any] | None) -> None:
        self._shapes, self._spaces = shapes, spaces
        self._symbols = {
            key: Symbol(("shape", key), int if kind is bool else kind) for key, kind in shape_types(shapes).items()
        }
        self.doubts: list[str] = []
        self.untraced = ""
        """Why `vouched` had to keep to the shapes that were seen, if it had to."""
        self._stated = legal is not None
        self._tests: list[Constraint] | None = None
        if legal is not None:
            names = named_parameters(legal, [*self._symbols, *spaces[0].names], "legal=")
            self._tests = [Constraint(legal, names)]
        elif len({len(space.constraints) for space in spaces}) > 1:
            self.doubts.append("the number of constraints changes with the shape")
        else:
            try:
                self._tests = [
                    replace(each[0], test=self._generalize(f"the constraint {each[0]}", [one.test for one in each]))
                    for each in zip(*(space.constraints for space in spaces), strict=True)
                ]
            except Untraceable as reason:
                self.doubts.append(str(reason))

    def of(self, config: Config) -> Formula:
        if self._tests is None:
            return False
        guard: Formula = True
        known = self._symbols | config
        for constraint in self._tests:
            try:
                guard = both(guard, trace(partial(constraint.test, **{name: known[name] for name in constraint.names})))
            except Untraceable as reason:
                self.doubts.append(f"{constraint} can't be followed: {reason}")
                return False
        for shape, space in zip(self._shapes, self._spaces, strict=True):
            if config not in space and evaluate(guard, shape):
                self.doubts.append(f"the space at {describe(shape)} lacks {describe(config)}, which its tests allow")
                return False
        return guard

    def vouched(self, config: Config, make_kernel: Callable[..., Any], shape: Shape) -> Formula:
        """Returns `of(config)`, narrowed to the shapes where `make_kernel` surely offers `config`.

        Where the function can't be traced, those are just the shapes whose spaces were seen, unless `legal` was given.
        `shape` is any one of them before it was flattened.
        """
        guard = self.of(config)
        pairs = zip(self._shapes, self._spaces, strict=True)
        seen = [each for each, space in pairs if config in space and evaluate(guard, each)]
        try:
            traced = legal_shapes(make_kernel, self.stand_ins(shape), config)
            reason = "its space, or whether it raises, depends on a value that a library computes from the shape"
        except Untraceable as error:
            traced, reason = False, str(error)
        if guard is False or not (missed := [each for each in seen if not evaluate(traced, each)]):
            return both(guard, traced)
        if self._stated:
            return guard
        self.untraced = reason
        exactly = (reduce(both, [("==", ("shape", key), value) for key, value in each.items()]) for each in missed)
        return reduce(either, exactly, both(guard, traced))

    def stand_ins(self, shape: Shape) -> dict[str, Any]:
        """Returns keywords for the kernel function, with symbols in place of the values of any one `shape`."""
        return {key: self._stand_in(key, each) for key, each in shape.items()}

    def _stand_in(self, key: str, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(self._stand_in(f"{key}_{position}", item) for position, item in enumerate(value))
        return self._symbols[key] if isinstance(value, Real | str) else value

    def _generalize(self, label: str, versions: list[Any]) -> Any:
        """Returns a constant or a symbol to stand for a captured variable, given its value at each shape."""
        first = versions[0]
        if label in self._symbols and all(map(_same, versions, (shape[label] for shape in self._shapes))):
            return self._symbols[label]
        if all(_same(each, first) for each in versions):
            return first
        if all(inspect.isfunction(each) and each.__code__ is first.__code__ for each in versions):
            return self._remade(versions)
        doubt = f"{label} changes with the shape, but is not one of its keys"
        if not all(isinstance(each, Real) for each in versions):
            raise Untraceable(doubt)
        self.doubts.append(doubt)
        kind = int if all(isinstance(each, Integral) for each in versions) else float
        return Symbol(("unknown", len(self.doubts)), kind)

    def _remade(self, versions: list[Any]) -> FunctionType:
        """Rebuilds a closure that was made anew for each shape, with symbols for the values that it captured."""
        first, captured = versions[0], [_captured(each) for each in versions]
        general = {name: self._generalize(name, [each[name] for each in captured]) for name in captured[0]}
        cells = tuple(CellType(general[name]) for name in first.__code__.co_freevars)
        function = FunctionType(first.__code__, first.__globals__, closure=cells)
        keyword_only = first.__kwdefaults__ or {}
        function.__kwdefaults__ = {name: general[name] for name in keyword_only}
        function.__defaults__ = tuple(general[name] for name in _defaults(first) if name not in keyword_only)
        return function


def _captured(function: Any) -> dict[str, Any]:
    return {**inspect.getclosurevars(function).nonlocals, **_defaults(function)}


def _defaults(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _same(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # Arrays.
        return False
