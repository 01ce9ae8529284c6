"""Describes a batch of matrix products, after NumPy's rules for vectors and batch axes have been applied."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import workbench as wb
from workbench.operators.building import require_sizes

TYPES = ("float32", "float16", "bfloat16", "int8")
# One more product of -128 by -128 would pass int32.
MAX_INT8_K = (2**31 - 1) // 128**2
# The OpenCL kernels index within one matrix in 32 bits.
MAX_MATRIX_ELEMENTS = 2**31 - 1
# Beyond this, one running f32 sum of like terms drifts by more than a few parts in 10,000.
LONGEST_PLAIN_SUM = 1 << 15
# The values of SPLIT: how many work-groups may share the K of one tile.
SPLITS = (*range(1, 15), 16, 18, 22, 26, 32, 44, 64)
CACHE_LINE = 128


def splits_on(device: wb.Device) -> tuple[int, ...]:
    """Lists the values of SPLIT. Only NVIDIA's GPUs have a fence between work-groups."""
    return SPLITS if device.kind == "gpu" and device.compute_capability[0] else (1,)


def packed_pitch(row_bytes: int) -> int:
    """The bytes from row to row of a packed operand, as in packing.h."""
    return row_bytes + -row_bytes % (CACHE_LINE if row_bytes > CACHE_LINE else 16)


@dataclass(frozen=True, kw_only=True)
class Product:
    """`batch` products of [m, k] by [k, n]. `x_batch` and `y_batch` are the operands' own batch axes."""

    m: int
    n: int
    k: int
    dtype: np.dtype
    trans_x: bool = False
    trans_y: bool = False
    x_batch: tuple[int, ...] = ()
    y_batch: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        require_sizes(m=self.m, n=self.n, k=self.k, the_number_of_products=self.batch)
        if self.is_int8 and self.k > MAX_INT8_K:
            raise wb.WorkbenchError(
                f"K is {self.k:,}: an int32 sum of int8 products can overflow above {MAX_INT8_K:,}. "
                "Split K and add the results."
            )
        require_sizes(
            MAX_MATRIX_ELEMENTS,
            the_size_of_a_matrix_of_x=self.m * self.k,
            the_size_of_a_matrix_of_y=self.k * self.n,
        )

    @cached_property
    def batch(self) -> int:
        return math.prod(np.broadcast_shapes(self.x_batch, self.y_batch))

    @property
    def is_int8(self) -> bool:
        return self.dtype == np.int8

    @property
    def has_vector(self) -> bool:
        return self.m == 1 or self.n == 1

    @cached_property
    def row_lengths(self) -> dict[str, int]:
        """The elements in a stored row of X, Y and OUT."""
        return {"X": self.m if self.trans_x else self.k, "Y": self.k if self.trans_y else self.n, "OUT": self.n}

    def lies_across_k(self, operand: str) -> bool:
        """Whether the stored rows of the operand "x" or "y" each hold one value of k."""
        return self.trans_x if operand == "x" else not self.trans_y

    def is_turned_by_packing(self, operand: str) -> bool:
        """Whether packing transposes the operand "x" or "y". It leaves int8 along k, and f32 across k."""
        return self.is_int8 if self.lies_across_k(operand) else self.dtype == np.float32

    def alignment(self, name: str) -> int:
        """The greatest power of two, up to 16, that divides the bytes in a stored row of "X", "Y" or "OUT"."""
        return math.gcd(self.row_bytes(name), 16)

    def row_bytes(self, name: str) -> int:
        return self.row_lengths[name] * (self.result_type if name == "OUT" else self.dtype).itemsize

    @property
    def has_long_sums(self) -> bool:
        return self.k > LONGEST_PLAIN_SUM and not self.is_int8

    @property
    def result_type(self) -> np.dtype:
        return result_type(self.dtype)

    @property
    def result_bytes(self) -> int:
        return self.batch * self.m * self.n * self.result_type.itemsize

    def tiles(self, rows: int, columns: int) -> int:
        """Counts the tiles of this size that cover all the outputs."""
        return self.batch * -(-self.m // rows) * -(-self.n // columns)

    def splits(self, tile: wb.Config, choices: Sequence[Any], units: int, waves: int) -> set[int]:
        """The first of `choices`, and those that best fill a quarter, a half or up to `waves` times the units."""
        tiles, steps = self.tiles(tile["TILE_M"], tile["TILE_N"]), -(-self.k // tile["TILE_K"])
        rooms = (units // 4, units // 2, *range(units, waves * units + 1, units))
        most = (min(room // tiles, steps // 2, units) for room in rooms)
        return {choices[0], *(choices[max(0, bisect.bisect(choices, split) - 1)] for split in most)}

    def split_bytes(self, rows: int, columns: int, split: int) -> int:
        """The scratch memory of split_k.h: a counter for each tile, and the sums of each split."""
        return self.tiles(rows, columns) * (16 + 4 * split * rows * columns) if split > 1 else 0

    def pairs(self) -> np.ndarray:
        """Returns each product's matrix numbers in x and in y, so that broadcasting copies no matrix."""
        pairs = np.empty((*np.broadcast_shapes(self.x_batch, self.y_batch), 2), np.int32)
        for side, axes in enumerate((self.x_batch, self.y_batch)):
            pairs[..., side] = np.arange(math.prod(axes)).reshape(axes)
        return pairs


def result_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype == np.int8 else dtype


def reference(
    x: np.ndarray, y: np.ndarray, *, trans_x: bool, trans_y: bool, alpha: float, scale: np.ndarray | None
) -> np.ndarray:
    """Multiplies stacks of matrices in float64, which holds every int8 sum exactly, and returns float32."""
    left, right = (each.swapaxes(-1, -2) if swap else each for each, swap in ((x, trans_x), (y, trans_y)))
    sums = left.astype(np.float64) @ right.astype(np.float64)
    if scale is None:
        return (sums * alpha).astype(np.float32)
    return sums.astype(np.float32) * scale * np.float32(alpha)
