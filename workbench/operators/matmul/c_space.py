"""The parameters of matmul.c, and their default."""

from functools import lru_cache

import workbench as wb
from workbench.operators.building import EVERY_ISA, instruction_sets, thread_counts
from workbench.operators.matmul.product import Product

_VECTOR_REGISTERS = {"avx512": 32, "avx2": 16, "sve": 32, "neon": 32}
# (MR, NV) with as many sums as leave registers for the operands.
_DEFAULT_TILES = {"avx512": (6, 4), "avx2": (6, 2), "sve": (8, 3), "neon": (8, 3), "plain": (4, 4)}
# Others to consider, for an output that the default tile covers badly.
_NARROW_TILES = {"avx512": [(12, 1), (8, 2), (8, 3), (4, 4)], "avx2": [(4, 3), (8, 1)], "neon": [(8, 2), (4, 4)]}
_LANES = {"avx512": 16, "avx2": 8, "neon": 4}
_SUMS_IN_FLIGHT = 8
_TILE_OVERHEAD = 64  # in multiply-adds of vectors
_FEW_ROWS = 128
# Without these, int8 is widened to 16 bits and takes twice the registers for its operands.
_VNNI = {"avx512": "avx512_vnni", "avx2": "avx_vnni"}
_LARGEST_Y_BLOCK_BYTES = 1 << 20


def space_for(device: wb.Device, product: Product) -> wb.Space:
    return _vector_space(device) if product.has_vector else _blocked_space(device, product.is_int8)


@lru_cache(maxsize=16)
def _vector_space(device: wb.Device) -> wb.Space:
    return wb.Space(ISA=instruction_sets(device, among=EVERY_ISA), THREADS=thread_counts(device))


@lru_cache(maxsize=16)
def _blocked_space(device: wb.Device, int8: bool) -> wb.Space:
    def fits_registers(ISA: str, MR: int, NV: int) -> bool:
        if ISA == "plain":
            return MR <= 8 and NV == 4
        return (MR <= 8 or ISA in ("avx512", "neon")) and _VECTOR_REGISTERS[ISA] >= MR * NV

    return (
        wb.Space(
            ISA=instruction_sets(device, among=EVERY_ISA),
            MR=[4, 6, 8, 12],
            NV=[1, 2, 3, 4],
            MC=[256, 1024],
            NC=[64, 128, 256, 512],
            KC=[256, 512, 1024] if int8 else [128, 256, 512],
            THREADS=thread_counts(device),
        )
        .where(fits_registers)
        .where(lambda NC, KC: NC * KC * (2 if int8 else 4) < _LARGEST_Y_BLOCK_BYTES)
    )


def default_for(device: wb.Device, product: Product) -> wb.Config:
    isa = instruction_sets(device, among=EVERY_ISA)[0]
    blocks = {} if product.has_vector else blocks_for(device, isa, product.is_int8)
    if blocks and isa in _NARROW_TILES and (blocks["MR"], blocks["NV"]) == _DEFAULT_TILES[isa]:
        blocks |= _register_tile(product, _LANES[isa], [(blocks["MR"], blocks["NV"]), *_NARROW_TILES[isa]])
    if blocks and product.m < _FEW_ROWS and not product.trans_y:  # packing y is much of the work, and likes long rows
        blocks["KC"] = min(blocks["KC"], 256)
    if blocks and blocks["NC"] == 256 and (256 < product.n <= 512 or 2 * product.k <= blocks["KC"]):
        # A block twice as wide and half as deep takes the same room, and x is read only half as often.
        blocks |= {"NC": 512, "KC": max(blocks["KC"] // 2, 256 if product.is_int8 else 128)}
    elif blocks and blocks["KC"] == 256 < product.k <= 512 and product.n > 512 and not product.is_int8:
        blocks |= {"NC": 128, "KC": 512}  # all of k at once, so that no sums wait in memory
    return {"ISA": isa, **blocks, "THREADS": device.compute_units}


def _register_tile(product: Product, lanes: int, tiles: list[tuple[int, int]]) -> wb.Config:
    """Chooses the register tile with the least work, counting what hangs over the edges.

    The first wins a near tie, unless the output is at most two vectors wide.
    """

    def work(tile: tuple[int, int]) -> float:
        rows, vectors = tile
        whole, rest = divmod(-(-product.n // lanes), vectors)
        across = whole * step(rows, vectors) + (step(rows, rest) if rest else 0)
        overhead = (whole + bool(rest)) * _TILE_OVERHEAD / product.k
        narrow = product.n <= 2 * lanes
        return -(-product.m // rows) * (across + overhead) * (1 if tile == tiles[0] or narrow else 1.1)

    def step(rows: int, vectors: int) -> int:
        """A step is bound by its multiply-adds, by its loads, or by a multiply-add's latency."""
        return max(rows * vectors, rows + vectors, _SUMS_IN_FLIGHT)

    return dict(zip(("MR", "NV"), min(tiles, key=work), strict=True))


def blocks_for(device: wb.Device, isa: str, int8: bool) -> wb.Config:
    """Returns a register tile that suits the instruction set, and a block of y of 256 KiB."""
    rows, vectors = _DEFAULT_TILES[isa]
    if int8 and isa in _VNNI and _VNNI[isa] not in device.features:
        return {"MR": 4, "NV": vectors, "MC": 1024, "NC": 128, "KC": 1024}
    return {"MR": rows, "NV": vectors, "MC": 1024, "NC": 256, "KC": 1024 if int8 else 256}
