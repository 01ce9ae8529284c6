"""Checks every bundled C operator on emulated Arm CPUs."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.catalog import find_operator, operator_names

_PRODUCT = {"m": 37, "n": 101, "k": 1043}
_LAYER = {"k": 256, "n": 75}
_IMAGES = {"channels": 3, "height": 13, "width": 37}
# Small and awkward, by the name of the path that each takes. An operator that isn't here gets its default shape.
SHAPES: Mapping[str, Mapping[str, Mapping[str, Any]]] = {
    "matmul": {dtype: _PRODUCT | {"dtype": dtype} for dtype in ("int8", "float32", "float16")},
    "fully_connected": {
        "float activations": _LAYER | {"m": 1},
        "int8 activations": _LAYER | {"m": 9, "dynamic_group": 32},
    },
    "max_pool": {"5x5": _IMAGES, "SPPF": _IMAGES | {"sppf": True}},
    "rope": {"float32": {"tokens": 7, "heads": 3, "dim": 38}},
    "scatter": {"sum": {"shape": (11, 5, 7), "reduction": "sum"}},
    "softmax": {"float32": {"rows": 7, "cols": 197}},
}


def arm_check(devices: Sequence[wb.Device], names: Sequence[str] = (), *, store: wb.FilePath | None) -> pd.DataFrame:
    """Checks each operator's default configuration, and returns a row for each code path and device, with no time."""
    rows = []
    for device, name in itertools.product(devices, names or operator_names()):
        for path, shape in SHAPES.get(name, {"default": {}}).items():
            kernel = find_operator(name).make_kernel(device, **shape)
            run = wb.tune(kernel, device=device, budget=1, store=store, progress=False)  # starts at the default
            facts = run.frame.iloc[0][["device", "status", "checked", "emulated", "max_error", "message"]].to_dict()
            rows.append({"operator": name, "path": path, "config": wb.describe(kernel.variant().config), **facts})
    return pd.DataFrame(rows)
