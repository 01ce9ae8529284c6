"""Estimates the time of warpgroup_prefill.cl with a tile, to choose the default."""

import math

import workbench as wb
from workbench.operators.fully_connected.layouts import padded
from workbench.operators.fully_connected.warpgroups import SPARE_REGISTERS, Tile

# Nanoseconds of one compute unit, fitted to sweeps on an H200. Only their ratios matter.
_STEP, _SPAN = 51, 4  # a warpgroup's work in each step, and for each span
_SPAN_WAIT = 21  # its wait, during which others can work
_UNPACKED_K = {"f16": 0.775, "int8": 0.19}
_ROW_K = {"f16": 0.0085, "int8": 0.0057}  # its products, for each row and k
_ROW_SPAN = {"f16": 0.33, "int8": 0.92}  # its scaling, for each row and span
_SPILLING = 1.13  # a factor on all that, for int8 in small groups with few registers to spare
_COPIED_BYTE, _FUSED_ACTIVATION = 0.003, 0.048  # the copiers' and the quantizers' work
_CACHED_BYTE, _MEMORY_BYTE = 0.0065, 0.0003  # moving a byte to one compute unit, and from memory to any
_FIRST_BYTE = 0.008  # waiting for the first stage
_JOB, _STORED_SUM, _LAYERED_SUM = 950, 0.018, 0.116
_JOIN, _JOINED_SUM = 1560, 0.13  # splitting K at all, and each sum that goes to another work-group
_QUANTIZE, _QUANTIZED_ACTIVATION = 2870, 0.00095  # the first launch


def estimated_time(device: wb.Device, tile: Tile) -> float:
    """Adds up the start, the waves of whole tiles, and the wave of split ones."""
    layer, units, split_tiles = tile.layer, device.compute_units, tile.split_tiles(device)
    time = _FIRST_BYTE * tile.stage_bytes
    if layer.dynamic_group and not tile.fused:
        time += _QUANTIZE + _QUANTIZED_ACTIVATION * layer.m * layer.k
    for tiles, split in ((tile.count - split_tiles, 1), (split_tiles, tile.split)):
        time += math.ceil(tiles * split / units) * _job_time(tile, split, min(tiles * split, units))
    return time


def _job_time(tile: Tile, split: int, jobs_at_once: int) -> float:
    """The steps take a little longer than the slowest of three: all warps' work, one warpgroup's, and the copies."""
    layer, work = tile.layer, _step_work(tile)
    steps, rows = math.ceil(layer.k / tile.step / split), min(tile.rows, padded(layer.m, 8))
    fused = tile.fused * rows * tile.step
    busy = steps * (tile.warps / 4 * work + _COPIED_BYTE * tile.stage_bytes + _FUSED_ACTIVATION * fused)
    alone = math.ceil(steps / tile.layers) * (work + _SPAN_WAIT * tile.spans)
    # Tiles of the same channels share their weights in the cache.
    readers = jobs_at_once / math.ceil(layer.m / tile.rows)
    copies = steps * max(_CACHED_BYTE * tile.stage_bytes, _MEMORY_BYTE * readers * tile.channels * tile.step / 2)
    each_sum = _STORED_SUM + (tile.layers - 1) * _LAYERED_SUM + (1 - 1 / split) * _JOINED_SUM
    return math.cbrt(busy**3 + alone**3 + copies**3) + _JOB + (split > 1) * _JOIN + rows * tile.channels * each_sum


def _step_work(tile: Tile) -> float:
    kind, rows = "int8" if tile.layer.dynamic_group else "f16", tile.used_rows
    work = _STEP + tile.step * (_UNPACKED_K[kind] + rows * _ROW_K[kind]) + tile.spans * (_SPAN + rows * _ROW_SPAN[kind])
    spills = kind == "int8" and not tile.fused and tile.layer.span < 128 and tile.spare_registers < SPARE_REGISTERS
    return work * _SPILLING if spills else work
