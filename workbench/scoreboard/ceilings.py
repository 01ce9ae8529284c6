"""A device's measured copy bandwidth and f32 arithmetic rate: the two lines of a roofline."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.backend import backend_for
from workbench.devices.discovery import devices, find_device
from workbench.devices.environment import environment
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.store.frames import require_frame
from workbench.tuning.tune import tune

CEILING_COLUMNS = ("ceiling_gb_per_s", "ceiling_gflop_per_s")


@dataclass(frozen=True)
class Ceilings:
    """The most that a device was measured to do.

    Attributes:
        gb_per_s: The bandwidth of a copy, counting bytes read and bytes written.
        gflop_per_s: The rate of f32 multiply-adds, each counting as two.
    """

    gb_per_s: float
    gflop_per_s: float

    def floor_ms(self, bytes_moved: float | None, flops: float | None) -> float:
        """The least time in which the device could do this work."""
        return max((bytes_moved or 0) / self.gb_per_s, (flops or 0) / self.gflop_per_s) / 1e6


def ceilings(device: "str | Device | None" = None) -> Ceilings:
    """Measures a device's copy bandwidth and arithmetic rate, once in a process. `device` is as for `tune`."""
    return _measure(find_device(device))


def with_ceilings(frame: pd.DataFrame, given: Mapping[str, Ceilings] | None = None) -> pd.DataFrame:
    """Adds each row's device ceilings to a frame, as two columns that a saved table keeps.

    Args:
        frame: Results. A row that has its ceilings already keeps them.
        given: Ceilings by device name. Without them, a device of this machine is measured, and any other gets NaN.
    """
    require_frame(frame)
    values = frame.reindex(columns=list(CEILING_COLUMNS)).to_numpy(float, copy=True)
    facts = frame.reindex(columns=["device", "driver", "origin", "environment"])
    facts["cores"] = [each.get("cores") if isinstance(each, dict) else None for each in facts.pop("environment")]
    for (name, driver, origin, cores), rows in facts.groupby(list(facts), dropna=False).indices.items():
        lacking = rows[np.isnan(values[rows]).any(axis=1)]
        if len(lacking) and (found := (given or {}).get(name) or _measured_here(name, driver, origin, cores)):
            values[lacking] = astuple(found)
    return frame.assign(**dict(zip(CEILING_COLUMNS, values.T, strict=True)))


def device_at_hand(name: str, driver: str, origin: object = "", cores: float | None = None) -> Device | None:
    """The device that such rows were measured on, if this machine has it."""
    if str(origin).startswith("recorded"):
        return None
    same_cores = pd.isna(cores) or cores == environment()["cores"]
    alike = (each for each in devices() if (each.model, each.driver) == (name, driver) and not each.emulated)
    return next((each for each in alike if each.is_gpu or same_cores), None)


def _measured_here(*facts: Any) -> Ceilings | None:
    device = device_at_hand(*facts)
    return ceilings(device) if device else None


@cache
def _measure(device: Device) -> Ceilings:
    if (kernels := backend_for(device.language).ceiling_kernels(device)) is None:
        raise WorkbenchError(f"The ceilings of {device.name} can't be measured.")
    copying, computing = (tune(kernel, device=device, store=None, progress=False) for kernel in kernels)
    _ = copying.best, computing.best  # each raises if nothing passed
    return Ceilings(
        float(copying.frame.query("best")["gb_per_s"].item()),
        float(computing.frame.query("best")["gflop_per_s"].item()),
    )
