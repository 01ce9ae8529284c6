"""Which configurations a decision tree may choose from, given their times at each shape."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from workbench.dispatch.tree import UNTRIED_SLOWDOWN
from workbench.kernel.kernel import Kernel
from workbench.kernel.lambdas import Shape
from workbench.kernel.space import Config, Space

_PER_SHAPE = 3
_MOST_LEADERS = 32

Key = frozenset[tuple[str, Any]]


def key(config: Config) -> Key:
    return frozenset(config.items())


@dataclass(frozen=True)
class ShapeTimes:
    """What was measured at one shape."""

    configs: dict[Key, Config]
    slowdowns: dict[Key, float]
    """Each configuration's time over the winner's: at least 1, and infinite for a failure."""
    wrong: set[Key]

    @classmethod
    def of(cls, rows: Iterable[tuple[Config, Mapping[Any, Any]]]) -> Self:
        """Collects the times from configurations and their rows. One row must be the best; the last repeat counts."""
        listed = list(rows)
        best_ms = next(row["time_ms"] for _, row in reversed(listed) if row["best"])
        latest = {key(config): row for config, row in listed}
        times_ms = {each: row["time_ms"] if row["status"] == "ok" else np.inf for each, row in latest.items()}
        return cls(
            {key(config): config for config, _ in listed},
            {each: max(1, time_ms / best_ms) for each, time_ms in times_ms.items()},
            {each for each, row in latest.items() if row["status"] == "wrong"},
        )


def wrong_anywhere(times: Sequence[ShapeTimes]) -> set[Key]:
    """Returns the configurations that were wrong at any shape. They lack a constraint, so they're safe at none."""
    return set().union(*(each.wrong for each in times))


def slowdown_table(times: Sequence[ShapeTimes], configs: Sequence[Config], untried: float) -> np.ndarray:
    """Returns `table[shape, configuration]` for `fit_tree`, with `untried` where there is no time."""
    return np.array([[each.slowdowns.get(key(config), untried) for config in configs] for each in times], float)


def probe_spaces(shapes: Sequence[Shape], make_kernel: Callable[..., Kernel]) -> Iterator[tuple[Shape, Space]]:
    """Yields the spaces at small awkward shapes, which reveal constraints that a sweep of round sizes hides."""

    def sizes(shape: Shape) -> dict[str, int]:
        return {
            name: int(size) for name, size in shape.items() if isinstance(size, Integral) and not isinstance(size, bool)
        }

    smallest = min(shapes, key=lambda shape: np.prod(list(sizes(shape).values()), dtype=float))
    for name, size in sizes(smallest).items():
        for awkward in (size + 1, size // 2, 1):
            with suppress(Exception):  # The user's function is free to refuse a shape that they never asked for.
                shape = {**smallest, name: awkward}
                yield shape, make_kernel(**shape).space


def candidates(
    times: Sequence[ShapeTimes], spaces: Sequence[Space], excluded: set[Key]
) -> tuple[list[Config], np.ndarray]:
    """Picks each shape's fastest few, the best all-rounder, and enough more that each of `spaces` has one.

    Returns them with `proposed[shape, candidate]`, which says whether that shape's times put it forward.
    """
    tables = [each.slowdowns for each in times]
    configs = {each: config for shape in times for each, config in shape.configs.items() if each not in excluded}
    working = [[each for each in table if np.isfinite(table[each]) and each in configs] for table in tables]
    leaders = [sorted(keys, key=table.__getitem__)[:_PER_SHAPE] for keys, table in zip(working, tables, strict=True)]
    overall = {each: sum(np.log(table.get(each, UNTRIED_SLOWDOWN)) for table in tables) for each in configs}
    ranks = {each: rank for rank in reversed(range(_PER_SHAPE)) for top in leaders for each in top[rank : rank + 1]}
    chosen = sorted(ranks, key=lambda each: (ranks[each], overall[each]))[:_MOST_LEADERS]

    all_rounders = sorted(overall, key=overall.__getitem__)
    shared = all_rounders[:1]
    for space in spaces:
        if not any(configs[each] in space for each in shared):
            shared += [each for each in all_rounders if configs[each] in space][:1]
    for top in leaders:  # Every shape keeps one that is known to work there.
        chosen += [] if set(top) & set(chosen) else top[:1]
    chosen = list(dict.fromkeys([*chosen, *shared]))
    proposed = np.array([[each in top or each in shared for each in chosen] for top in leaders])
    return [configs[each] for each in chosen], proposed
