"""Runs a kernel once and returns its outputs."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
from cachetools import LRUCache

from workbench.backends.backend import backend_for
from workbench.devices.discovery import find_device
from workbench.devices.executor import Executor
from workbench.devices.fallback import Untuned, neighbours, work_group_items
from workbench.devices.session import DeviceSession
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.kernel.plan import Job
from workbench.kernel.space import Config
from workbench.measuring.trial import Failure

# Nothing is being searched here, so the limit only has to end a true hang.
EXECUTE_TIMEOUT_S = 600.0
_MOST_FALLBACKS = 12

_stand_ins: LRUCache[tuple[Device, str], Config] = LRUCache(256)


def execute(variant: Variant | Kernel, *, device: str | Device | None = None) -> dict[str, np.ndarray]:
    """Launches a kernel once, unchecked, and returns each `Out` and `InOut` by name as a new array.

    The device's worker, its builds and every `Constant` stay alive for the next call. If the driver refuses the
    work-group size of an untuned default, the nearest configuration with a smaller one runs, with a warning.

    Args:
        variant: A variant, or a kernel in its default configuration.
        device: As for `tune`. By default, the variant's own.
    """
    variant = Untuned(variant, variant.variant().config) if isinstance(variant, Kernel) else as_variant(variant)
    return Repeatable(variant, find_device(device or variant.device, variant.kernel.source.language))()


class Repeatable:
    """A planned launch that can be repeated. Each call's arrays take the places of `blanks` among its arguments."""

    def __init__(self, variant: Variant, device: Device, blanks: Sequence[np.ndarray] = ()) -> None:
        self._device = device
        self._plan(variant, blanks)
        # Dropped after the first launch, as a kernel holds on to its arrays.
        self._untuned = (variant, blanks) if isinstance(variant, Untuned) else None
        if self._untuned and _stand_ins and (config := _stand_ins.get(self._identity)) in variant.kernel.space:
            self._plan(Variant(variant.kernel, config or {}), blanks)

    def __call__(self, *arrays: np.ndarray) -> dict[str, np.ndarray]:
        label, untuned = self._label, self._untuned
        try:
            try:
                outputs = self._launch(arrays)
            except Failure as failure:
                if untuned is None:
                    raise
                outputs = self._fall_back(*untuned, arrays, failure)
        except Failure as failure:
            raise WorkbenchError(f"{label} on {self._device.name}: {failure.status}: {failure}") from None
        self._untuned = None
        return outputs

    @property
    def _identity(self) -> tuple[Device, str]:
        return self._device, self._job.plan.key

    def _plan(self, variant: Variant, blanks: Sequence[np.ndarray]) -> None:
        job = _executor(self._device).job(variant)
        digests = {id(array): digest for digest, array in job.arrays.items()}
        self._places = [digests[id(blank)] for blank in blanks]
        self._job = replace(job, arrays={key: array for key, array in job.arrays.items() if key not in self._places})
        self._label = variant.label

    def _launch(self, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        job = Job(self._job.plan, self._job.build, self._job.arrays | dict(zip(self._places, arrays, strict=True)))
        return _executor(self._device).run(job)

    def _fall_back(
        self, variant: Variant, blanks: Sequence[np.ndarray], arrays: Sequence[np.ndarray], refusal: Failure
    ) -> dict[str, np.ndarray]:
        """Launches the nearest configuration with a work-group that the driver takes, or raises `refusal`."""
        device, identity, items = self._device, self._identity, work_group_items(variant)
        refuses = backend_for(device.language).refuses_work_group
        # A required size that is too large fails in some drivers' compilers.
        if not items or not (refuses(refusal) or items > device.max_group_size):
            raise refusal
        limit = min(items - 1, device.max_group_size)
        smaller = (each for each in neighbours(variant) if work_group_items(each) <= limit)
        for other in islice(smaller, _MOST_FALLBACKS):
            self._plan(other, blanks)
            try:
                outputs = self._launch(arrays)
            except Failure as failure:
                limit = work_group_items(other) - 1 if refuses(failure) else limit
                continue
            _stand_ins[identity] = other.config
            message = f"{device.name} refused the work-group of {variant.label}, so {other.label} ran in its place."
            warnings.warn(f"{message} Tune the kernel to choose a checked configuration.", stacklevel=4)
            return outputs
        self._plan(variant, blanks)
        raise refusal


@cache
def _executor(device: Device) -> Executor:
    return Executor(DeviceSession(device, EXECUTE_TIMEOUT_S))


os.register_at_fork(after_in_child=_executor.cache_clear)
