"""What each step is worth: the general path, then 5x5, then separable, then fused."""

from functools import cache
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.max_pool.kernels import make_kernel

# A GPU's batch, the channels, the side of a plane, and whether it is the whole SPPF block.
CASES = ((32, 256, 20, False), (32, 512, 20, False), (8, 256, 80, False), (32, 512, 20, True), (32, 256, 20, True))
METHODS: dict[str, dict[str, Any]] = {
    "general": {"PATH": "general", "FUSED": False},
    "5x5 direct": {"PATH": "direct", "FUSED": False},
    "5x5 separable": {"PATH": "separable", "FUSED": False},
    "fused": {"PATH": "separable", "FUSED": True},
}


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """`trials` has every configuration tried; `gains` compares each method's best with the general path's."""
    cases = [
        {
            "images": batch if device.kind == "gpu" else 1,
            "channels": channels,
            "height": side,
            "width": side,
            "sppf": sppf,
        }
        for batch, channels, side, sppf in (CASES[-2:] if quick else CASES)
    ]

    @cache
    def kernel_at(**case: Any) -> wb.Kernel:
        return make_kernel(device, **case)

    def narrowed(method: str, **case: Any) -> wb.Kernel:
        return _narrowed(kernel_at(**case), method, quick)

    shapes = [{"method": name, **case} for case in cases for name in METHODS if case["sppf"] or name != "fused"]
    tuned = wb.sweep(narrowed, shapes, device=device, store=store)
    winners = {tuple(shape.values()): run.best for shape, run in zip(shapes, tuned.runs, strict=True)}

    def winner(method: str, **case: Any) -> wb.Variant:
        return kernel_at(**case).variant(**winners[(method, *case.values())])

    def general(method: str, **case: Any) -> wb.Variant:
        return winner("general", **case)

    others = [shape for shape in shapes if shape["method"] != "general"]
    gains = wb.compare(general, winner, shapes=others, device=device, limit_s=0.2).frame
    return {"trials": _named(tuned.frame), "gains": _named(gains)}


def _narrowed(kernel: wb.Kernel, method: str, quick: bool) -> wb.Kernel:
    """One method, with only ROWS left to tune, at the default and its neighbours."""
    wanted = kernel.default | METHODS[method]
    if method == "general" and not wanted.get("SERIAL", True):
        wanted |= {"ROWS": 1, "VEC": 1}
    rows = [wanted["ROWS"] * factor for factor in ((0.5, 1) if quick else (0.5, 1, 2))]

    def is_near(**config: Any) -> bool:
        return config["ROWS"] in rows and config | {"ROWS": wanted["ROWS"]} == wanted

    return kernel.where(is_near)


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the batch, which differs between devices."""
    planes = (
        frame["channels"].astype(str) + " planes of " + frame["height"].astype(str) + "x" + frame["width"].astype(str)
    )
    return frame.assign(case=planes, work=frame["sppf"].map({True: "SPPF block", False: "one pooling"}))
