"""OpenVINO's hand-written dispatch, in terms of our parameters."""

import workbench as wb
from workbench.operators.fully_connected.layouts import OSV16, OSV32, OSV64
from workbench.operators.fully_connected.spaces import C_BLOCK_CHANNELS

# OpenVINO keeps activations as floats below this many rows.
FEWEST_QUANTIZED_ROWS = 241
_TWO_BLOCKS = 128


def upstream_layout(k: int, n: int, compute_units: int) -> str:
    """Returns the layout that OpenVINO's rule picks."""
    if n > 3 * k and n // 4 > 24 * compute_units:
        return OSV64
    return OSV16 if k >= 3 * n and n // 2 <= 16 * compute_units else OSV32


def upstream_config(best_by_layout: dict[str, wb.Config], m: int, k: int, n: int, device: wb.Device) -> wb.Config:
    """Returns the best configuration in that layout, with two 64-blocks to a work-group where the rule says so."""
    config = dict(best_by_layout[upstream_layout(k, n, device.compute_units)])
    if m == 1 and n > 6 * k and n // 8 > 24 * device.compute_units:
        blocks = _TWO_BLOCKS // int(config.get("TILE_N", C_BLOCK_CHANNELS))
        if "WG" in config:  # so that as many items as before share each tile
            config["WG"] = min(int(config["WG"]) * blocks // int(config["BLOCKS"]), 512, device.max_group_size)
        config["BLOCKS"] = blocks
    return config
