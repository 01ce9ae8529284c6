"""Reads a device's energy counter and clocks: NVML on an NVIDIA GPU, and Linux's RAPL and cpufreq on a CPU."""

import os
import statistics
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Clocks

SYSFS = Path("/sys")


class Meter(Protocol):
    """Each method raises `WorkbenchError`, with the reason, if the device doesn't give that reading."""

    settle_s: float
    """How long a new load must run before its power is steady."""
    window_s: float
    """How long a load must be measured for."""

    def joules(self) -> float:
        """The energy used since some earlier moment. It may move in steps."""

    def clocks(self) -> Clocks: ...


def open_meter(device: Device) -> Meter:
    if device.compute_capability[0]:
        from workbench.backends.nvidia.nvml import NvmlMeter

        return NvmlMeter(device)
    if device.kind in ("gpu", "accelerator", "emulated"):
        raise WorkbenchError(f"Energy and clocks are read only on NVIDIA GPUs and on CPUs, not on {device.name}.")
    return HostMeter()


class HostMeter:
    settle_s = 0.02
    window_s = 0.1

    def __init__(self) -> None:
        self._latest_uj: dict[Path, int] = {}
        self._total_uj = 0
        self._throttle_events = self._count_throttle_events()

    def joules(self) -> float:
        """Sums every package and its memory. The other zones are parts of a package, or contain it."""
        names = SYSFS.glob("class/powercap/intel-rapl:*/name")  # AMD's processors use this name too
        zones = [name.parent for name in names if name.read_text().startswith(("package", "dram"))]
        if not zones:
            raise WorkbenchError("This machine has no RAPL energy counter. Virtual machines and Arm CPUs rarely do.")
        try:
            for zone in zones:
                now_uj = int((zone / "energy_uj").read_text())
                used_uj = now_uj - self._latest_uj.get(zone, now_uj)
                self._total_uj += used_uj if used_uj >= 0 else used_uj + int((zone / "max_energy_range_uj").read_text())
                self._latest_uj[zone] = now_uj
        except OSError as error:
            raise WorkbenchError(
                f"RAPL's energy counter can't be read: {error.strerror}. Linux lets only root read energy_uj in "
                "/sys/class/powercap, unless an administrator grants more."
            ) from None
        return self._total_uj / 1e6

    def clocks(self) -> Clocks:
        """The cores' median clock. They count as throttled if that has happened since the last call."""
        rates_khz = _of_each_core("cpufreq/scaling_cur_freq")
        if not rates_khz:
            raise WorkbenchError("Linux doesn't report this CPU's clock: there is no cpufreq driver.")
        before, self._throttle_events = self._throttle_events, self._count_throttle_events()
        return Clocks(statistics.median(rates_khz) / 1e3, None, ("temperature",) * (self._throttle_events > before))

    @staticmethod
    def _count_throttle_events() -> int:
        return sum(sum(_of_each_core(f"thermal_throttle/{part}_throttle_count")) for part in ("core", "package"))


def _of_each_core(name: str) -> list[int]:
    values = []
    for core in os.sched_getaffinity(0):
        with suppress(OSError, ValueError):
            values.append(int((SYSFS / f"devices/system/cpu/cpu{core}" / name).read_text()))
    return values
