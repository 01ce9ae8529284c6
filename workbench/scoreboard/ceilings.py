"""A device's measured copy bandwidth and f32 arithmetic rate: the two lines of a roofline."""

import time
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.backend import backend_for
from workbench.backends.host import is_busy
from workbench.devices.discovery import devices, find_device
from workbench.devices.environment import environment
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.store.frames import require_frame
from workbench.tuning.tune import tune

CEILING_COLUMNS = ("ceiling_gb_per_s", "ceiling_gflop_per_s")
_UNDER_LOAD = "ceiling_under_load"
# If the median sample is this much slower than the fastest, something else was running.
_STEADY_LEAD = 1.5
_MOST_ATTEMPTS = 4
_RECENT_S = 20


@dataclass(frozen=True)
class Ceilings:
    """The most that a device was measured to do.

    Attributes:
        gb_per_s: The bandwidth of a copy, counting bytes read and bytes written.
        gflop_per_s: The rate of f32 multiply-adds, each counting as two.
        under_load: Other work disturbed the measurement, so the true ceilings may be higher.
    """

    gb_per_s: float
    gflop_per_s: float
    under_load: bool = False

    def floor_ms(self, bytes_moved: float | None, flops: float | None) -> float:
        """Returns the least time in which the device could do this work."""
        return max((bytes_moved or 0) / self.gb_per_s, (flops or 0) / self.gflop_per_s) / 1e6


_measured: dict[Device, Ceilings] = {}
_measured_at_s: dict[Device, float] = {}
_attempts: Counter[Device] = Counter()


def ceilings(device: "str | Device | None" = None) -> Ceilings:
    """Measures a device's copy bandwidth and arithmetic rate.

    A result is reused within the process. One measured under load comes with a warning, and is measured again by the
    next call that finds the machine quiet.

    Args:
        device: As for `tune`.
    """
    found = find_device(device)
    known = _measured.get(found)
    if known and (not known.under_load or _attempts[found] >= _MOST_ATTEMPTS or _is_loaded(found)):
        return known
    _attempts[found] += 1
    return _measured_again(found)


def ceilings_after_a_lead(device: Device) -> Ceilings:
    """Returns the ceilings once a kernel has beaten them. A CPU's are measured again, unless they are recent.

    Cached data and integers can really do that. But a virtual machine's cores may also have shared one real core for
    a while, which halves a ceiling and shows no load.
    """
    is_old = time.monotonic() - _measured_at_s[device] > _RECENT_S
    return _measured_again(device) if is_old and not device.is_gpu else ceilings(device)


def _measured_again(device: Device) -> Ceilings:
    """Keeps the highest rates so far, since interference only lowers them."""
    new = _measure(device)
    if known := _measured.get(device):
        rates = max(new.gb_per_s, known.gb_per_s), max(new.gflop_per_s, known.gflop_per_s)
        new = Ceilings(*rates, under_load=new.under_load and known.under_load)
    if new.under_load:
        warnings.warn(f"The ceilings of {device.name} were measured under load, and may be too low.", stacklevel=3)
    _measured[device], _measured_at_s[device] = new, time.monotonic()
    return new


def with_ceilings(frame: pd.DataFrame, given: Mapping[str, Ceilings] | None = None) -> pd.DataFrame:
    """Adds each row's device ceilings to a frame, as two columns that a saved table keeps.

    Args:
        frame: Results. A row that has its ceilings keeps them, unless its `ceiling_under_load` is true.
        given: Ceilings by device name. Without them, a device of this machine is measured, and any other gets NaN.
    """
    require_frame(frame)
    values = frame.reindex(columns=list(CEILING_COLUMNS)).to_numpy(float, copy=True)
    loaded = frame.reindex(columns=[_UNDER_LOAD])[_UNDER_LOAD].eq(True).to_numpy(bool, copy=True)
    facts = frame.reindex(columns=["device", "driver", "origin", "environment"])
    facts["cores"] = [each.get("cores") if isinstance(each, dict) else None for each in facts.pop("environment")]
    for (name, driver, origin, cores), rows in facts.groupby(list(facts), dropna=False).indices.items():
        lacking = rows[np.isnan(values[rows]).any(axis=1) | loaded[rows]]
        if len(lacking) and (found := (given or {}).get(name) or _measured_here(name, driver, origin, cores)):
            values[lacking], loaded[lacking] = (found.gb_per_s, found.gflop_per_s), found.under_load
    frame = frame.assign(**dict(zip(CEILING_COLUMNS, values.T, strict=True)))
    return frame.assign(**{_UNDER_LOAD: loaded}) if loaded.any() or _UNDER_LOAD in frame else frame


def device_at_hand(name: str, driver: str, origin: object = "", cores: float | None = None) -> Device | None:
    """Returns the device that such rows were measured on, if this machine has it."""
    if str(origin).startswith("recorded"):
        return None
    same_cores = pd.isna(cores) or cores == environment()["cores"]
    alike = (each for each in devices() if (each.model, each.driver) == (name, driver) and not each.emulated)
    return next((each for each in alike if each.is_gpu or same_cores), None)


def _measured_here(*facts: Any) -> Ceilings | None:
    device = device_at_hand(*facts)
    return ceilings(device) if device else None


def _is_loaded(device: Device) -> bool:
    return not device.is_gpu and is_busy()


def _measure(device: Device) -> Ceilings:
    if (kernels := backend_for(device.language).ceiling_kernels(device)) is None:
        raise WorkbenchError(f"The ceilings of {device.name} can't be measured.")
    disturbed, rates = _is_loaded(device), []
    for kernel, column in zip(kernels, ("gb_per_s", "gflop_per_s"), strict=True):
        run = tune(kernel, device=device, store=None, progress=False)
        _ = run.best  # raises if nothing passed
        best = run.frame.query("best").iloc[0]
        # Interference only ever slows a sample, so the fastest is the nearest to what the device can do.
        lead = best["time_ms"] / min(best["samples_ms"])
        rates.append(float(best[column] * lead))
        disturbed = disturbed or lead > _STEADY_LEAD or _is_loaded(device)
    return Ceilings(rates[0], rates[1], under_load=bool(disturbed))
