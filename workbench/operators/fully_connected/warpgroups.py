"""The tiles of warpgroup_prefill.cl, and an estimate of each one's time."""

import math
from itertools import product

import workbench as wb
from workbench.operators.fully_connected.layer import Layer

_ROWS = (16, 32, 48, 64, 96, 128, 160, 192, 256)
_STEPS = (128, 256)
_WARPS = (4, 8, 12, 16)
_SPLITS = (1, 2, 3, 4, 5, 6, 8, 12)
_WARP_CHANNELS = 16
# What a compute unit holds. The driver keeps 1 KiB of local memory for each work-group, and the kernel some more.
_REGISTERS, _LOCAL_BYTES, _RESERVED_BYTES = 65536, 228 << 10, 3 << 10
_OTHER_REGISTERS = 64  # of a work-item, besides its sums
_FEWEST_STAGES, _MOST_STAGES = 3, 8


def configs(layer: Layer) -> list[wb.Config]:
    """Lists the legal configurations."""
    return [
        {"PATH": "prefill", "MATH": "wgmma", "TILE_M": rows, "TILE_N": _WARP_CHANNELS, "TILE_K": step}
        | {"BLOCKS": warps, "WG": 32 * warps, "SPLIT": split}
        for rows, step, warps, split in product(_ROWS, _STEPS, _WARPS, _SPLITS)
        if resident_groups(layer, rows, step, warps)
    ]


def resident_groups(layer: Layer, rows: int, step: int, warps: int) -> int:
    """Counts the work-groups that a compute unit runs at once. int8 has both sums and totals in registers."""
    registers = (rows if layer.dynamic_group else rows // 2) + _OTHER_REGISTERS - 24 * (layer.dynamic_group > 0)
    least_bytes = _FEWEST_STAGES * _stage_bytes(layer, rows, step, warps) + _RESERVED_BYTES
    return min(_REGISTERS // (32 * warps * registers), _LOCAL_BYTES // least_bytes, 16 // warps) * (registers < 256)


def stages(layer: Layer, rows: int, step: int, warps: int) -> int:
    """Counts the stages that fit in a work-group's share of local memory."""
    room = _LOCAL_BYTES // resident_groups(layer, rows, step, warps) - _RESERVED_BYTES
    return min(_MOST_STAGES, room // _stage_bytes(layer, rows, step, warps))


def _stage_bytes(layer: Layer, rows: int, step: int, warps: int) -> int:
    """As in stages.h."""
    spans, channels = step // math.gcd(step, layer.group, layer.dynamic_group, 128), warps * _WARP_CHANNELS
    row_bytes = step + 4 * spans if layer.dynamic_group else 2 * step
    return -(-(rows * row_bytes + channels * (step // 2 + 5 * spans)) // 1024) * 1024


def time(device: wb.Device, layer: Layer, config: wb.Config) -> float:
    rows, channels = config["TILE_M"], config["BLOCKS"] * _WARP_CHANNELS
    groups = math.ceil(-(-layer.m // rows) * -(-layer.n // channels) * config["SPLIT"] / device.compute_units)
    return groups * (rows + 32) * (channels + 64) * (layer.k / config["SPLIT"] + 512)
