"""Running a kernel for its results, in the configuration that tuning found."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, Variant
from workbench.model.problem import family_of, plain_labels
from workbench.model.source import FilePath
from workbench.model.space import Config
from workbench.model.trial import Failure
from workbench.services.devices import find_device
from workbench.services.executor import Executor
from workbench.services.learned import learned_config
from workbench.services.records import StoredRun
from workbench.services.rig import Rig
from workbench.services.store import DEFAULT_STORE, Store

# Nothing is being searched here, so the limit only has to end a true hang.
EXECUTE_TIMEOUT_S = 600.0
_REMEMBERED_CHOICES = 1024


def execute(variant: Variant, *, device: str | Device | None = None) -> dict[str, np.ndarray]:
    """Launches once, unchecked, and returns each `Out` and `InOut` by name as a new array.

    The device's worker, its builds and every `Constant` stay alive for the next call.
    """
    found = find_device(variant.device or device, variant.kernel.source.language)
    try:
        return _executor(found).execute(variant)
    except Failure as failure:
        raise WorkbenchError(f"{variant.label} on {found.name}: {failure.status}: {failure}") from None


@cache
def _executor(device: Device) -> Executor:
    return Executor(Rig(device, EXECUTE_TIMEOUT_S))


os.register_at_fork(after_in_child=_executor.cache_clear)


def tuned_variant(
    kernel: Kernel,
    *,
    device: str | Device | None = None,
    store: FilePath | None = DEFAULT_STORE,
    config: Mapping[str, Any] | None = None,
) -> Variant:
    """`config` if given, else the best stored for this source, device and `kernel.shape`.

    For a shape that wasn't tuned, a tree over the tuned ones chooses; far from them all, the default stands.
    """
    found = find_device(device, kernel.source.language)
    if config is None and store is not None:
        config = _choice(kernel, found, _store(Path(store).absolute()))
    return kernel.variant(**(config or {})).on(found)


_store = lru_cache(maxsize=8)(Store)
_choices: dict[tuple[Any, ...], Config | None] = {}


def _choice(kernel: Kernel, device: Device, store: Store) -> Config | None:
    """Remembered until the store changes: looking through a full one costs more than a small kernel."""
    state = store.state()
    question = (store, state, kernel.source.digest, kernel.name, repr(kernel.shape), kernel.space, device)
    with suppress(KeyError):
        return _choices[question]
    runs = store.family(family_of(kernel, device))
    config = _winner(kernel, runs) or learned_config(kernel, runs)
    if len(_choices) >= _REMEMBERED_CHOICES:
        _choices.clear()
    if state is not None:
        _choices[question] = config
    return config


def stored_config(kernel: Kernel, device: Device, store: FilePath) -> Config | None:
    """The fastest confirmed winner for this source, device and shape that is still in the space."""
    return _winner(kernel, Store(store).family(family_of(kernel, device)))


def _winner(kernel: Kernel, runs: list[StoredRun]) -> Config | None:
    shape = plain_labels(kernel.shape).items() if runs else {}.items()
    runs = [run for run in runs if run.problem.kernel == kernel.name and shape <= run.problem.shape.items()]
    # Warm and cold times don't compare; the user's latest choice stands.
    runs = [run for run in runs if run.problem.timing == runs[-1].problem.timing]
    latest = {trial.key: trial for run in runs for trial in run.trials}
    winners = [
        (median(each.samples_ms[each.best]), trial.config)
        for run in runs
        for each in run.confirmations
        if (trial := latest.get(each.best.partition(":")[0])) and trial.id == each.best and trial.status == "ok"
        if trial.config in kernel.space
    ]
    return min(winners, key=lambda winner: winner[0])[1] if winners else None
