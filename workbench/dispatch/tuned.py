"""Chooses a kernel's configuration from the store: its winner there, or a tree's choice between tuned shapes."""

from collections.abc import Mapping
from functools import lru_cache
from statistics import median
from typing import Any

import numpy as np

from workbench.devices.discovery import find_device
from workbench.dispatch.candidates import ShapeTimes, candidates, slowdown_table
from workbench.dispatch.shapes import is_size
from workbench.dispatch.tree import UNTRIED_SLOWDOWN, Tree, fit_tree
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.source import FilePath
from workbench.kernel.space import Config
from workbench.measuring.problem import Problem, family_of, plain_labels
from workbench.store.frames import cells, stored_rows
from workbench.store.records import StoredRun
from workbench.store.store import DEFAULT_STORE, open_store

_REACH = 4  # A tree is trusted up to this factor beyond the tuned sizes.


def tuned_variant(
    kernel: Kernel,
    *,
    device: str | Device | None = None,
    store: FilePath | None = DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
    at_new_shapes: Mapping[str, Any] | None = None,
) -> Variant:
    """Returns the kernel in its best stored configuration for this source, device and `kernel.shape`.

    For a shape that wasn't tuned, a decision tree over the tuned ones chooses. Far from them all, the default is used.

    Args:
        kernel: The kernel, at the shape that it will run at.
        device: As for `tune`.
        store: The results folder.
        config: A configuration to use in place of the stored one.
        at_new_shapes: Values that the tree's choice must have, such as those with which one build serves every shape.
    """
    found = find_device(device, kernel.source.language)
    require_config(config)
    if config is None:
        runs = open_store(store).family(family_of(kernel, found))
        config = _winner(kernel, found, runs) or _learned(kernel, runs, at_new_shapes or {})
    return kernel.variant(**(config or {})).on(found)


def require_config(config: object) -> None:
    if not (config is None or isinstance(config, Mapping)):
        raise WorkbenchError(f"config is a {type(config).__name__}; it must be a dict of parameters, such as run.best.")


def stored_config(kernel: Kernel, device: Device, store: FilePath) -> Config | None:
    """The confirmed winner for this source, device and shape that is still in the space."""
    return _winner(kernel, device, open_store(store).family(family_of(kernel, device)))


def _winner(kernel: Kernel, device: Device, runs: list[StoredRun]) -> Config | None:
    if not runs:
        return None
    problem = Problem.of(kernel, device, "warm")
    runs = [run for run in runs if run.problem.kernel == kernel.name]
    runs = [run for run in runs if problem.shape.items() <= run.problem.shape.items()]
    # A kernel without a shape of its own matches every shape of a sweep, but its arguments say which it is.
    runs = [run for run in runs if run.problem.arguments == problem.arguments] or runs
    # Warm and cold times don't compare; the user's latest choice stands.
    runs = [run for run in runs if run.problem.timing == runs[-1].problem.timing]
    latest = {trial.key: trial for run in runs for trial in run.trials}
    winners: dict[str, tuple[float, Config]] = {}
    for final in (final for run in runs for final in run.confirmations):
        trial = latest.get(final.best.partition(":")[0])
        if trial and trial.id == final.best and trial.status == "ok" and trial.config in kernel.space:
            # Times from different finals decide only between winners that never met.
            winners = {earlier: entry for earlier, entry in winners.items() if not final.samples_of(earlier)}
            winners[trial.id] = median(final.samples_ms[trial.id]), trial.config
    return min(winners.values(), key=lambda entry: entry[0])[1] if winners else None


def _learned(kernel: Kernel, runs: list[StoredRun], required: Mapping[str, Any]) -> Config | None:
    """A tree's choice, from two or more stored shapes that differ from the kernel's only in their sizes."""
    shape = plain_labels(kernel.shape)
    sizes = {name: value for name, value in shape.items() if is_size(value)}
    others = {item for item in shape.items() if item[0] not in sizes}
    alike = [
        run
        for run in runs
        if run.problem.kernel == kernel.name and others <= run.problem.shape.items()
        if all(is_size(run.problem.shape.get(name)) for name in sizes)
    ]
    # Warm and cold times don't compare; the user's latest choice stands.
    alike = [run for run in alike if run.problem.timing == alike[-1].problem.timing]
    tree, configs, tuned = _fit(tuple(alike), tuple(sizes), tuple(required.items()))
    ranges = {name: [each[name] for each in tuned] for name in sizes}
    if not tree or not all(min(ranges[n]) / _REACH <= size <= max(ranges[n]) * _REACH for n, size in sizes.items()):
        return None
    config = configs[tree.choices(sizes)[0]]
    return config if config in kernel.space else None


@lru_cache(maxsize=32)
def _fit(
    runs: tuple[StoredRun, ...], size_keys: tuple[str, ...], required: tuple[tuple[str, Any], ...]
) -> tuple[Tree | None, list[Config], list[dict[str, Any]]]:
    """The tree, the configurations that its leaves number, and the sizes that it was fitted to."""
    by_sizes: dict[tuple[Any, ...], list[tuple[Config, dict[str, Any]]]] = {}
    for row in stored_rows(runs):
        by_sizes.setdefault(tuple(map(row.problem.shape.get, size_keys)), []).append((row.trial.config, cells(row)))
    times = {sizes: ShapeTimes.of(rows) for sizes, rows in by_sizes.items() if any(row["best"] for _, row in rows)}
    excluded = {
        each
        for shape in times.values()
        for each, config in shape.configs.items()
        if np.isinf(shape.slowdowns[each]) or any(config.get(name, value) != value for name, value in required)
    }
    configs, _ = candidates(list(times.values()), [], excluded)
    if len(times) < 2 or not configs:
        return None, [], []
    shapes = [dict(zip(size_keys, sizes, strict=True)) for sizes in times]
    return fit_tree(shapes, slowdown_table(list(times.values()), configs, UNTRIED_SLOWDOWN)), configs, shapes
