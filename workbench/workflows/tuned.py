"""The configuration that tuning found for a kernel."""

from collections.abc import Mapping
from functools import lru_cache
from statistics import median
from typing import Any

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, Variant
from workbench.model.problem import Problem, family_of
from workbench.model.source import FilePath
from workbench.model.space import Config
from workbench.services.devices import find_device
from workbench.services.learned import learned_config
from workbench.services.records import StoredRun
from workbench.services.store import DEFAULT_STORE, Store, store_folder


def tuned_variant(
    kernel: Kernel,
    *,
    device: str | Device | None = None,
    store: FilePath | None = DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
    at_new_shapes: Mapping[str, Any] | None = None,
) -> Variant:
    """`config` if given, else the best stored for this source, device and `kernel.shape`.

    For a shape that wasn't tuned, a tree over the tuned ones chooses; far from them all, the default stands.
    at_new_shapes: values that the tree's choice must have, such as those with which one build serves every shape.
    """
    found = find_device(device, kernel.source.language)
    require_config(config)
    if config is None:
        runs = open_store(store).family(family_of(kernel, found))
        config = _winner(kernel, found, runs) or learned_config(kernel, runs, at_new_shapes or {})
    return kernel.variant(**(config or {})).on(found)


def require_config(config: object) -> None:
    if not (config is None or isinstance(config, Mapping)):
        raise WorkbenchError(f"config is a {type(config).__name__}; it must be a dict of parameters, such as run.best.")


def stored_config(kernel: Kernel, device: Device, store: FilePath) -> Config | None:
    """The confirmed winner for this source, device and shape that is still in the space."""
    return _winner(kernel, device, open_store(store).family(family_of(kernel, device)))


def open_store(folder: FilePath | None) -> Store:
    """The same one for the same folder, so that a file is parsed once."""
    return _kept_store(store_folder(folder))


_kept_store = lru_cache(maxsize=8)(Store)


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
