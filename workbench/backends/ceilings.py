"""The data for every back end's two ceiling kernels, so that all do the same work."""

from typing import Any

import numpy as np

from workbench.kernel.arguments import Constant, Out
from workbench.kernel.device import Device

STEPS = 4096
_COPY_BYTES = 256 << 20  # read, and as much written: far beyond any cache
_FACTOR = np.float32(0.5)


def copy_arguments(device: Device) -> dict[str, Any]:
    count = min(_COPY_BYTES, 1 << (device.max_buffer_bytes.bit_length() - 2)) // 4
    x = np.resize(np.random.default_rng(0).random(min(count, 1 << 20), np.float32), count)
    # As a constant, it is spared the checks on derived inputs, which would take longer than the timing.
    return {"y": Out(x, rtol=0), "x": Constant(x)}


def multiply_add_arguments(device: Device) -> dict[str, Any]:
    count = device.compute_units * (16384 if device.is_gpu else 4096)
    return {
        "y": Out(np.full(count, 1 / (1 - _FACTOR), np.float32)),
        "x": np.random.default_rng(0).random(count, np.float32),
        "factor": _FACTOR,
        "steps": np.int32(STEPS),
    }
