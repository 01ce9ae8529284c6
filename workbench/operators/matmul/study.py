"""The matmul study: which tile is fastest, what each instruction set brings, and how near the roof that comes.

The notebook has a copy of each step, for the user to edit.
"""

from collections.abc import Callable, Sequence
from itertools import product

import pandas as pd

import workbench as wb
from workbench.operators.arm_check import arm_check
from workbench.operators.building import EVERY_ISA, instruction_sets
from workbench.operators.catalog import Step, run_steps
from workbench.operators.matmul import c_space, hopper_f32
from workbench.operators.matmul.kernels import make_kernel

_BERT = {"case": "BERT", "m": 128, "n": 3072, "k": 768}
_ATTENTION = {"case": "attention", "m": 128, "n": 128, "k": 64, "batch": 12}
_ONE_TOKEN = {"case": "one token", "m": 1, "n": 4096, "k": 4096}
_GROUP_TILES = ("32x64", "64x64", "64x128", "64x256", "128x128")
_ITEM_TILES = {True: ("4x4", "8x4", "8x8", "8x16", "16x8"), False: ("4x8", "4x16", "8x8", "4x32")}


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """Returns the trials of `tiles`, `instruction_sets` and `roofline`, and `arm` if the emulator is installed."""

    def square(gpu_side: int) -> dict:
        return {"case": "square"} | dict.fromkeys("mnk", gpu_side if device.is_gpu else 1024)

    most = 2 if quick else None
    grid = {"group_tiles": _GROUP_TILES[:most], "item_tiles": _ITEM_TILES[device.is_gpu][:most], "store": store}
    mapped = [_BERT, _ATTENTION] if quick else [square(2048), _BERT]
    tuned = [_BERT, _ATTENTION] if quick else [square(4096), _BERT, _ATTENTION, _ONE_TOKEN]
    steps: list[Step] = [("tiles", tile_grid, shape | grid | {"budget": 4 if quick else None}) for shape in mapped]
    steps += [("roofline", under_the_roof, shape | {"budget": 1 if quick else 4, "store": store}) for shape in tuned]
    types = ["int8"] if quick else ["float32", "float16", "int8"]
    steps += [("instruction_sets", each_instruction_set, {"dtype": dtype, "store": store}) for dtype in types]
    tables = {} if device.emulated else run_steps(device, steps)
    if emulated := [each for each in wb.devices() if each.emulated]:
        tables["arm"] = arm_check(*((emulated[:1], ["softmax"]) if quick else (emulated, [])), store=store)
    return tables


def tile_grid(
    device: wb.Device,
    pool: wb.DevicePool,
    m: int,
    k: int,
    n: int,
    group_tiles: Sequence[str],
    item_tiles: Sequence[str],
    batch: int = 1,
    case: str = "",
    budget: int | None = None,
    store: wb.FilePath | None = None,
    on_trial: Callable[[pd.DataFrame], bool] | None = None,
) -> pd.DataFrame:
    """Times each work-group tile with each work-item tile. In C, it times every register tile."""
    kernel = make_kernel(device, m=m, n=n, k=k, batch=batch)  # add .with_source("mine.cl") to measure an edited copy
    tiles: list[wb.Config]
    if "MR" in kernel.space.names:
        tiles = [{"MR": mr, "NV": nv} for mr, nv in product(kernel.space.values["MR"], kernel.space.values["NV"])]
    else:
        sides = (map(int, f"{group}x{item}".split("x")) for group, item in product(group_tiles, item_tiles))
        names = ["TILE_M", "TILE_N", "ITEM_M", "ITEM_N"]
        tiles = [dict(zip(names, each, strict=True), TILE_K=16, LAYERS=1, SERIAL=False) for each in sides]
        if "COPY_ENGINE" in kernel.space.names:  # Hopper's own kernel has too few tiles for a grid
            tiles = [tile | hopper_f32.TILED | {"PAD": True} for tile in tiles]
    legal = [kernel.default | tile for tile in tiles if kernel.default | tile in kernel.space]
    if not legal:
        raise wb.WorkbenchError("None of these tiles is legal at this shape. A product of very few rows has no tiles.")
    grid = kernel.replace(space=wb.Space.from_columns(pd.DataFrame(legal).to_dict("list")), default=legal[0])
    grid = grid.with_shape({"case": case or f"{batch} of [{m}, {k}] x [{k}, {n}]"})
    return wb.tune(grid, budget=budget, device=device, client=pool, store=store, on_trial=on_trial).frame


def under_the_roof(
    device: wb.Device,
    pool: wb.DevicePool,
    case: str,
    m: int,
    k: int,
    n: int,
    batch: int = 1,
    budget: int = 4,
    store: wb.FilePath | None = None,
) -> pd.DataFrame:
    """Searches all the parameters briefly, and adds the device's measured ceilings to the rows."""
    kernel = make_kernel(device, m=m, n=n, k=k, batch=batch)
    run = wb.tune(kernel, budget=budget, device=device, client=pool, store=store)
    return wb.with_ceilings(run.frame.assign(case=case))


def each_instruction_set(pool: wb.DevicePool, dtype: str, store: wb.FilePath | None = None) -> pd.DataFrame:
    """Times the C kernel with each instruction set that the CPU has, at that set's default tile, on all cores."""
    cpu = wb.find_device("native")
    kernel = make_kernel(cpu, m=128, n=3072, k=768, dtype=dtype)
    configs = [
        kernel.default | {"ISA": isa, **c_space.blocks_for(cpu, isa, dtype == "int8"), "THREADS": cpu.compute_units}
        for isa in instruction_sets(cpu, among=EVERY_ISA)
    ]
    legal = pd.DataFrame([config for config in configs if config in kernel.space])
    grid = kernel.replace(space=wb.Space.from_columns(legal.to_dict("list")))
    return wb.tune(grid, device=cpu, client=pool, store=store).frame
