"""Estimates the time of warpgroup_prefill.cl with a tile, to choose the default."""

import math

import workbench as wb
from workbench.operators.fully_connected.layouts import padded
from workbench.operators.fully_connected.warpgroups import Tile

# Nanoseconds of one compute unit, fitted to sweeps on an H200. Only their ratios matter.
_STEP, _SPAN = 20, 11  # a warpgroup's work in each step, and for each span
_STEP_WAIT = 160  # its wait, during which others can work
_UNPACKED_K = {"f16": 0.76, "int8": 0.41}
_ROW_K = {"f16": 0.0128, "int8": 0.0066}  # its products, for each row and k
_ROW_SPAN = {"f16": 0.28, "int8": 0.96}  # its scaling, for each row and span
_COPIED_BYTE, _FUSED_ACTIVATION = 0.0015, 0.052  # the copiers' and the quantizers' work
_CACHED_BYTE, _MEMORY_BYTE = 0.0065, 0.00031  # moving a byte to one compute unit, and from memory to any
_WAVE, _STORED_SUM, _LAYERED_SUM = 330, 0.047, 0.11
_JOIN, _JOINED_SUM = 1750, 0.042  # splitting K at all, and each sum of each part
_QUANTIZE, _QUANTIZED_ACTIVATION = 5200, 0.0011  # the first launch


def estimated_time(device: wb.Device, tile: Tile) -> float:
    layer = tile.layer
    waves = math.ceil(tile.count * tile.split / device.compute_units)
    sums = min(padded(layer.m, 16), tile.rows) * tile.channels
    ending = _WAVE + sums * (_STORED_SUM + (tile.layers - 1) * _LAYERED_SUM)
    joining = _JOIN + _JOINED_SUM * tile.split * sums if tile.split > 1 else 0
    quantizing = _QUANTIZE + _QUANTIZED_ACTIVATION * layer.m * layer.k if layer.dynamic_group and not tile.fused else 0
    return quantizing + waves * (_steps_time(device, tile) + ending + joining)


def _steps_time(device: wb.Device, tile: Tile) -> float:
    """The steps take a little longer than the slowest of three: all warps' work, one warpgroup's, and the copies."""
    layer, kind = tile.layer, "int8" if tile.layer.dynamic_group else "f16"
    steps = math.ceil(layer.k / tile.step / tile.split)
    scaling = tile.spans * (_SPAN + tile.rows * _ROW_SPAN[kind])
    work = _STEP + tile.step * (_UNPACKED_K[kind] + tile.rows * _ROW_K[kind]) + scaling
    fused = tile.fused * min(tile.rows, padded(layer.m, 8)) * tile.step
    busy = steps * (tile.warps / 4 * work + _COPIED_BYTE * tile.stage_bytes + _FUSED_ACTIVATION * fused)
    alone = math.ceil(steps / tile.layers) * (work + _STEP_WAIT)
    # Tiles of the same channels share their weights in the cache.
    readers = min(tile.count * tile.split, device.compute_units) / math.ceil(layer.m / tile.rows)
    copies = steps * max(_CACHED_BYTE * tile.stage_bytes, _MEMORY_BYTE * readers * tile.channels * tile.step / 2)
    return math.cbrt(busy**3 + alone**3 + copies**3)
