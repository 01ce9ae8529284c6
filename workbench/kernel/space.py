"""The configurations that a kernel may be built in."""

import bisect
import copy
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from workbench.kernel.constraints import Constraint
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.grid import list_codes
from workbench.kernel.lambdas import named_parameters
from workbench.kernel.t1 import read_t1

Value = int | float | bool | str
Config = dict[str, Any]
"""A configuration: a dict from each parameter's name to its value."""

MAX_VALUES = 100_000  # Of one parameter.
C_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Space:
    """Every combination of the parameters' values that meets the constraints, the last parameter fastest.

    >>> space = Space(WG=[64, 128], WPT=[1, 4]).where(lambda WG, WPT: WG * WPT <= 256)
    >>> len(space), space[-1]
    (3, {'WG': 128, 'WPT': 1})

    Nothing is listed until it is counted, indexed or iterated over.

    Args:
        values: Each parameter's name, with its list of values or its only value: numbers, bools or text.

    Attributes:
        values: Each parameter's values.
        names: The parameters, in order.
        constraints: The tests that `where` added.
    """

    def __init__(self, /, **values: Iterable[Any] | Value) -> None:
        self.values = {name: _checked_values(name, given) for name, given in values.items()}
        self.names = tuple(self.values)
        self.constraints: tuple[Constraint, ...] = ()
        self._code_of = {
            name: {value: code for code, value in enumerate(listed)} for name, listed in self.values.items()
        }
        self._among: dict[str, np.ndarray] = {}

    @classmethod
    def from_t1(cls, path: str | PathLike[str]) -> "Space":
        """Reads the search space of a T1 problem. Its expressions are interpreted, never run as Python.

        Args:
            path: The JSON file, plain or gzipped.
        """
        values, constraints = read_t1(path)
        return cls(**values)._narrowed(*constraints)

    @classmethod
    def from_columns(cls, columns: Mapping[str, Sequence[Value]]) -> "Space":
        """Returns a space of just the listed configurations, however large the grid that they lie in.

        Args:
            columns: For each parameter, its value in each configuration.
        """
        if len(set(map(len, columns.values()))) > 1:
            raise WorkbenchError("The columns of a space must all have the same length.")
        space = cls(**{name: set(column) for name, column in columns.items()})
        rows = dict(zip(zip(*columns.values(), strict=True), itertools.count())) or {(): 0}
        distinct = np.fromiter(rows.values(), int)
        for name, codes in space._code_of.items():
            column = np.fromiter(map(codes.__getitem__, columns[name]), np.min_scalar_type(len(codes)))
            space._among[name] = column[distinct]
        # The listing starts from these rows, so it needn't test them.
        is_row = Constraint(lambda **config: tuple(config.values()) in rows, space.names, "a given row", lambda _: True)
        return space._narrowed(is_row)

    def where(self, test: Callable[..., Any]) -> "Space":
        """Returns the space without the configurations for which `test` is false.

        Args:
            test: A function that receives the parameters that it names, such as `lambda WG: WG <= 256`.
        """
        if not callable(test):
            raise WorkbenchError(f"where() takes a function such as `lambda WG: WG <= 256`, not {test!r}.")
        return self._narrowed(Constraint(test, named_parameters(test, self.names, "A constraint")))

    def _narrowed(self, *constraints: Constraint) -> "Space":
        space = copy.copy(self)
        vars(space).pop("codes", None)
        space.constraints = (*self.constraints, *constraints)
        return space

    @cached_property
    def codes(self) -> np.ndarray:
        """A row for each configuration, holding the position of each of its values in `values`."""
        return list_codes(self.values, self.constraints, self._among)

    def require(self, config: Mapping[str, Any]) -> Config:
        """Returns `config` with its parameters in the space's order, or raises if it isn't in the space."""
        listed = self._listed(config)
        for constraint in self.constraints:
            if not constraint.holds(listed):
                raise WorkbenchError(f"The configuration {listed} breaks the constraint {constraint}.")
        return listed

    def index(self, config: Mapping[str, Any]) -> int:
        """Returns a configuration's position in the space."""
        wanted = [self._code_of[name][value] for name, value in self.require(config).items()]
        return bisect.bisect_left(range(len(self)), wanted, key=lambda row: self.codes[row].tolist())

    def require_names(self, names: Iterable[str]) -> None:
        """Raises `WorkbenchError` if a name is not one of the parameters."""
        for name in names:
            if name not in self.values:
                choices = f"the parameters are {', '.join(self.names)}" if self.names else "there are none"
                raise WorkbenchError(f"'{name}' is not a parameter: {choices}.")

    def _listed(self, config: Mapping[str, Any]) -> Config:
        self.require_names(config)
        if missing := [name for name in self.names if name not in config]:
            raise WorkbenchError(f"The configuration has no value for {', '.join(missing)}, nor a default.")
        listed = {}
        for name, values in self.values.items():
            try:
                listed[name] = values[self._code_of[name][config[name]]]
            except (KeyError, TypeError):
                raise WorkbenchError(
                    f"{name}={config[name]!r} is not in the space: {name} is one of {_brief(values)}."
                ) from None
        return listed

    def __contains__(self, config: object) -> bool:
        try:
            listed = self._listed(config) if isinstance(config, Mapping) else None
            return listed is not None and all(constraint.holds(listed) for constraint in self.constraints)
        except WorkbenchError:
            return False

    def __len__(self) -> int:
        return len(self.codes)

    def __bool__(self) -> bool:
        return True  # Without this, `if space` would list it. An empty space is an error, never false.

    def __getitem__(self, index: int) -> Config:
        codes = self.codes[operator.index(index)].tolist()
        return {name: values[code] for (name, values), code in zip(self.values.items(), codes, strict=True)}

    def __iter__(self) -> Iterator[Config]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        parameters = ", ".join(f"{name}={_brief(values)}" for name, values in self.values.items())
        return f"Space({parameters})" + "".join(f".where({constraint})" for constraint in self.constraints)


def _checked_values(name: str, given: Iterable[Any] | Value) -> tuple[Value, ...]:
    if not C_IDENTIFIER.fullmatch(name):
        raise WorkbenchError(f"{name!r} can't be a parameter: it becomes a define, so it must be a C name.")
    several = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    values = [_plain(name, value) for value in itertools.islice(several, MAX_VALUES + 1)]
    if not values:
        raise WorkbenchError(f"The parameter {name} has no values.")
    if len(values) > MAX_VALUES:
        raise WorkbenchError(f"The parameter {name} has more values than the limit of {MAX_VALUES:,}.")
    if isinstance(given, set | frozenset):  # A set's order changes between runs, and a seeded search with it.
        values.sort(key=lambda value: (isinstance(value, str), value))
    seen = set()
    for value in values:
        if value in seen:
            raise WorkbenchError(f"The parameter {name} lists {value!r} twice.")
        seen.add(value)
    return tuple(values)


def _plain(name: str, value: Any) -> Value:
    if isinstance(value, np.generic):
        value = value.item()
    if (
        isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
        or (isinstance(value, str) and value.isprintable())
    ):
        return value
    raise WorkbenchError(
        f"The parameter {name} can't be {value!r}: a value is a finite number, a bool or one line of text."
    )


def _brief(values: tuple[Value, ...]) -> str:
    shown = [*map(repr, values[:12]), "...", repr(values[-1])] if len(values) > 16 else map(repr, values)
    return f"[{', '.join(shown)}]"
