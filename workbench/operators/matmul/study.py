"""Which tile layout is fastest, what does each instruction set bring, and how near the roof does that come?"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.arm_check import arm_check
from workbench.operators.building import EVERY_ISA, instruction_sets
from workbench.operators.matmul import spaces
from workbench.operators.matmul.kernels import make_kernel

Shapes = dict[str, dict[str, Any]]

_BERT = {"m": 128, "n": 3072, "k": 768, "batch": 1}
_ATTENTION = {"m": 128, "n": 128, "k": 64, "batch": 12}
_ONE_TOKEN = {"m": 1, "n": 4096, "k": 4096, "batch": 1}
# On OpenCL, each of these tiles for a group is tried with each of these for an item.
_GROUP_TILES = ((32, 64), (64, 64), (64, 128), (64, 256), (128, 128))
_ITEM_TILES = {"gpu": ((4, 4), (8, 4), (8, 8), (8, 16), (16, 8)), "cpu": ((4, 8), (4, 16), (8, 8), (4, 32))}


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """`tiles`, `instruction_sets` and `roofline` hold trials. `arm` needs the emulator, and is all that it can give."""
    emulated = [each for each in wb.devices() if each.emulated]
    tables = {} if device.emulated else _timed_tables(device, quick, store)
    if emulated:
        chosen = (emulated[:1], ["softmax"]) if quick else (emulated, [])
        tables["arm"] = arm_check(*chosen, store=store)
    return tables


def _timed_tables(device: wb.Device, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    kernel_at = cache(partial(make_kernel, device))
    shapes: Shapes = (
        {"BERT": _BERT, "attention": _ATTENTION} if quick else {"square": _square(device, 2048), "BERT": _BERT}
    )
    layouts = _swept(device, lambda **shape: _layouts(kernel_at(**shape), device, quick), shapes, store)
    tables = {"tiles": _with_tile_names(device, layouts)}
    if not quick:
        shapes = {"square": _square(device, 4096), "BERT": _BERT, "attention": _ATTENTION, "one token": _ONE_TOKEN}
    tuned = layouts if quick else _swept(device, kernel_at, shapes, store, budget=4)
    tables["roofline"] = wb.with_ceilings(tuned)
    for native in (each for each in wb.devices() if each.kind == "native"):
        tables["instruction_sets"] = _instruction_sets(native, quick, store)
    return tables


def _square(device: wb.Device, gpu_side: int) -> dict[str, Any]:
    side = gpu_side if device.kind == "gpu" else 1024
    return {"m": side, "n": side, "k": side, "batch": 1}


def _swept(
    device: wb.Device, make: Callable[..., wb.Kernel], shapes: Shapes, store: wb.FilePath | None, **options: Any
) -> pd.DataFrame:
    runs = wb.sweep(make, list(shapes.values()), device=device, store=store, **options).runs
    return wb.concat([run.frame.assign(case=name) for name, run in zip(shapes, runs, strict=True)])


def _layouts(kernel: wb.Kernel, device: wb.Device, quick: bool) -> wb.Kernel:
    """Only the tile varies: the other parameters stay at their defaults."""
    default = kernel.default
    if device.language == "c":
        rest = tuple(default[name] for name in ("ISA", "MC", "NC", "KC", "THREADS"))
        kernel = kernel.where(lambda ISA, MC, NC, KC, THREADS: rest == (ISA, MC, NC, KC, THREADS))
        return kernel.where(lambda MR, NV: not quick or (MR <= 6 and 0 <= default["NV"] - NV <= 1))
    groups, items = _GROUP_TILES[: 2 if quick else None], _ITEM_TILES[device.kind][: 2 if quick else None]
    rest = (16, default["VEC"], default["PAD"], default["DOUBLE"])
    return (
        kernel.where(lambda TILE_K, VEC, PAD, DOUBLE: rest == (TILE_K, VEC, PAD, DOUBLE))
        .where(lambda TILE_M, TILE_N: (TILE_M, TILE_N) in groups)
        .where(lambda ITEM_M, ITEM_N: (ITEM_M, ITEM_N) in items)
    )


def _with_tile_names(device: wb.Device, frame: pd.DataFrame) -> pd.DataFrame:
    if device.language == "c":
        return frame

    def sides(prefix: str) -> list[str]:
        return [f"{rows}x{columns}" for rows, columns in zip(frame[f"{prefix}_M"], frame[f"{prefix}_N"], strict=True)]

    return frame.assign(group_tile=sides("TILE"), item_tile=sides("ITEM"))


def _instruction_sets(device: wb.Device, quick: bool, store: wb.FilePath | None) -> pd.DataFrame:
    """Each at its own default tile, on all cores."""

    def each_set(**shape: Any) -> wb.Kernel:
        chosen = {
            (isa, *spaces.c_blocks(device, isa, shape["dtype"] == "int8").values(), device.compute_units)
            for isa in instruction_sets(device, among=EVERY_ISA)
        }
        kernel = make_kernel(device, **shape)
        return kernel.where(lambda ISA, MR, NV, MC, NC, KC, THREADS: (ISA, MR, NV, MC, NC, KC, THREADS) in chosen)

    types = ["int8"] if quick else ["float32", "float16", "int8"]
    shapes = [_BERT | {"dtype": dtype} for dtype in types]
    return wb.sweep(each_set, shapes, device=device, store=store).frame
