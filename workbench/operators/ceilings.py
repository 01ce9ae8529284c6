"""A device's measured copy bandwidth and f32 arithmetic rate: the two lines of a roofline."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import workbench as wb
from workbench.operators.building import bundled_source
from workbench.services.frames import require_frame
from workbench.services.store import environment

CEILING_COLUMNS = ("ceiling_gb_per_s", "ceiling_gflop_per_s")

_COPY_BYTES = 256 << 20  # read, and as much written: far beyond any cache
_STEPS = 4096
_FACTOR = np.float32(0.5)
_CHAINS = {"opencl": 8, "c": 12}


@dataclass(frozen=True)
class Ceilings:
    gb_per_s: float
    """Counting bytes read and bytes written."""
    gflop_per_s: float

    def floor_ms(self, bytes_moved: float | None, flops: float | None) -> float:
        return max((bytes_moved or 0) / self.gb_per_s, (flops or 0) / self.gflop_per_s) / 1e6


def ceilings(device: "str | wb.Device | None" = None) -> Ceilings:
    """Measured once in a process, and never taken from a store."""
    return _measure(wb.find_device(device))


def with_ceilings(frame: pd.DataFrame, given: Mapping[str, Ceilings] | None = None) -> pd.DataFrame:
    """The frame with its rows' own ceilings in two columns, which a saved or recorded table keeps.

    A row that has none gets those `given` for its device's name, or else measured ones if it came from a
    device of this machine. Any other row gets NaN.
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


def device_at_hand(name: str, driver: str, origin: object = "", cores: float | None = None) -> wb.Device | None:
    """The device that such rows were measured on, if this machine has it."""
    if str(origin).startswith("recorded"):
        return None
    same_cores = pd.isna(cores) or cores == environment()["cores"]
    alike = (each for each in wb.devices() if (each.model, each.driver) == (name, driver) and not each.emulated)
    return next((each for each in alike if each.kind == "gpu" or same_cores), None)


def _measured_here(*facts: Any) -> Ceilings | None:
    device = device_at_hand(*facts)
    return ceilings(device) if device else None


@cache
def _measure(device: wb.Device) -> Ceilings:
    copying, computing = (
        wb.tune(kernel, device=device, store=None, progress=False) for kernel in (_copy(device), _multiply_add(device))
    )
    _ = copying.best, computing.best  # each raises if nothing passed
    return Ceilings(
        float(copying.frame.query("best")["gb_per_s"].item()),
        float(computing.frame.query("best")["gflop_per_s"].item()),
    )


def _copy(device: wb.Device) -> wb.Kernel:
    count = min(_COPY_BYTES, 1 << (device.max_buffer_bytes.bit_length() - 2)) // 4
    x = np.tile(np.random.default_rng(0).random(1 << 20, np.float32), count >> 20)
    args: dict[str, Any] = {"y": wb.Out(x, rtol=0), "x": x}
    source = bundled_source("ceilings", device.language)
    if device.language == "c":
        space = wb.Space(STREAM=[False, True])
        return wb.Kernel(source, "copy", args={**args, "count": np.uint64(count)}, space=space, bytes_moved=8 * count)
    if device.kind == "gpu":
        space = wb.Space(WIDTH=[4], PER_ITEM=[1, 4])
    else:
        space = wb.Space(WIDTH=[16], PER_ITEM=[1, 64], STREAM=[False, True])
    return wb.Kernel(
        source,
        "copy",
        args=args,
        space=space,
        global_size=lambda WIDTH, PER_ITEM: count // (WIDTH * PER_ITEM),
        local_size=lambda PER_ITEM: min(256, device.max_group_size) if PER_ITEM < 64 else 1,
        bytes_moved=8 * count,
    )


def _multiply_add(device: wb.Device) -> wb.Kernel:
    count = device.compute_units * (16384 if device.kind == "gpu" else 4096)
    args: dict[str, Any] = {
        "y": wb.Out(np.full(count, 1 / (1 - _FACTOR), np.float32)),
        "x": np.random.default_rng(0).random(count, np.float32),
        "factor": _FACTOR,
        "steps": np.int32(_STEPS),
    }
    source = bundled_source("ceilings", device.language)
    flops = 2 * count * _STEPS * _CHAINS[device.language]
    if device.language == "c":
        return wb.Kernel(source, "multiply_add", args={**args, "count": np.uint64(count)}, flops=flops)
    return wb.Kernel(
        source,
        "multiply_add",
        args=args,
        space=wb.Space(WIDTH=[2, 4] if device.kind == "gpu" else [8, 16]),
        global_size=lambda WIDTH: count // WIDTH,
        local_size=None if device.kind == "gpu" else 1,
        flops=flops,
    )
