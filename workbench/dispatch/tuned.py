"""Chooses a kernel's configuration from the store: its winner there, or a tree's choice between tuned shapes."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from statistics import median
from typing import Any

import numpy as np

from workbench.devices.discovery import find_device
from workbench.devices.fallback import Untuned
from workbench.dispatch.candidates import ShapeTimes, candidates, slowdown_table
from workbench.dispatch.shapes import flat, is_size
from workbench.dispatch.tree import UNTRIED_SLOWDOWN, Tree, fit_tree
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.planning import Planner
from workbench.kernel.source import FilePath
from workbench.kernel.space import Config
from workbench.measuring.problem import Problem, family_of, plain_labels
from workbench.store.frames import cells, stored_rows
from workbench.store.records import StoredRun
from workbench.store.store import DEFAULT_STORE, open_store

_REACH = 4  # A tree is trusted up to this factor beyond the tuned sizes.
_ARRAY = re.compile(r"(.+)\[([\d, ]*)\]")
_FLOAT = re.compile(r"-?(\d+\.\d*(e.\d+)?|\de.\d+|inf|nan)")


def tuned_variant(
    kernel: Kernel,
    *,
    device: str | Device | None = None,
    store: FilePath | None = DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
    at_new_shapes: Mapping[str, Any] | None = None,
) -> Variant:
    """Returns the kernel in its best stored configuration for this source, device and `kernel.shape`.

    A winner counts only for the sizes that it was tuned at. For other sizes in `kernel.shape`, a decision tree over
    the tuned shapes chooses. Far from them all, or for a kernel with no `shape`, the default is used.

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
        if (config := _winner(kernel, found, runs)) is None:
            guess = _learned(kernel, runs, at_new_shapes or {}) or {}
            return Untuned(kernel, kernel.variant(**guess).config, found)
    return kernel.variant(**config).on(found)


def require_config(config: object) -> None:
    if not (config is None or isinstance(config, Mapping)):
        raise WorkbenchError(f"config is a {type(config).__name__}; it must be a dict of parameters, such as run.best.")


def stored_config(kernel: Kernel, device: Device, store: FilePath) -> Config | None:
    """Returns the confirmed winner for this source, device and shape that is still in the space."""
    return _winner(kernel, device, open_store(store).family(family_of(kernel, device)))


def _winner(kernel: Kernel, device: Device, runs: list[StoredRun]) -> Config | None:
    if not runs:
        return None
    problem = Problem.of(kernel, device, "warm")
    runs = [run for run in runs if run.problem.kernel == kernel.name]
    runs = [run for run in runs if problem.shape.items() <= run.problem.shape.items()]
    exact = [run for run in runs if run.problem.arguments == problem.arguments]
    runs = exact or [run for run in runs if _same_sizes(problem, run.problem)]
    # Warm and cold times don't compare; the user's latest choice stands.
    runs = [run for run in runs if run.problem.timing == runs[-1].problem.timing]
    latest = {trial.key: trial for run in runs for trial in run.trials}
    # Where neither labels nor arguments show the size, as when all are functions, only the very same work will do.
    sized = _has_size_label(problem) or bool(_ARRAY.search(problem.arguments))
    winners: dict[str, tuple[float, Config]] = {}
    for confirmation in (confirmation for run in runs for confirmation in run.confirmations):
        trial = latest.get(confirmation.best.partition(":")[0])
        if trial and trial.id == confirmation.best and trial.status == "ok" and trial.config in kernel.space:
            if not sized and not Planner().job(kernel.variant(**trial.config)).plan.key.startswith(trial.work):
                continue
            # Times from different confirmations decide only between winners that were never timed together.
            winners = {earlier: entry for earlier, entry in winners.items() if not confirmation.samples_of(earlier)}
            winners[trial.id] = median(confirmation.samples_ms[trial.id]), trial.config
    return min(winners.values(), key=lambda entry: entry[0])[1] if winners else None


def _has_size_label(problem: Problem) -> bool:
    return any(map(is_size, flat(problem.shape).values()))


def _same_sizes(problem: Problem, stored: Problem) -> bool:
    """Whether two problems differ only in what leaves a winner valid, such as a float scalar or a missing reference."""
    ours, theirs = _arguments(problem), _arguments(stored)
    shared = ours.keys() & theirs.keys()
    arrays = [name for name in shared if _ARRAY.fullmatch(ours[name]) or _ARRAY.fullmatch(theirs[name])]
    if _has_size_label(problem):
        return all(_type_and_count(ours[name]) == _type_and_count(theirs[name]) for name in arrays)
    options = {name for name in ours.keys() ^ theirs.keys() if not name.isidentifier()}
    differing = [name for name in shared if ours[name] != theirs[name]]
    scalars = all(name.isidentifier() and _FLOAT.fullmatch(ours[name]) for name in differing)
    return bool(arrays) and not options and scalars


def _arguments(problem: Problem) -> dict[str, str]:
    """Splits "x=float32[3, 4], n=12, -DA=1" into each name and its description."""
    return dict(item.partition("=")[::2] for item in re.split(r", (?!\d+[,\]])", problem.arguments) if item)


def _type_and_count(description: str) -> object:
    array = _ARRAY.fullmatch(description)
    return (array[1], math.prod(map(int, re.findall(r"\d+", array[2])))) if array else description


def _learned(kernel: Kernel, runs: list[StoredRun], required: Mapping[str, Any]) -> Config | None:
    """Returns a tree's choice, fitted to two or more stored shapes that differ from the kernel's only in size."""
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
