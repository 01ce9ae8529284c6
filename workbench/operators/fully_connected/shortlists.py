"""Lists the configurations that are worth timing at a shape, most promising first. The first is the default."""

import heapq
import math
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import groupby

import workbench as wb
from workbench.operators import hopper
from workbench.operators.building import instruction_sets
from workbench.operators.fully_connected import warpgroups
from workbench.operators.fully_connected.estimates import estimated_time
from workbench.operators.fully_connected.layer import Layer
from workbench.operators.fully_connected.layouts import LAYOUTS, WORDS
from workbench.operators.fully_connected.spaces import C_BLOCK_CHANNELS, TENSOR_MATHS, WARP, legal_space, maths

# TILE_M for each instruction set, best first: the most rows that leave registers free for unpacking weights.
_C_TILE_ROWS = {"avx512": (8, 6, 12), "avx2": (3, 4, 5), "neon": (4, 5, 3), "plain": (4, 2, 3)}
# A compute unit has 96 registers for each of 640 work-items, and 64 for each of 1,024.
_MOST_ROOMY_ITEMS, _MOST_RESIDENT_ITEMS = 640, 1024
_MOST_DECODE_ROWS = {"mma": 32, "int": 16, "float": 16}


@lru_cache(maxsize=256)
def shortlist(device: wb.Device, layer: Layer, **wanted: str) -> tuple[wb.Config, ...]:
    """Lists them for the layer's last layout. `wanted` asks for a PATH, a MATH and wgmma's sizes, where legal."""
    proposed = _c_configs(device, layer) if device.language == "c" else _opencl_configs(device, layer, wanted)
    configs = [{"LAYOUT": layer.layouts[-1]} | config for config in proposed]
    distinct = {tuple(config.values()): config for config in configs if config in legal_space(device, layer)}
    return tuple(distinct.values()) or shortlist(device, layer)


def _c_configs(device: wb.Device, layer: Layer) -> Iterator[wb.Config]:
    isa = instruction_sets(device)[0]
    rows, *other_rows = _C_TILE_ROWS[isa]
    # Few rows wait for memory, and read it fastest in one stream.
    blocks = 2 if layer.m > 4 or LAYOUTS[layer.layouts[-1]].width > C_BLOCK_CHANNELS else 1
    first: wb.Config = {"ISA": isa, "TILE_M": rows, "TILE_K": layer.span, "BLOCKS": blocks, "AHEAD": 4096}
    first["THREADS"] = device.compute_units
    changes: list[wb.Config] = [{"BLOCKS": 3 - blocks}, {"AHEAD": 0}, {"BLOCKS": 4}]
    if layer.m > 2:
        changes = [*({"TILE_M": each} for each in other_rows), {"BLOCKS": 4}]
    return (first | change for change in [{}, *changes])


def _opencl_configs(device: wb.Device, layer: Layer, wanted: dict[str, str]) -> Iterator[wb.Config]:
    path, kind = wanted.get("PATH"), wanted.get("MATH")
    kinds = [each for each in maths(device, layer) if kind in (None, each)]
    if path == "decode" or (not path and _decodes_faster_than_wgmma(layer)):
        kinds = [each for each in kinds if each != "wgmma"] or kinds
    # The second kind of arithmetic gets one try, in case this device differs from those that set the order.
    lists = [list(_configs_of(device, layer, wanted, each)) for each in kinds[:2]]
    yield from (config for configs in lists[:1] for config in configs)
    yield from (configs[0] for configs in lists[1:] if configs)
    if not path and not kind:  # fits any device
        yield from _cpu_decode(layer, "float")[: 1 if device.max_group_size < 256 else 0]


def _decodes_faster_than_wgmma(layer: Layer) -> bool:
    """Decode starts sooner, and wastes less on a few rows.

    But only wgmma quantizes without a first launch, and splits K cheaply, as a long, narrow layer needs.
    """
    fuses = layer.dynamic_group and layer.half
    return layer.m <= 8 and not fuses and layer.k < max(4 * layer.n, 2048)


def _configs_of(device: wb.Device, layer: Layer, wanted: dict[str, str], kind: str) -> list[wb.Config]:
    path, on_gpu = wanted.get("PATH"), device.kind == "gpu"
    if kind == "wgmma" and path != "decode":
        return _warpgroup_prefill(device, layer, wanted)
    if path == "prefill" or (not path and on_gpu and layer.m > _MOST_DECODE_ROWS[kind]):
        return (_tensor_prefill if kind == "mma" else _portable_prefill)(device, layer, kind)
    if kind in TENSOR_MATHS:
        return _tensor_decode(device, layer)
    return _portable_decode(device, layer, kind) if on_gpu else _cpu_decode(layer, kind)


def _config(path: str, kind: str, tile: tuple[int, int, int], blocks: int, group: int, split: int = 1) -> wb.Config:
    names = ("PATH", "MATH", "TILE_M", "TILE_N", "TILE_K", "BLOCKS", "WG", "SPLIT")
    return dict(zip(names, (path, kind, *tile, blocks, group, split), strict=True))


def _power_of_two(near: float, lowest: int, highest: int) -> int:
    return max(lowest, min(highest, 1 << max(0, round(math.log2(near)))))


def _rows_for(m: int, lowest: int, highest: int) -> int:
    return max(lowest, min(highest, 1 << (m - 1).bit_length()))


