"""A configuration for a shape that was never tuned, from a tree over the stored shapes that were."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.model.dispatch.shapes import is_size
from workbench.model.dispatch.tree import UNTRIED_SLOWDOWN, Tree, fit_tree
from workbench.model.kernel import Kernel
from workbench.model.problem import plain_labels
from workbench.model.space import Config
from workbench.services.records import StoredRun

_REACH = 4  # Times beyond the tuned sizes that a tree is trusted.
_CANDIDATES_PER_SHAPE = 3
_KEPT_TREES = 32

_Items = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class _Learned:
    runs: Sequence[StoredRun]
    """Held so that their ids, by which this is found, aren't used again."""
    tree: Tree | None
    configs: list[Config]
    ranges: dict[str, tuple[float, float]]


_trees: dict[tuple[Any, ...], _Learned] = {}


def learned_config(kernel: Kernel, runs: Sequence[StoredRun], required: Mapping[str, Any]) -> Config | None:
    """From two or more stored shapes that differ from the kernel's only in their sizes, and not by too much.

    It has the `required` value of each of those parameters that the kernel has.
    """
    if not runs:
        return None
    shape = plain_labels(kernel.shape)
    sizes = {key: value for key, value in shape.items() if is_size(value)}
    others = tuple(item for item in shape.items() if item[0] not in sizes)
    key = (kernel.name, tuple(sizes), others, tuple(required.items()), *map(id, runs))
    if key not in _trees:
        if len(_trees) >= _KEPT_TREES:
            _trees.clear()
        _trees[key] = _learn(runs, kernel.name, tuple(sizes), others, required)
    learned = _trees[key]
    within = all(low / _REACH <= sizes[name] <= high * _REACH for name, (low, high) in learned.ranges.items())
    if learned.tree is None or not within:
        return None
    config = learned.configs[learned.tree.choices(sizes)[0]]
    return config if config in kernel.space else None


def _learn(
    runs: Sequence[StoredRun], name: str, size_keys: tuple[str, ...], others: _Items, required: Mapping[str, Any]
) -> _Learned:
    alike = [
        run
        for run in runs
        if run.problem.kernel == name and set(others) <= run.problem.shape.items()
        if all(is_size(run.problem.shape.get(key)) for key in size_keys)
    ]
    # Warm and cold times don't compare; the user's latest choice stands.
    slowdowns = _slowdowns([run for run in alike if run.problem.timing == alike[-1].problem.timing], size_keys)
    failing = {config for row in slowdowns.values() for config, slowdown in row.items() if np.isinf(slowdown)}

    def allowed(config: _Items) -> bool:
        return all(required.get(parameter, value) == value for parameter, value in config)

    leading = (sorted(filter(allowed, row), key=row.__getitem__)[:_CANDIDATES_PER_SHAPE] for row in slowdowns.values())
    configs = [config for config in dict.fromkeys(each for top in leading for each in top) if config not in failing]
    if len(slowdowns) < 2 or not configs:
        return _Learned(runs, None, [], {})
    shapes = [dict(zip(size_keys, sizes, strict=True)) for sizes in slowdowns]
    table = np.array([[row.get(config, UNTRIED_SLOWDOWN) for config in configs] for row in slowdowns.values()])
    ranges = {key: (min(each[key] for each in shapes), max(each[key] for each in shapes)) for key in size_keys}
    return _Learned(runs, fit_tree(shapes, table), list(map(dict, configs)), ranges)


def _slowdowns(runs: Sequence[StoredRun], size_keys: tuple[str, ...]) -> dict[tuple[Any, ...], dict[_Items, float]]:
    """At each shape with a winner, each configuration's latest time over the winner's. A failure is infinite."""
    times_ms: dict[tuple[Any, ...], dict[_Items, float]] = {}
    best_ms: dict[tuple[Any, ...], float] = {}
    configs = {trial.id: tuple(trial.config.items()) for run in runs for trial in run.trials}
    for run in runs:
        sizes = tuple(run.problem.shape[key] for key in size_keys)
        row = times_ms.setdefault(sizes, {})
        row |= {configs[trial.id]: trial.time_ms or np.inf for trial in run.trials}
        for final in run.confirmations:
            best_ms[sizes] = statistics.median(final.samples_ms[final.best])
            for runner in configs.keys() & {*final.samples_ms, *final.stand_ins}:
                row[configs[runner]] = statistics.median(final.samples_of(runner))
    return {
        sizes: {config: max(1.0, time_ms / best) for config, time_ms in times_ms[sizes].items()}
        for sizes, best in best_ms.items()
    }
