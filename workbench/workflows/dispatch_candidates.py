"""Which configurations a dispatch rule may choose from, and their times at every shape."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from workbench.model.dispatch.formulas import Shape
from workbench.model.dispatch.tree import UNTRIED_SLOWDOWN
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel
from workbench.model.space import Config, Space
from workbench.services.store import Store
from workbench.workflows.progress import progress_bar
from workbench.workflows.run import Run
from workbench.workflows.tune import tune_with
from workbench.workflows.tune_options import TuneOptions
from workbench.workflows.venues import open_venue

_PER_SHAPE = 3
_MOST_LEADERS = 32

Key = frozenset[tuple[str, Any]]


def key(config: Config) -> Key:
    return frozenset(config.items())


def slowdowns_of(run: Run) -> dict[Key, float]:
    """Time over the best's, infinite for a failure. Only a final can show that one is faster than the best."""
    frame = run.frame
    ratios = frame["time_ms"] / frame["time_ms"][frame["confirmed"]].min()
    return dict(zip(map(key, run.configs), ratios.clip(lower=1).fillna(np.inf), strict=True))


def wrong_anywhere(runs: Sequence[Run]) -> set[Key]:
    """A wrong answer at one shape means a constraint that nobody wrote down: no shape is safe from it."""
    return {key(run.configs[row]) for run in runs for row in np.flatnonzero(run.frame["status"] == "wrong")}


def probe_spaces(shapes: Sequence[Shape], make_kernel: Callable[..., Kernel]) -> Iterator[tuple[Shape, Space]]:
    """The spaces at small awkward shapes, where constraints show that a sweep of round sizes hides."""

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


def candidates(runs: Sequence[Run], spaces: Sequence[Space]) -> tuple[list[Config], np.ndarray]:
    """The configurations, and for [run, configuration] whether that run puts it forward.

    They are each shape's fastest few, the best all-rounder, and enough more that each of `spaces` has one.
    """
    tables = list(map(slowdowns_of, runs))
    configs = {key(config): config for run in runs for config in run.configs}
    wrong = wrong_anywhere(runs)
    working = [[each for each in table if np.isfinite(table[each]) and each not in wrong] for table in tables]
    leaders = [sorted(keys, key=table.__getitem__)[:_PER_SHAPE] for keys, table in zip(working, tables, strict=True)]
    overall = {
        each: sum(np.log(table.get(each, UNTRIED_SLOWDOWN)) for table in tables)
        for each in configs
        if each not in wrong
    }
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
    if not chosen:
        raise WorkbenchError("Every configuration gives a wrong answer at some shape: there is no rule to learn.")
    proposed = np.array([[each in top or each in shared for each in chosen] for top in leaders])
    return [configs[each] for each in chosen], proposed


def time_at_each(runs: Sequence[Run], wanted: Sequence[Sequence[Config]], options: TuneOptions) -> list[Run]:
    """Each run's winner against its legal `wanted` configurations. What the store has is not screened again."""
    store, retuned = Store(options.store), []
    with (
        open_venue(options.client, options.timeout) as venue,
        progress_bar("dispatch", len(runs), "shapes", shown=options.progress) as bar,
    ):
        for run, configs in zip(runs, wanted, strict=True):
            assert run.kernel is not None
            legal = list({key(each): each for each in (run.best, *configs) if each in run.kernel.space}.values())
            only_those = replace(
                options, start=legal, budget=len(legal), budget_s=None, strategy="exhaustive", fresh=False
            )
            retuned.append(tune_with(run.kernel, only_those, venue, store))
            bar.update()
    return retuned
