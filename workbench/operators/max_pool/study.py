"""The max pooling study: what a 5x5 path, a separable one and a fused one each gain over the general path.

The notebook has a copy of each step, for the user to edit.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.catalog import run_steps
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
    """Returns `trials`, every configuration tried, and `gains`, each method compared with the general one."""
    shared = {"factors": (0.5, 1) if quick else (0.5, 1, 2), "store": store}
    cases = [
        {"images": batch if device.is_gpu else 1, "channels": channels, "side": side, "sppf": sppf} | shared
        for batch, channels, side, sppf in (CASES[-2:] if quick else CASES)
    ]
    steps: dict[str, Callable] = {"trials": method_trials, "gains": method_gains}
    return run_steps(device, [(table, step, case) for case in cases for table, step in steps.items()])


def one_method(kernel: wb.Kernel, method: str, factors: Sequence[float]) -> wb.Kernel:
    """Narrows the space to one method, in which only ROWS varies: its default times each factor."""
    wanted = kernel.default | METHODS[method]
    if method == "general" and not wanted.get("SERIAL", True):
        wanted |= {"ROWS": 1, "VEC": 1}
    rows = [wanted["ROWS"] * factor for factor in factors]

    def is_near(**config: Any) -> bool:
        return config["ROWS"] in rows and config | {"ROWS": wanted["ROWS"]} == wanted

    return kernel.where(is_near).with_shape({"method": method})


def labels_of(kernel: wb.Kernel) -> dict[str, Any]:
    """Returns the columns that the figures need. `case` leaves out the batch, which differs between devices."""
    case = "{channels} planes of {height}x{width}".format(**kernel.shape)
    sizes = {key: kernel.shape[key] for key in ("images", "channels", "height", "width", "sppf")}
    return sizes | {"case": case, "work": "SPPF block" if kernel.shape["sppf"] else "one pooling"}


def method_gains(
    device: wb.Device,
    pool: wb.DevicePool,
    images: int,
    channels: int,
    side: int,
    sppf: bool,
    methods: Sequence[str] = ("5x5 direct", "5x5 separable", "fused"),
    factors: Sequence[float] = (0.5, 1, 2),
    store: wb.FilePath | None = None,
) -> Iterator[pd.DataFrame]:
    """Tunes each method, and compares its best with the general path's best. Only a whole block can be fused."""
    kernel = make_kernel(device, images, channels, side, side, sppf=sppf)  # add .with_source(...) for an edited copy

    def best(method: str) -> wb.Variant:
        run = wb.tune(one_method(kernel, method, factors), device=device, client=pool, store=store)
        return kernel.variant(**run.best)

    general = best("general")
    for method in (each for each in methods if sppf or each != "fused"):
        result = wb.compare(general, best(method), device=device, client=pool, limit_s=0.2, family_size=len(methods))
        yield result.frame.assign(method=method, **labels_of(kernel))


def method_trials(
    device: wb.Device,
    pool: wb.DevicePool,
    images: int,
    channels: int,
    side: int,
    sppf: bool,
    factors: Sequence[float] = (0.5, 1, 2),
    store: wb.FilePath | None = None,
) -> Iterator[pd.DataFrame]:
    """Yields every configuration of every method. Those that the store has are not measured again."""
    kernel = make_kernel(device, images, channels, side, side, sppf=sppf)
    for method in (each for each in METHODS if sppf or each != "fused"):
        run = wb.tune(one_method(kernel, method, factors), device=device, client=pool, store=store)
        yield run.frame.assign(**labels_of(kernel))
