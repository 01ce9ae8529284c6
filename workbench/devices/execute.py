"""Running a kernel for its results."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from workbench.devices.discovery import find_device
from workbench.devices.executor import Executor
from workbench.devices.session import DeviceSession
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.kernel.plan import Job
from workbench.measuring.trial import Failure

# Nothing is being searched here, so the limit only has to end a true hang.
EXECUTE_TIMEOUT_S = 600.0


def execute(variant: Variant | Kernel, *, device: str | Device | None = None) -> dict[str, np.ndarray]:
    """Launches a kernel once, unchecked, and returns each `Out` and `InOut` by name as a new array.

    The device's worker, its builds and every `Constant` stay alive for the next call.

    Args:
        variant: A variant, or a kernel in its default configuration.
        device: As for `tune`. By default, the variant's own.
    """
    variant = as_variant(variant)
    return Repeatable(variant, find_device(device or variant.device, variant.kernel.source.language))()


class Repeatable:
    """A planned launch that can be repeated. Each call's arrays take the places of `blanks` among its arguments."""

    def __init__(self, variant: Variant, device: Device, blanks: Sequence[np.ndarray] = ()) -> None:
        job = _executor(device).job(variant)
        digests = {id(array): digest for digest, array in job.arrays.items()}
        self._places = [digests[id(blank)] for blank in blanks]
        self._job = replace(job, arrays={key: array for key, array in job.arrays.items() if key not in self._places})
        self._label = variant.label
        self._device = device

    def __call__(self, *arrays: np.ndarray) -> dict[str, np.ndarray]:
        job = Job(self._job.plan, self._job.build, self._job.arrays | dict(zip(self._places, arrays, strict=True)))
        try:
            return _executor(self._device).run(job)
        except Failure as failure:
            raise WorkbenchError(f"{self._label} on {self._device.name}: {failure.status}: {failure}") from None


@cache
def _executor(device: Device) -> Executor:
    return Executor(DeviceSession(device, EXECUTE_TIMEOUT_S))


os.register_at_fork(after_in_child=_executor.cache_clear)
