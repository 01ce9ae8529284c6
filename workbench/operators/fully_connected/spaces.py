"""The parameters, and which of their configurations are legal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

import workbench as wb
from workbench.operators.building import instruction_sets, thread_counts
from workbench.operators.fully_connected.weights import Int4Weights

WARP = 32
TENSOR_MATHS = ("wgmma", "mma")
C_BLOCK_CHANNELS = 32


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A problem as the kernels see it: `k` is padded, and `group` is 0 for one group to a channel."""

    m: int
    k: int
    n: int
    half: bool
    group: int
    dynamic_group: int
    layouts: tuple[str, ...]

    @property
    def span(self) -> int:
        """The longest step over which no scale changes."""
        return math.gcd(self.k, self.group, self.dynamic_group, 128)


def layer_of(x: np.ndarray, weights: Int4Weights, dynamic_group: int, layouts: Sequence[str]) -> Layer:
    return Layer(
        m=len(x),
        k=weights.padded_k,
        n=weights.shape[0],
        half=x.itemsize == 2,
        group=weights.device_group,
        dynamic_group=dynamic_group,
        layouts=tuple(layouts),
    )


def is_nvidia(device: wb.Device) -> bool:
    return "cl_nv_compiler_options" in device.features


def maths(device: wb.Device, layer: Layer) -> list[str]:
    """Lists the values of MATH, usually fastest first. All give the same answer, to f32's rounding."""
    tensor = ["mma"] if device.compute_capability >= (8, 0) and (layer.half or layer.dynamic_group) else []
    if tensor and device.compute_capability == (9, 0):
        tensor.insert(0, "wgmma")
    return [*tensor, "int", "float"] if layer.dynamic_group else [*tensor, "float"]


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
            TILE_K=[step for step in (32, 64, 128) if layer.span % step == 0],
            BLOCKS=[1, 2, 4],
            AHEAD=[0, 1024, 2048, 4096],
            THREADS=thread_counts(device),
        )

    def tile_exists(PATH: str, MATH: str, TILE_M: int, TILE_N: int, TILE_K: int) -> bool:
        if MATH == "wgmma" and not (PATH == "prefill" and TILE_M >= 32 and TILE_N == 32 and TILE_K <= 128):
            return False
        if MATH not in TENSOR_MATHS:
            return (8 if device.kind == "gpu" else 16) >= TILE_M and TILE_N <= 16 and layer.span % TILE_K == 0
        return TILE_M >= 8 and TILE_N >= 32 and (4096 if PATH == "prefill" else 2048) >= TILE_M * TILE_N

    def group_fits(PATH: str, MATH: str, TILE_M: int, TILE_N: int, TILE_K: int, BLOCKS: int, WG: int) -> bool:
        count = layers(MATH, BLOCKS, WG)
        rows, channels = count * TILE_M, BLOCKS * TILE_N
        if MATH == "wgmma":
            return (BLOCKS, WG) == (4, 4 * WARP)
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
        MATH=maths(device, layer),
        TILE_M=[1, 2, 4, 8, 16, 32, 64, 128],
        TILE_N=[4, 8, 16, 32, 64],
        TILE_K=[step for step in (32, 64, 128, 256) if layer.k % step == 0],
        BLOCKS=[1, 2, 4, 8, 16, 32],
        WG=[size for size in (1, 16, 32, 64, 128, 256, 512) if size <= device.max_group_size],
        SPLIT=[1, 2, 4, 8],
    )
    return space.where(tile_exists).where(group_fits)
