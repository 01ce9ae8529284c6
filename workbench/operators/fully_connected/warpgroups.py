"""The tiles of warpgroup_prefill.cl, and an estimate of each one's time."""

import math
from itertools import product

import workbench as wb
from workbench.operators.fully_connected.layer import Layer
from workbench.operators.fully_connected.layouts import padded

_ROWS = (16, 32, 48, 64, 96, 128, 160, 192, 256)
_STEPS = (128, 256)
_WARPS = (4, 8, 12, 16)
_SPLITS = (1, 2, 3, 4, 5, 6, 8, 12)
_WARP_CHANNELS = 16
# What a compute unit holds. The driver keeps 1 KiB of local memory for each work-group, and the kernel some more.
_REGISTERS, _LOCAL_BYTES, _RESERVED_BYTES = 65536, 228 << 10, 3 << 10
_MOST_ITEM_REGISTERS = 255
# Of a work-item, besides its sums: the fewest with which it doesn't spill much, and what it takes where it may.
_FEWEST_OTHER_REGISTERS, _USUAL_OTHER_REGISTERS = {"f16": 56, "int8": 40}, 80
_FEWEST_STAGES, _MOST_STAGES = 3, 8

# Nanoseconds of one compute unit, fitted to sweeps on an H200. Only their ratios matter.
_STEP, _UNPACKED_K = 32, 0.69  # a warpgroup's work in each step, and for each k
_ROW_K = {"f16": 0.0083, "int8": 0.0041}  # its products, for each row and k
_ROW_SPAN = {"f16": 0.49, "int8": 1.2}  # its scaling, for each row and span
_COPIED_BYTE = 0.0061
_STEP_WAIT, _SPAN_WAIT = 130, 30  # what a warpgroup waits, during which others can work
_WAVE, _STORED_SUM = 340, 0.071
_JOIN, _JOINED_SUM = 2600, 0.045  # splitting K at all, and each sum of each part


def configs(layer: Layer) -> list[wb.Config]:
    """Lists the legal configurations: those whose sums fit in registers, and three of whose stages in local memory."""

    def fits(rows: int, step: int, warps: int) -> bool:
        registers = _sum_registers(layer, rows) + _FEWEST_OTHER_REGISTERS[_kind(layer)]
        in_registers = registers <= min(_MOST_ITEM_REGISTERS, _REGISTERS // (32 * warps))
        return in_registers and _least_bytes(layer, rows, step, warps) <= _LOCAL_BYTES

    return [
        {"PATH": "prefill", "MATH": "wgmma", "TILE_M": rows, "TILE_N": _WARP_CHANNELS, "TILE_K": step}
        | {"BLOCKS": warps, "WG": 32 * warps, "SPLIT": split}
        for rows, step, warps in product(_ROWS, _STEPS, _WARPS)
        if fits(rows, step, warps)
        for split in _SPLITS
    ]


def resident_groups(layer: Layer, rows: int, step: int, warps: int) -> int:
    """Counts the work-groups that a compute unit runs at once."""
    by_registers = _REGISTERS // (32 * warps * (_sum_registers(layer, rows) + _USUAL_OTHER_REGISTERS))
    return max(1, min(by_registers, _LOCAL_BYTES // _least_bytes(layer, rows, step, warps), max(_WARPS) // warps))


def stages(layer: Layer, rows: int, step: int, warps: int) -> int:
    """Counts the stages that fit in a work-group's share of local memory."""
    room = _LOCAL_BYTES // resident_groups(layer, rows, step, warps) - _RESERVED_BYTES
    return min(_MOST_STAGES, room // _stage_bytes(layer, rows, step, warps))


def time(device: wb.Device, layer: Layer, config: wb.Config) -> float:
    """Estimates the time. A step takes as long as all the resident warpgroups' work, or as one's work and waits."""
    rows, step, warps, split = (int(config[name]) for name in ("TILE_M", "TILE_K", "BLOCKS", "SPLIT"))
    channels, spans, kind = warps * _WARP_CHANNELS, _spans(layer, step), _kind(layer)
    groups = math.ceil(-(-layer.m // rows) * -(-layer.n // channels) * split / device.compute_units)
    waves = math.ceil(groups / resident_groups(layer, rows, step, warps))

    work = _STEP + step * _UNPACKED_K + rows * (step * _ROW_K[kind] + spans * _ROW_SPAN[kind])
    busy = groups * (warps / 4 * work + _COPIED_BYTE * _stage_bytes(layer, rows, step, warps))
    alone = waves * (work + _STEP_WAIT + spans * _SPAN_WAIT)
    sums = min(layer.m, rows) * channels
    joining = _JOIN + _JOINED_SUM * split * sums if split > 1 else 0
    ending = waves * (_WAVE + joining) + groups * _STORED_SUM * sums
    return math.ceil(layer.k / step / split) * math.hypot(busy, alone) + ending


def _kind(layer: Layer) -> str:
    return "int8" if layer.dynamic_group else "f16"


def _sum_registers(layer: Layer, rows: int) -> int:
    """int8 has both sums and totals."""
    return rows if layer.dynamic_group else rows // 2


def _spans(layer: Layer, step: int) -> int:
    return step // math.gcd(layer.group, layer.dynamic_group, 128)


def _stage_bytes(layer: Layer, rows: int, step: int, warps: int) -> int:
    """As in stages.h."""
    spans = _spans(layer, step)
    row_bytes = step + 4 * spans if layer.dynamic_group else 2 * step
    return padded(rows * row_bytes + warps * _WARP_CHANNELS * (step // 2 + 5 * spans), 1024)


def _least_bytes(layer: Layer, rows: int, step: int, warps: int) -> int:
    return _FEWEST_STAGES * _stage_bytes(layer, rows, step, warps) + _RESERVED_BYTES
