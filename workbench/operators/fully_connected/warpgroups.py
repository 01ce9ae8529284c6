"""The tiles of warpgroup_prefill.cl: what each needs of a compute unit, and which are legal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import workbench as wb
from workbench.operators import hopper
from workbench.operators.fully_connected.layer import Layer
from workbench.operators.fully_connected.layouts import padded

_ROWS = range(16, 257, 16)
_STEPS = (128, 256)
_WARPS = ((4, 1), (4, 2), (8, 1), (8, 2), (12, 1), (16, 1))  # side by side, and their layers
_SPLITS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16)
_WARP, _WARPGROUP, _WARP_CHANNELS = 32, 128, 16
# For the stages. The kernel keeps the rest for its mbarriers and a tensor map.
_LOCAL_BYTES = hopper.local_bytes() - 1024
# Registers of a work-item: a copier's, those besides the sums, and more that help the compiler.
_COPIER_REGISTERS, _OTHER_REGISTERS, SPARE_REGISTERS = 32, 64, 16
_FEWEST_STAGES, _MOST_STAGES = 3, 8
_TURN_ROWS = 80  # with fewer, a turn's barrier costs as much as it gains
# The copy engine saves instructions, and repays its start with this many rows, and this much k in a work-group.
_ENGINE_ROWS, _ENGINE_K = 96, 1536


@dataclass(frozen=True)
class Tile:
    """What a work-group makes at a time: `rows` by 16 channels for each of `warps`, in steps of `step` k."""

    layer: Layer
    fused: bool
    rows: int
    step: int
    warps: int
    layers: int
    split: int

    @classmethod
    def of(cls, layer: Layer, config: wb.Config) -> "Tile":
        rows, step, warps, items, split = (int(config[name]) for name in ("TILE_M", "TILE_K", "BLOCKS", "WG", "SPLIT"))
        return cls(layer, config["PATH"] == "fused", rows, step, warps, items // _WARP // warps, split)

    @property
    def config(self) -> wb.Config:
        sizes = {"TILE_M": self.rows, "TILE_N": _WARP_CHANNELS, "TILE_K": self.step, "BLOCKS": self.warps}
        path = "fused" if self.fused else "prefill"
        return {"PATH": path, "MATH": "wgmma", **sizes, "WG": self.multipliers, "SPLIT": self.split}

    @property
    def channels(self) -> int:
        return self.warps * _WARP_CHANNELS

    @property
    def count(self) -> int:
        """How many tiles cover the output."""
        return -(-self.layer.m // self.rows) * -(-self.layer.n // self.channels)

    @property
    def used_rows(self) -> int:
        """wgmma also takes 8 or 24 rows."""
        return self.rows - 8 if self.layer.m <= self.rows - 8 <= 24 else self.rows

    @property
    def spans(self) -> int:
        """How often scales change in a step."""
        return self.step // math.gcd(self.layer.group, self.layer.dynamic_group, 128)

    @property
    def multipliers(self) -> int:
        return _WARP * self.warps * self.layers

    @property
    def items(self) -> int:
        """Adds a warpgroup of copiers and, if fused, two of quantizers where the registers allow, or else one."""
        items = self.multipliers + _WARPGROUP
        if not self.fused:
            return items
        return items + _WARPGROUP * (2 if self.registers <= _share(hopper.REGISTERS, items + 2 * _WARPGROUP) else 1)

    @property
    def registers(self) -> int:
        """What a multiplier needs. int8 has both sums and totals."""
        return (self.rows if self.layer.dynamic_group else self.rows // 2) + _OTHER_REGISTERS

    @property
    def lends_registers(self) -> bool:
        """Whether the copiers hand registers to the multipliers."""
        tight = self.registers + SPARE_REGISTERS > _share(hopper.REGISTERS, self.items)
        return tight and not self.fused and self.multipliers > _WARPGROUP

    @property
    def stage_bytes(self) -> int:
        """As in stages.h."""
        row_bytes = 2 * self.step
        if self.layer.dynamic_group:
            row_bytes = (3 if self.fused else 1) * self.step + 4 * self.spans
        return padded(self.rows * row_bytes + self.channels * (self.step // 2 + 5 * self.spans), 1024)

    @property
    def stages(self) -> int:
        return min(_MOST_STAGES, _LOCAL_BYTES // self.stage_bytes) // self.layers * self.layers

    @property
    def spare_registers(self) -> int:
        """What a multiplier has beyond its needs."""
        registers = _share(hopper.REGISTERS, self.items)
        if self.lends_registers:
            registers = _share(registers * self.items - _COPIER_REGISTERS * _WARPGROUP, self.multipliers)
        return min(registers, hopper.MOST_ITEM_REGISTERS) - self.registers

    @property
    def fits(self) -> bool:
        return self.spare_registers >= 0 and self.stages >= _FEWEST_STAGES

    def groups(self, device: wb.Device) -> int:
        """Counts the work-groups. With one layer they stay for more jobs, if all split tiles can then start at once."""
        split_tiles = self.split_tiles(device)
        jobs = self.count + split_tiles * (self.split - 1)
        stays = self.layers == 1 and (self.split == 1 or split_tiles * self.split <= device.compute_units)
        return min(jobs, device.compute_units) if stays else jobs

    def split_tiles(self, device: wb.Device) -> int:
        """Counts the tiles whose K is split: those that would only part fill a last wave."""
        return self.count % device.compute_units if self.split > 1 else 0

    def partial_bytes(self, device: wb.Device) -> int:
        """As in warpgroup_splits.h."""
        warp_bytes = hopper.RENDEZVOUS_BYTES + 4 * (self.split - 1) * self.used_rows * _WARP_CHANNELS
        return self.split_tiles(device) * self.warps * warp_bytes

    def uses_copy_engine(self, device: wb.Device) -> bool:
        own_k = self.layer.k * self.count / self.groups(device)
        large = self.rows >= _ENGINE_ROWS and own_k >= _ENGINE_K and self.layer.k >= self.step
        # It gains nothing for int8 in groups of 32, which is bound by its scaling.
        return large and not self.fused and (not self.layer.dynamic_group or self.layer.span > 32)

    @property
    def takes_turns(self) -> bool:
        """Whether two warpgroups multiply in turn. That pays in f16, unless their products are short."""
        return (self.warps, self.layers) == (8, 1) and self.rows >= _TURN_ROWS and not self.layer.dynamic_group

    @property
    def slice_k(self) -> int:
        """Unpacking a whole span of 128 at once hides more latency, where there are registers for it."""
        roomy = self.step == 256 and self.multipliers <= 2 * _WARPGROUP and not self.layer.dynamic_group
        return min(self.step // self.spans, 128 if roomy else 64)


DEFINES: dict[str, Callable[[Tile, wb.Device], int]] = {
    "GROUP_ITEMS": lambda tile, _: tile.items,
    "STAGES": lambda tile, _: tile.stages,
    "SLICE_K": lambda tile, _: tile.slice_k,
    "ODD_N": lambda tile, _: tile.layer.n % 2,
    "USED_ROWS": lambda tile, _: tile.used_rows,
    "TAKES_TURNS": lambda tile, _: tile.takes_turns,
    "COMPUTE_UNITS": lambda _, device: device.compute_units,
    "LENDS_REGISTERS": lambda tile, _: tile.lends_registers,
    "COPY_ENGINE": Tile.uses_copy_engine,
}


def legal_tiles(layer: Layer) -> list[Tile]:
    """Lists those whose sums fit in registers, and three of whose stages in local memory."""
    fusions = (False, True) if layer.dynamic_group and layer.half else (False,)
    return [
        Tile(layer, fused, rows, step, *warps, split)
        for fused, rows, step, warps in product(fusions, _ROWS, _STEPS, _WARPS)
        if Tile(layer, fused, rows, step, *warps, 1).fits
        for split in _SPLITS
    ]


def _share(registers: int, items: int) -> int:
    return registers // items // 8 * 8