def _split(device: wb.Device, layer: Layer, rows: int, channels: int, groups_per_unit: int) -> int:
    """Chooses SPLIT: as many work-groups as the device runs at once, while each keeps at least 1,024 of k."""
    groups = -(-layer.m // rows) * -(-layer.n // channels)
    most = min(groups_per_unit * device.compute_units // groups, layer.k // 1024)
    return max(split for split in (1, 2, 4, 8) if split <= max(1, most))


def resident_decoders(device: wb.Device, layer: Layer, rows: int, groups: int, items: int) -> int:
    """Counts the work-groups of tensor_decode.cl that a compute unit should hold. 0 lets the compiler choose.

    With small groups of weights, its choice saves registers, and takes up to a third longer.
    """
    if device.compute_capability != hopper.CAPABILITY or layer.span == 128 or layer.dynamic_group or rows > 8:
        return 0
    return min(math.ceil(groups / device.compute_units), _MOST_RESIDENT_ITEMS // items)


def _tensor_decode(device: wb.Device, layer: Layer) -> list[wb.Config]:
    rows, step = _rows_for(layer.m, 8, 32), math.gcd(layer.k, 128)
    # `depth` warps split each tile's K, so that all tiles' warps about fill the device once.
    room = device.compute_units * (18 if rows == 8 else 9)
    tiles = -(-layer.n // 32)
    deepest = 16 if rows == 8 and tiles <= device.compute_units else 8  # a compute unit holds only one such group
    depth = _power_of_two(min(room / tiles, layer.k / step), 2, deepest)
    words = layer.layouts[-1] == WORDS
    blocks = 2 if rows == 8 and depth <= (4 if words else 2) else 1
    other_step = max(32, step // 2)
    # Where tiles are plentiful, a shorter step suits the fewer registers that each warp gets.
    items = WARP * blocks * depth
    resident = resident_decoders(device, layer, rows, -(-layer.n // (32 * blocks)), items)
    crowded = resident * items > _MOST_ROOMY_ITEMS if resident else words and rows == 8 and depth == 2
    if crowded:
        step, other_step = other_step, step

    def config(
        rows: int = rows, step: int = step, blocks: int = blocks, depth: int = depth, split: int = 1
    ) -> wb.Config:
        return _config("decode", "mma", (rows, 32, step), blocks, WARP * blocks * depth, split)

    third = config(step=other_step) if rows == 8 else config(rows=rows // 2)
    more = [config(depth=2 * depth, blocks=1), config(depth=depth // 2, split=1 if depth < 8 else 4)]
    return [config(), config(blocks=3 - blocks), third, *more]


def _tensor_prefill(device: wb.Device, layer: Layer, kind: str) -> list[wb.Config]:
    step = math.gcd(layer.k, 128)

    def config(rows: int, blocks: int) -> wb.Config:
        split = _split(device, layer, rows, 32 * blocks, 8 // blocks)
        return _config("prefill", kind, (rows, 32, step), blocks, WARP * blocks, split)

    return [config(64, 4), config(128 if layer.m > 64 else 32, 4), config(64, 8)]


def _warpgroup_prefill(device: wb.Device, layer: Layer, wanted: dict[str, str]) -> list[wb.Config]:
    tiles = warpgroups.legal_tiles(layer)
    tiles = [tile for tile in tiles if all(str(tile.config[name]) == value for name, value in wanted.items())]
    time = partial(estimated_time, device)
    # Each size of tile competes with its best split, so that those on the list differ in more than that.
    sizes = groupby(tiles, lambda tile: (tile.fused, tile.rows, tile.step, tile.warps, tile.layers))
    return [tile.config for tile in heapq.nsmallest(4, (min(splits, key=time) for _, splits in sizes), key=time)]


def _portable_decode(device: wb.Device, layer: Layer, kind: str) -> list[wb.Config]:
    rows, step = _rows_for(layer.m, 1, 8), layer.span if kind == "int" else min(32, layer.span)
    return [
        _config(
            "decode", kind, (rows, channels, step), blocks, group, _split(device, layer, rows, channels * blocks, 2)
        )
        for channels, blocks, group in [(4, 8, 256), (4, 8, 128), (4, 16, 256), (8, 8, 128), (4, 4, 64)]
    ]


def _portable_prefill(device: wb.Device, layer: Layer, kind: str) -> list[wb.Config]:
    step = layer.span if kind == "int" else min(32, layer.span)
    shapes = [(8, 4, 16, 128), (4, 4, 16, 256), (8, 8, 16, 128), (4, 4, 8, 64)]
    return [
        _config("prefill", kind, (rows, channels, step), blocks, group, _split(device, layer, 64, 64, 2))
        for rows, channels, blocks, group in shapes
    ]


def _cpu_decode(layer: Layer, kind: str) -> list[wb.Config]:
    fewer, more = _rows_for(layer.m, 1, 4), _rows_for(layer.m, 1, 8)
    tiles = [(fewer, 16), (more, 8), (more, 16)]
    if kind == "int":  # its rows go a few at a time, so more of them can share the unpacking
        tiles = [(_rows_for(layer.m, 1, 16), 16), *tiles[::-1]]
    return [_config("decode", kind, (*tile, layer.span), 1, 1) for tile in tiles]
