"""The parameters, and which of their configurations are legal."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import workbench as wb
from workbench.operators import hopper
from workbench.operators.building import instruction_sets, thread_counts
from workbench.operators.fully_connected import warpgroups
from workbench.operators.fully_connected.layer import Layer

WARP = 32
TENSOR_MATHS = ("wgmma", "mma")
C_BLOCK_CHANNELS = 32


def is_nvidia(device: wb.Device) -> bool:
    return "cl_nv_compiler_options" in device.features


def maths(device: wb.Device, layer: Layer) -> list[str]:
    """Lists the values of MATH, usually fastest first. All give the same answer, to f32's rounding."""
    tensor = ["mma"] if device.compute_capability >= (8, 0) and (layer.half or layer.dynamic_group) else []
    if tensor and device.compute_capability == hopper.CAPABILITY and not (layer.dynamic_group and layer.span < 32):
        tensor.insert(0, "wgmma")
    integers = layer.dynamic_group and (device.kind == "gpu" or layer.span >= 32)  # short_products.h takes 32 k
    return [*tensor, "int", "float"] if integers else [*tensor, "float"]


def layers(MATH: str, BLOCKS: int, WG: int) -> int:
    return WG // (WARP if MATH in TENSOR_MATHS else 1) // BLOCKS


def group_rows(PATH: str, MATH: str, TILE_M: int, BLOCKS: int, WG: int) -> int:
    return TILE_M * (layers(MATH, BLOCKS, WG) if PATH == "prefill" else 1)


def legal_space(device: wb.Device, layer: Layer) -> wb.Space:
    return _legal_space(device, replace(layer, m=0, n=0))


@lru_cache(maxsize=256)
def _legal_space(device: wb.Device, layer: Layer) -> wb.Space:
    if device.language == "c":
        return wb.Space(
            LAYOUT=layer.layouts,
            ISA=instruction_sets(device),
            TILE_M=[1, 2, 3, 4, 5, 6, 8, 12],
            TILE_K=[step for step in (16, 32, 64, 128) if min(32, layer.span) <= step <= layer.span],
            BLOCKS=[1, 2, 4],
            AHEAD=[0, 1024, 2048, 4096],
            THREADS=thread_counts(device),
        )

    def tile_exists(PATH: str, MATH: str, TILE_M: int, TILE_N: int, TILE_K: int) -> bool:
        if MATH not in TENSOR_MATHS:
            return (8 if device.kind == "gpu" else 16) >= TILE_M and TILE_N <= 16 and layer.span % TILE_K == 0
        fits = TILE_M >= 8 and TILE_N >= 32 and (4096 if PATH == "prefill" else 2048) >= TILE_M * TILE_N
        return fits and TILE_K >= 32

    def group_fits(PATH: str, MATH: str, TILE_M: int, TILE_N: int, TILE_K: int, BLOCKS: int, WG: int) -> bool:
        count = layers(MATH, BLOCKS, WG)
        rows, channels = count * TILE_M, BLOCKS * TILE_N
        if PATH == "decode":
            local_bytes = 4 * rows * channels
        elif MATH in TENSOR_MATHS:  # two stages
            local_bytes = 2 * rows * (TILE_K * (1 if layer.dynamic_group else 2) + TILE_K // 8)
        else:
            local_bytes = (rows + channels) * TILE_K * (1 if MATH == "int" else 4)
        return count > 0 and local_bytes < device.local_bytes  # drivers keep a few bytes

    space = wb.Space(
        LAYOUT=layer.layouts,
        PATH=["decode", "prefill"],
        MATH=[each for each in maths(device, layer) if each != "wgmma"],
        TILE_M=[1, 2, 4, 8, 16, 32, 64, 128],
        TILE_N=[4, 8, 16, 32, 64],
        TILE_K=[step for step in (16, 32, 64, 128, 256) if layer.k % step == 0 and step >= min(32, layer.span)],
        BLOCKS=[1, 2, 4, 8, 16, 32],
        WG=[size for size in (1, 16, 32, 64, 128, 256, 512) if size <= device.max_group_size],
        SPLIT=[1, 2, 4, 8],
    )
    space = space.where(tile_exists).where(group_fits)
    if "wgmma" not in maths(device, layer):
        return space
    configs = [tile.config for tile in warpgroups.legal_tiles(layer)]
    more = [{"LAYOUT": layout} | config for layout in layer.layouts for config in configs]
    return space_of([*space, *more])


def space_of(configs: Sequence[wb.Config]) -> wb.Space:
    return wb.Space.from_columns({name: [config[name] for config in configs] for name in configs[0]})
