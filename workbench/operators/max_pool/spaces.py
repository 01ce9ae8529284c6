"""Max pooling's parameters on each kind of device, with a good default."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import product

import workbench as wb
from workbench.operators.building import EVERY_ISA, instruction_sets, thread_counts
from workbench.operators.max_pool.window import Window

_BAND_ROWS = (8, 16, 32, 128)
_TILE_ROWS = (1, 2, 4, 5, 8, 10, 16, 20)
_STAGED_ROWS = (*_TILE_ROWS, 40)
_STAGED_GROUPS = (64, 128, 160, 256)
# A tile's inputs, beyond which it spills from a GPU's registers and takes seconds to compile.
_MOST_TILE_INPUTS = 400
_SMALL_WINDOW, _LARGEST_TILED_WINDOW = 3, 13
_LARGEST_TILED_STRIDE = 4
_FUSED_MARGIN = 8
_TILES_TO_FILL_A_UNIT = 192
_WORD_BYTES = 16
_SECTOR_BYTES = 32
_ELEMENTS_PER_TEAM_ITEM = 8
_BAND_BYTES = 12 << 10
_NARROW_ROW_BYTES = 128


@dataclass(frozen=True)
class Pooling:
    """The shape, type and window of a pooling, without its data."""

    shape: tuple[int, ...]
    itemsize: int
    window: Window
    sppf: bool

    @cached_property
    def out_size(self) -> tuple[int, int]:
        return self.window.output_size(*self.shape[2:])

    @property
    def out_shape(self) -> tuple[int, ...]:
        return (self.shape[0], self.shape[1] * (4 if self.sppf else 1), *self.out_size)

    @property
    def planes(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def is_global(self) -> bool:
        """Whether the one window is the whole plane."""
        return self.window.size == self.shape[2:] and self.out_size == (1, 1) and not any(self.window.padding[:2])

    def team(self, group: int) -> int:
        """Counts the work-items that share a plane in global pooling: a power of two, up to the work-group."""
        wanted = max(self.shape[2] * self.shape[3] // _ELEMENTS_PER_TEAM_ITEM, _SECTOR_BYTES // self.itemsize // 2)
        return min(1 << wanted.bit_length() - 1, group & -group)

    def strips(self, rows: int) -> int:
        """Counts the runs of this many output rows, over all planes."""
        return self.planes * -(-self.out_size[0] // rows)

    def staged_bytes(self, rows: int, group: int) -> int:
        """Sizes a work-group's local memory, which holds its strips' inputs with their margins, then their outputs."""
        out_height, out_width = self.out_size
        strips = group // out_width
        planes = 1 + -(-(strips - 1) // -(-out_height // rows))
        in_rows = strips * rows * self.window.stride[0] + planes * (self.window.size[0] - 1)
        return max(in_rows * self.shape[3], strips * rows * out_width) * self.itemsize + _WORD_BYTES


@lru_cache(maxsize=256)
def space_and_default(device: wb.Device, pooling: Pooling) -> tuple[wb.Space, wb.Config]:
    paths = ["separable", "direct", "general"]
    fused = [True, False] if pooling.sppf else [False]
    if device.language == "c":
        space = wb.Space(
            PATH=paths,
            FUSED=fused,
            ROWS=_BAND_ROWS,
            ISA=instruction_sets(device, among=EVERY_ISA),
            THREADS=thread_counts(device),
        ).where(lambda PATH, ROWS: _bands_fit(pooling, PATH, ROWS))
        default = _band_default(pooling) | {name: space.values[name][0] for name in ("ISA", "THREADS")}
        if default["ISA"] == "avx512" and not pooling.sppf and pooling.shape[3] * pooling.itemsize <= _NARROW_ROW_BYTES:
            default["PATH"] = "general"  # see max_pool/narrow.h
    else:
        groups = [size for size in (64, 128, 256) if size <= device.max_group_size] or [device.max_group_size]

        def sensible(PATH: str, FUSED: bool, SERIAL: bool, ROWS: int, VEC: int, WG: int) -> bool:
            if SERIAL:
                return (VEC, WG) == (1, 1) and _bands_fit(pooling, PATH, ROWS)
            if PATH == "planes":
                return (ROWS, VEC) == (1, 1) and WG in groups and pooling.is_global
            if PATH == "staged":
                return VEC == 1 and _staged_fits(device, pooling, ROWS, WG)
            return WG in groups and _tile_fits(pooling, PATH, FUSED, ROWS, VEC)

        space = wb.Space(
            PATH=[*paths, "staged", "planes"] if device.kind == "gpu" and not pooling.sppf else paths,
            FUSED=fused,
            SERIAL=[True, False] if device.kind == "cpu" else [False],
            ROWS={*_STAGED_ROWS, *_BAND_ROWS},
            VEC=[1, 2, 4, 8],
            WG={1, *groups, *(_STAGED_GROUPS if device.kind == "gpu" else ())},
        ).where(sensible)
        if device.kind == "cpu":
            default = _band_default(pooling) | {"SERIAL": True, "VEC": 1, "WG": 1}
        elif pooling.is_global and device.kind == "gpu":
            default = {"PATH": "planes", "FUSED": False, "SERIAL": False, "ROWS": 1, "VEC": 1, "WG": groups[-1]}
        else:
            # A small window is so little work that starting work-groups counts.
            group = groups[len(groups) // 2 if max(pooling.window.size) <= _SMALL_WINDOW else 0]
            default = _tile_default(device, pooling) | {"SERIAL": False, "WG": group}
            if default["VEC"] == 1 and pooling.window.stride[1] == 1:  # with a stride, there is little to write
                default |= _staged_default(device, pooling)
    return space.where(lambda PATH, FUSED: PATH == "separable" or not FUSED), default


def _bands_fit(pooling: Pooling, path: str, rows: int) -> bool:
    """Whether a CPU can use this path and band height. Only the smallest height that covers a plane is kept."""
    enough = next((size for size in _BAND_ROWS if size >= pooling.out_size[0]), _BAND_ROWS[-1])
    return rows in _BAND_ROWS and rows <= enough and (path == "general" or pooling.window.is_5x5)


def _band_default(pooling: Pooling) -> wb.Config:
    path = "separable" if pooling.window.is_5x5 else "general"
    cached = _BAND_BYTES * (4 if pooling.sppf else 1) // (pooling.shape[3] * pooling.itemsize)
    rows = max(size for size in _BAND_ROWS if size <= max(cached, _BAND_ROWS[0]) and _bands_fit(pooling, path, size))
    return {"PATH": path, "FUSED": pooling.sppf, "ROWS": rows}


def _tile_fits(pooling: Pooling, path: str, fused: bool, rows: int, vector: int) -> bool:
    if path == "general":
        return (rows, vector) == (1, 1)
    window, width, (out_height, out_width) = pooling.window, pooling.shape[3], pooling.out_size
    small = max(window.size) <= _LARGEST_TILED_WINDOW and max(window.stride) <= _LARGEST_TILED_STRIDE
    # A tile repeats the image's edge in place of padding, so each window must reach the image.
    reaches = all(pad < size for pad, size in zip(window.padding, window.size * 2, strict=True))
    aligned = vector == 1 or (width % vector == out_width % vector == 0 and out_width * window.stride[1] <= width)
    in_rows, in_columns = (
        (outputs - 1) * stride + size + fused * _FUSED_MARGIN
        for outputs, stride, size in zip((rows, vector), window.stride, window.size, strict=True)
    )
    in_registers = in_rows * in_columns <= _MOST_TILE_INPUTS and vector * pooling.itemsize <= 16
    listed = rows in (_STAGED_ROWS if path == "staged" else _TILE_ROWS)
    return small and reaches and aligned and in_registers and listed and rows <= out_height


def _rows_loaded(pooling: Pooling, rows: int) -> int:
    return -(-pooling.out_size[0] // rows) * ((rows - 1) * pooling.window.stride[0] + pooling.window.size[0])


def _tile_default(device: wb.Device, pooling: Pooling) -> wb.Config:
    """Chooses the widest tile, and the height that loads the fewest rows again while tiles still fill the device."""

    def suits(rows: int, vector: int) -> bool:
        fills = pooling.strips(rows) * (pooling.out_size[1] // vector) >= _TILES_TO_FILL_A_UNIT * device.compute_units
        fits = _tile_fits(pooling, "separable", pooling.sppf, rows, vector)
        # Only narrow tiles need many rows to keep enough loads in flight.
        return fits and rows <= {1: 8, 8: 5}.get(vector, 4) and (fills or rows == 1 or pooling.sppf)

    for vector in (4, 2, 1) if pooling.sppf else (8, 4, 2, 1):
        if heights := [rows for rows in _TILE_ROWS if suits(rows, vector)]:
            tall = [rows for rows in heights if rows >= 4 and vector == 1]
            rows = min(tall or heights, key=partial(_rows_loaded, pooling))
            return {"PATH": "separable", "FUSED": pooling.sppf, "ROWS": rows, "VEC": vector}
    return {"PATH": "general", "FUSED": False, "ROWS": 1, "VEC": 1}


def _staged_fits(device: wb.Device, pooling: Pooling, rows: int, group: int) -> bool:
    if pooling.sppf or group not in _STAGED_GROUPS or not pooling.out_size[1] <= group <= device.max_group_size:
        return False
    return _tile_fits(pooling, "staged", False, rows, 1) and pooling.staged_bytes(rows, group) < device.local_bytes


def _staged_default(device: wb.Device, pooling: Pooling) -> wb.Config:
    """Chooses the staged tile with the fewest idle work-items and repeated rows. It is empty if none fits."""
    out_width = pooling.out_size[1]

    def cost(choice: tuple[int, int]) -> tuple[float, int]:
        rows, group = choice
        return _rows_loaded(pooling, rows) * group / (group // out_width), group

    choices = [each for each in product(_TILE_ROWS, _STAGED_GROUPS) if _staged_fits(device, pooling, *each)]
    return {"PATH": "staged"} | dict(zip(("ROWS", "WG"), min(choices, key=cost), strict=True)) if choices else {}
