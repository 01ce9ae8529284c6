"""The configurations round a winner: each parameter at its other values, and the values that its grid lacks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.space import Config, Space

# Of a parameter with more values, the nearest on each side and the two ends are tried.
_MOST_VALUES = 6
_MOST_EQUALLY_NEAR = 200
_VALUES_TO_ADD = 2


def is_ordered(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def in_order(values: Sequence[Any]) -> list[Any]:
    return sorted(values) if is_ordered(values) else list(values)


def values_to_try(values: Sequence[Any], own: Any) -> list[Any]:
    ordered = in_order(values)
    at = ordered.index(own)
    ends = {0, len(ordered) - 1} if is_ordered(values) else set()
    nearest = sorted(range(len(ordered)), key=lambda each: (abs(each - at) > 2 and each not in ends, abs(each - at)))
    return [ordered[each] for each in sorted(nearest[1 : _MOST_VALUES + 1])]


def neighbour(space: Space, centre: Config, name: str, value: Any, cost: Callable[[Config], float]) -> Config | None:
    """Returns the legal configuration with this value that is nearest to `centre`, or None if there is none.

    The nearest changes the fewest other parameters, by the fewest steps. Of equals, it has the lowest `cost`.
    """
    if (alone := centre | {name: value}) in space:
        return alone
    rows = np.flatnonzero(space.codes[:, space.names.index(name)] == space.values[name].index(value))
    changed, steps = np.zeros((2, len(rows)), np.int64)
    for position, (other, values) in enumerate(space.values.items()):
        if is_ordered(values):
            ranks = np.argsort(np.argsort(values))
            away = np.abs(ranks - ranks[values.index(centre[other])])
        else:
            away = np.array([each != centre[other] for each in values])
        away = away[space.codes[rows, position]]
        changed += away > 0
        steps += away
    distance = changed * (steps.max(initial=0) + 1) + steps
    nearest = rows[distance == distance.min()] if len(rows) else rows
    return min((space[row] for row in nearest[:_MOST_EQUALLY_NEAR]), key=cost, default=None)


def values_beyond(space: Space, centre: Config, name: str, fits: Callable[[Config], bool]) -> list[Any] | None:
    """Returns the values that would continue the grid past `centre`, or None if it doesn't lie at an edge.

    Only those are returned that the constraints allow, with at most one other change, and that `fits` accepts.
    """
    values = space.values[name]
    # Flags and codes, such as 0, 1 and 2, have no edge.
    if len(values) < 2 or not is_ordered(values) or (sorted(values) == list(range(len(values)))):
        return None
    if centre[name] not in (min(values), max(values)):
        return None
    towards = sorted(values, reverse=centre[name] == min(values))
    others = [
        {},
        *(
            {other: each}
            for other in space.names
            if other != name
            for each in values_to_try(space.values[other], centre[other])
        ),
    ]

    def legal(config: Config) -> bool:
        with suppress(WorkbenchError):  # A user's function needn't work for a value that isn't in the space.
            return all(constraint.holds(config) for constraint in space.constraints) and fits(config)
        return False

    return [value for value in _continued(towards) if any(legal(centre | {name: value} | each) for each in others)]


def _continued(values: Sequence[Any]) -> Iterator[Any]:
    """The next values of a progression, which is geometric unless its last steps are equal."""
    *_, before, last = values
    steps = [b - a for a, b in pairwise(values[-3:])]
    doubles = min(before, last) > 0 and math.log2(last / before).is_integer()
    evenly = min(before, last) <= 0 or (math.isclose(steps[0], steps[-1]) and (len(steps) > 1 or not doubles))
    whole = all(isinstance(each, int) for each in values)
    for count in range(1, _VALUES_TO_ADD + 1):
        value = last + count * steps[-1] if evenly else last * (last / before) ** count
        if whole and not evenly and value < 1:
            return
        value = round(value) if whole else float(f"{value:.6g}")
        if value not in values and (value > 0 or min(values) < 0):
            yield value
