"""The parameters of vector.h, OpenCL's matrix-vector kernel, and their default."""

from functools import lru_cache

import workbench as wb
from workbench.operators.matmul.product import SPLITS, Product, splits_on

_GROUPS = (16, 64, 256, 1024)
_SLICES = (1, 4, 16, 32, 64, 128, 256)
# Work-items that read along k, and those that read across it, whose rows should be whole sectors.
_ITEMS_TO_FILL_A_UNIT = {False: 2048, True: 1200}
LONG_K, _ITEMS_ON_A_LINE = 4096, 8


def matrix_is_y(product: Product) -> bool:
    """Whether the matrix-vector kernel's vectors are the rows of x."""
    return product.m == 1 or product.n > 1


def run_length(product: Product) -> int:
    """The elements of the matrix that the matrix-vector kernel loads at once."""
    return 1 if product.row_lengths["Y" if matrix_is_y(product) else "X"] % 4 else 4


def lines_in_a_run(product: Product) -> int:
    """The outputs that each work-item of the matrix-vector kernel adds to."""
    return 1 if _matrix_lies_along_k(product) else run_length(product)


def _matrix_lies_along_k(product: Product) -> bool:
    return product.trans_y if matrix_is_y(product) else not product.trans_x


@lru_cache(maxsize=16)
def space_for(device: wb.Device) -> wb.Space:
    groups = [size for size in _GROUPS if size <= device.max_group_size]
    return wb.Space(WG=groups, SLICES=_SLICES, SPLIT=splits_on(device)).where(lambda WG, SLICES: SLICES <= WG)


def default_for(device: wb.Device, product: Product) -> wb.Config:
    """On a GPU, gives each output as many work-items as fill the device, while each has a few values of k."""
    if device.kind != "gpu":  # a core gains nothing by sharing a line, and small work-groups leave none of them idle
        return {"WG": _GROUPS[0], "SLICES": 1, "SPLIT": 1}
    across = not _matrix_lies_along_k(product)
    largest = 1024 if across and product.k >= 1024 else 256
    group = max(size for size in _GROUPS if size <= min(largest, device.max_group_size))
    teams = product.batch * product.m * product.n / lines_in_a_run(product)
    # Work-items that read along k need neighbours on the same line, for their loads to coalesce.
    filling = _ITEMS_TO_FILL_A_UNIT[across] * device.compute_units / teams
    wanted = min(max(filling, 1 if across else 32), product.k / 4, group)
    slices = max(slices for slices in _SLICES if slices <= max(1, wanted))
    if group > 256 and slices <= 64:  # outputs are plentiful, and smaller work-groups divide them more evenly
        return {"WG": 256, "SLICES": slices, "SPLIT": 1}
    if group > 256 and product.k >= LONG_K and len(splits_on(device)) > 1:
        # Each work-group reads whole cache lines of a row, and enough of them share K to put one on each compute unit.
        most = min(device.compute_units * _ITEMS_ON_A_LINE / teams, product.k / 1024)
        split = max(split for split in SPLITS if split <= max(1, most))
        return {"WG": group, "SLICES": group // _ITEMS_ON_A_LINE, "SPLIT": split}
    return {"WG": group, "SLICES": slices, "SPLIT": 1}
