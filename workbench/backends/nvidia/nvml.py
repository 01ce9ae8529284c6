"""An NVIDIA GPU's energy counter and clocks, through NVML. It only reads: no setting is ever changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

import pynvml

from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Clocks

# NVML's other reasons, such as being idle or at a user's chosen clock, are no throttling.
_THROTTLE_REASONS = {0x4: "power cap", 0x8: "hardware slowdown", 0x20 | 0x40: "temperature", 0x80: "power brake"}


class NvmlMeter:
    settle_s = 0.05
    window_s = 0.25  # The counter steps every 100 ms, so this spans three steps.

    def __init__(self, device: Device) -> None:
        with _reading("this GPU"):
            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{UUID(device.uuid)}")

    def joules(self) -> float:
        with _reading("this GPU's energy"):
            return pynvml.nvmlDeviceGetTotalEnergyConsumption(self._handle) / 1e3

    def clocks(self) -> Clocks:
        with _reading("this GPU's clocks"):
            reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)
            return Clocks(
                pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_SM),
                pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_MEM),
                tuple(name for bits, name in _THROTTLE_REASONS.items() if reasons & bits),
            )


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pynvml.NVMLError, ValueError) as error:
        raise WorkbenchError(f"NVML can't read {what}: {error}.") from None
