"""Matmul's parameters on each kind of device, each with a good default."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import workbench as wb
from workbench.operators.building import EVERY_ISA, instruction_sets, thread_counts
from workbench.operators.hopper import ROW_ALIGNMENT
from workbench.operators.matmul import hopper, tensor_cores
from workbench.operators.matmul.estimates import estimate
from workbench.operators.matmul.product import SPLITS, Product

_VECTOR_REGISTERS = {"avx512": 32, "avx2": 16, "sve": 32, "neon": 32}
# (MR, NV) with as many sums as leave registers for the operands.
_DEFAULT_TILES = {"avx512": (6, 4), "avx2": (6, 2), "sve": (8, 3), "neon": (8, 3), "plain": (4, 4)}
# Others to consider, for an output that the default tile covers badly.
_NARROW_TILES = {"avx512": [(12, 1), (8, 2), (8, 3), (4, 4)], "avx2": [(4, 3), (8, 1)], "neon": [(8, 2), (4, 4)]}
_LANES = {"avx512": 16, "avx2": 8, "neon": 4}
_SUMS_IN_FLIGHT = 8
_TILE_OVERHEAD = 64  # in multiply-adds of vectors
_FEW_C_ROWS = 128
# Without these, int8 is widened to 16 bits and takes twice the registers for its operands.
_VNNI = {"avx512": "avx512_vnni", "avx2": "avx_vnni"}
_LARGEST_Y_BLOCK_BYTES = 1 << 20

_OPENCL_TILE = ("TILE_M", "TILE_N", "TILE_K", "ITEM_M", "ITEM_N", "VEC", "PAD", "DOUBLE", "LAYERS")
# These tiles keep their speed whichever operands are transposed.
_GPU_DEFAULTS = tuple(
    (*tile, 4, True, True, layers)
    for *tile, layers in (
        (128, 128, 8, 16, 8, 1),
        (64, 128, 16, 8, 8, 1),
        (64, 64, 16, 8, 8, 1),
        (64, 64, 16, 8, 8, 2),
        (64, 64, 32, 8, 8, 2),
        (64, 64, 32, 8, 8, 4),
        (64, 64, 32, 8, 4, 1),
        (128, 32, 16, 8, 4, 1),
        (64, 32, 16, 4, 4, 1),
        (32, 128, 32, 8, 8, 4),
        (32, 64, 32, 8, 8, 8),
        (32, 64, 32, 4, 4, 1),
        (32, 32, 64, 4, 4, 4),
        (32, 32, 16, 4, 4, 1),
        (16, 128, 16, 4, 4, 1),
        (16, 64, 64, 8, 4, 8),
        (16, 32, 64, 4, 4, 4),
        (8, 128, 32, 8, 4, 4),
        (8, 64, 64, 8, 4, 8),
        (8, 32, 64, 4, 4, 4),
    )
)
# Largest first.
_CPU_DEFAULTS = tuple(
    (*tile, 6, 16, 8, False, False, 1) for tile in ((256, 128, 128), (128, 128, 256), (64, 64, 256), (32, 32, 128))
)
_AVX512_PIECE = {"ITEM_M": 8, "ITEM_N": 32, "VEC": 16}
_FEWEST_WIDE_ROWS = 24  # with fewer, copying y is most of the time, and that piece is slower
_VECTOR_GROUPS = (16, 64, 256, 1024)
_VECTOR_SLICES = (1, 4, 16, 32, 64, 128, 256)
# Up to here, reading y again for each row costs a GPU less than splitting K among tiles.
_MOST_VECTORS, _MOST_REREAD_ELEMENTS = 16, 1 << 22
# Work-items that read along k, and those that read across it, whose rows should be whole sectors.
_ITEMS_TO_FILL_A_UNIT = {False: 2048, True: 1200}
_LONG_VECTOR_K, _ITEMS_ON_A_LINE = 4096, 8
_MOST_SUMS_PER_ITEM = 128
_MOST_SPLIT_WAVES = 8
_MOST_FETCHED_PER_ITEM = 40
_MOST_SERIAL_VECTORS = 24
_DEEPEST_SHARED_SLICE = 64


def space_for(device: wb.Device, product: Product) -> wb.Space:
    if device.language == "c":
        return _c_vector_space(device) if product.has_vector else _c_space(device, product.is_int8)
    if is_vector(device, product):
        return _opencl_vector_space(device)
    if tensor_cores.can_multiply(device, product):
        return tensor_cores.space_for(device, product)
    return _opencl_space(device, hopper.takes_f32(device, product), product.trans_x)


def default_for(device: wb.Device, product: Product, wanted: Mapping[str, Any] | None = None) -> wb.Config:
    """On a GPU, it is the candidate with the lowest estimated time, of those that are legal with `wanted`."""
    if device.language == "c":
        return _c_default(device, product)
    if is_vector(device, product):
        return _opencl_vector_default(device, product)
    if device.kind != "gpu":
        return _serial_default(device, product)
    listed = gpu_candidates(device, product)
    if wanted:
        space = space_for(device, product)
        listed = [each for each in listed if {**each, **wanted} in space] or listed
    return min(listed, key=lambda config: estimate(device, product, config))


def is_vector(device: wb.Device, product: Product) -> bool:
    """Whether OpenCL uses the matrix-vector kernel."""
    if tensor_cores.can_multiply(device, product):
        return False
    if product.batch * product.m * product.k * product.n <= _MOST_REREAD_ELEMENTS:
        few_rows = product.m <= _MOST_VECTORS and product.trans_y and not product.trans_x and device.kind == "gpu"
        return product.has_vector or few_rows
    # A large y whose K would have to be split is read faster by Hopper's copy engine.
    splits = product.k >= _LONG_VECTOR_K and not product.trans_y
    aligned = product.alignment("X") == product.alignment("Y") == ROW_ALIGNMENT
    return product.has_vector and not (splits and aligned and hopper.takes_f32(device, product))


def matrix_is_y(product: Product) -> bool:
    """Whether the matrix-vector kernel's vectors are the rows of x."""
    return product.m == 1 or product.n > 1


def vector_run(product: Product) -> int:
    """The elements of the matrix that the matrix-vector kernel loads at once."""
    return 1 if product.row_lengths["Y" if matrix_is_y(product) else "X"] % 4 else 4


def lines_in_a_run(product: Product) -> int:
    """The outputs that each work-item of the matrix-vector kernel adds to."""
    return 1 if _matrix_lies_along_k(product) else vector_run(product)


def _matrix_lies_along_k(product: Product) -> bool:
    return product.trans_y if matrix_is_y(product) else not product.trans_x


@lru_cache(maxsize=16)
def _c_vector_space(device: wb.Device) -> wb.Space:
    return wb.Space(ISA=instruction_sets(device, among=EVERY_ISA), THREADS=thread_counts(device))


@lru_cache(maxsize=16)
def _c_space(device: wb.Device, int8: bool) -> wb.Space:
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


def _c_default(device: wb.Device, product: Product) -> wb.Config:
    isa = instruction_sets(device, among=EVERY_ISA)[0]
    blocks = {} if product.has_vector else c_blocks(device, isa, product.is_int8)
    if blocks and isa in _NARROW_TILES and (blocks["MR"], blocks["NV"]) == _DEFAULT_TILES[isa]:
        blocks |= _c_tile(product, _LANES[isa], [(blocks["MR"], blocks["NV"]), *_NARROW_TILES[isa]])
    if blocks and product.m < _FEW_C_ROWS and not product.trans_y:  # packing y is much of the work, and likes long rows
        blocks["KC"] = min(blocks["KC"], 256)
    if blocks and blocks["NC"] == 256 and (256 < product.n <= 512 or 2 * product.k <= blocks["KC"]):
        # A block twice as wide and half as deep takes the same room, and x is read only half as often.
        blocks |= {"NC": 512, "KC": max(blocks["KC"] // 2, 256 if product.is_int8 else 128)}
    elif blocks and blocks["KC"] == 256 < product.k <= 512 and product.n > 512 and not product.is_int8:
        blocks |= {"NC": 128, "KC": 512}  # all of k at once, so that no sums wait in memory
    return {"ISA": isa, **blocks, "THREADS": device.compute_units}


def _c_tile(product: Product, lanes: int, tiles: list[tuple[int, int]]) -> wb.Config:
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


def c_blocks(device: wb.Device, isa: str, int8: bool) -> wb.Config:
    """Returns a register tile that suits the instruction set, and a block of y of 256 KiB."""
    rows, vectors = _DEFAULT_TILES[isa]
    if int8 and isa in _VNNI and _VNNI[isa] not in device.features:
        return {"MR": 4, "NV": vectors, "MC": 1024, "NC": 128, "KC": 1024}
    return {"MR": rows, "NV": vectors, "MC": 1024, "NC": 256, "KC": 1024 if int8 else 256}


def _splits(device: wb.Device) -> tuple[int, ...]:
    """Lists the values of SPLIT. Only NVIDIA's GPUs have a fence between work-groups."""
    return SPLITS if device.kind == "gpu" and device.compute_capability[0] else (1,)


def group_size(SERIAL: bool, TILE_M: int, TILE_N: int, ITEM_M: int, ITEM_N: int, LAYERS: int) -> int:
    return 1 if SERIAL else TILE_M // ITEM_M * (TILE_N // ITEM_N) * LAYERS


@lru_cache(maxsize=16)
def _opencl_space(device: wb.Device, engine: bool = False, trans_x: bool = False) -> wb.Space:
    """With `engine`, the parameter COPY_ENGINE adds the f32 configurations of hopper.h."""
    gpu = device.kind == "gpu"

    def exists(
        SERIAL: bool,
        TILE_M: int,
        TILE_K: int,
        ITEM_M: int,
        VEC: int,
        PAD: bool,
        DOUBLE: bool,
        COPY_ENGINE: bool = False,
    ) -> bool:
        if COPY_ENGINE:
            fixed = {"TILE_K": TILE_K, "VEC": VEC, "PAD": PAD, "DOUBLE": DOUBLE}
            return fixed.items() <= hopper.F32_FIXED.items() and not (trans_x and ITEM_M < 4)
        if SERIAL:
            return TILE_K > _DEEPEST_SHARED_SLICE and VEC > 1 and not PAD and not DOUBLE
        return TILE_K <= _DEEPEST_SHARED_SLICE and ITEM_M % 4 == 0 and ITEM_M <= TILE_M

    def fits_registers(SERIAL: bool, ITEM_M: int, ITEM_N: int, VEC: int) -> bool:
        sums = ITEM_M * ITEM_N
        return VEC <= ITEM_N and sums <= (_MOST_SERIAL_VECTORS * VEC if SERIAL else _MOST_SUMS_PER_ITEM)

    def fits_group(
        SERIAL: bool,
        TILE_M: int,
        TILE_N: int,
        TILE_K: int,
        ITEM_M: int,
        ITEM_N: int,
        LAYERS: int,
        COPY_ENGINE: bool = False,
    ) -> bool:
        if COPY_ENGINE:
            return LAYERS == 1 and (TILE_M, TILE_N) in hopper.F32_TILES.get((ITEM_M, ITEM_N), ())
        if 96 in (TILE_M, TILE_N):
            return False
        group = group_size(SERIAL, TILE_M, TILE_N, ITEM_M, ITEM_N, LAYERS)
        in_registers = group >= 64 and _MOST_FETCHED_PER_ITEM * group >= (TILE_M + TILE_N) * TILE_K
        return group <= min(512, device.max_group_size) and (in_registers or not gpu)

    def can_layer(TILE_K: int, ITEM_M: int, ITEM_N: int, VEC: int, PAD: bool, DOUBLE: bool, LAYERS: int) -> bool:
        return LAYERS == 1 or (LAYERS <= ITEM_M and TILE_K >= 4 * LAYERS and ITEM_N >= VEC == 4 and PAD and DOUBLE)

    def layers_have_room(TILE_M: int, TILE_N: int, TILE_K: int, ITEM_M: int, LAYERS: int) -> bool:
        return LAYERS == 1 or LAYERS * TILE_M * TILE_N <= 2 * ITEM_M * TILE_K * (TILE_M + TILE_N)

    def fits_local_memory(
        SERIAL: bool,
        TILE_M: int,
        TILE_N: int,
        TILE_K: int,
        VEC: int,
        PAD: bool,
        DOUBLE: bool,
        COPY_ENGINE: bool = False,
    ) -> bool:
        if COPY_ENGINE:  # its ring is sized to fit
            return True
        if SERIAL:  # a slice of y, and the sums of whole strips
            return device.local_bytes > 4 * TILE_N * (TILE_K + TILE_M + 8)
        return 4 * (1 + DOUBLE) * TILE_K * (TILE_M + TILE_N + PAD * (4 + max(4, VEC))) < device.local_bytes

    space = wb.Space(
        SERIAL=[False] if gpu else [False, True],
        **{"COPY_ENGINE": [False, True]} if engine else {},
        TILE_M=[8, 16, 32, 64, *[96] * engine, 128, 256] if gpu else [32, 64, 128, 256],
        TILE_N=[32, 64, *[96] * engine, 128, 256],
        TILE_K=[8, 16, 32, 64] if gpu else [16, 32, 64, 128, 256, 512],
        ITEM_M=[*[2] * engine, 4, 8, 16] if gpu else [4, 6, 8],
        ITEM_N=[4, 8, 16] if gpu else [8, 16, 32],
        VEC=[1, 2, 4] if gpu else [1, 4, 8, 16],
        PAD=[False, True],
        DOUBLE=[False, True],
        LAYERS=[1, 2, 4, 8] if gpu else [1],
        SPLIT=_splits(device),
    )
    if engine:
        space = space.where(lambda COPY_ENGINE, SPLIT: not COPY_ENGINE or device.compute_units >= SPLIT)
    return (
        space.where(can_layer)
        .where(layers_have_room)
        .where(exists)
        .where(fits_registers)
        .where(fits_group)
        .where(fits_local_memory)
    )


@lru_cache(maxsize=16)
def default_tiles(device: wb.Device) -> list[wb.Config]:
    tiles = _GPU_DEFAULTS if device.kind == "gpu" else _CPU_DEFAULTS
    configs = (
        {"SERIAL": device.kind != "gpu", "SPLIT": 1} | dict(zip(_OPENCL_TILE, tile, strict=True)) for tile in tiles
    )
    return [config for config in configs if config in _opencl_space(device)]


def _serial_default(device: wb.Device, product: Product) -> wb.Config:
    """Chooses the largest tile that gives each CPU core several."""
    choices = default_tiles(device)
    enough = (each for each in choices if product.tiles(each["TILE_M"], each["TILE_N"]) >= 4 * device.compute_units)
    tile = next(enough, choices[-1])
    return tile | _AVX512_PIECE if device.vector_bytes >= 64 and product.m >= _FEWEST_WIDE_ROWS else tile


def gpu_candidates(device: wb.Device, product: Product) -> list[wb.Config]:
    """Lists the configurations that are worth estimating."""
    if tensor_cores.can_multiply(device, product):
        return tensor_cores.candidates(device, product)
    tiles = default_tiles(device)
    if product.has_long_sums or not device.compute_capability[0]:  # then there are no registers for 128 sums
        tiles = [each for each in tiles if each["ITEM_M"] * each["ITEM_N"] < _MOST_SUMS_PER_ITEM]
    if hopper.takes_f32(device, product):
        tiles = [each | {"COPY_ENGINE": False} for each in tiles] + hopper.f32_tiles(product.trans_x)

    def waves(tile: wb.Config) -> int:
        """Work-groups of hopper.h that share a compute unit hold each other up if they are of different waves."""
        return 2 if hopper.runs(tile) and hopper.resident(tile) == 2 else _MOST_SPLIT_WAVES

    splits, units = _splits(device), device.compute_units
    return [tile | {"SPLIT": split} for tile in tiles for split in product.splits(tile, splits, units, waves(tile))]


@lru_cache(maxsize=16)
def _opencl_vector_space(device: wb.Device) -> wb.Space:
    groups = [size for size in _VECTOR_GROUPS if size <= device.max_group_size]
    return wb.Space(WG=groups, SLICES=_VECTOR_SLICES, SPLIT=_splits(device)).where(lambda WG, SLICES: SLICES <= WG)


def _opencl_vector_default(device: wb.Device, product: Product) -> wb.Config:
    """On a GPU, gives each output as many work-items as fill the device, while each has a few values of k."""
    across = not _matrix_lies_along_k(product)
    largest = 1024 if device.kind == "gpu" and across and product.k >= 1024 else 256
    group = max(size for size in _VECTOR_GROUPS if size <= min(largest, device.max_group_size))
    if device.kind != "gpu":
        return {"WG": group, "SLICES": min(group, 16), "SPLIT": 1}
    teams = product.batch * product.m * product.n / lines_in_a_run(product)
    # Work-items that read along k need neighbours on the same line, for their loads to coalesce.
    filling = _ITEMS_TO_FILL_A_UNIT[across] * device.compute_units / teams
    wanted = min(max(filling, 1 if across else 32), product.k / 4, group)
    slices = max(slices for slices in _VECTOR_SLICES if slices <= max(1, wanted))
    if group > 256 and slices <= 64:  # outputs are plentiful, and smaller work-groups divide them more evenly
        return {"WG": 256, "SLICES": slices, "SPLIT": 1}
    if group > 256 and product.k >= _LONG_VECTOR_K and len(_splits(device)) > 1:
        # Each work-group reads whole cache lines of a row, and enough of them share K to put one on each compute unit.
        most = min(device.compute_units * _ITEMS_ON_A_LINE / teams, product.k / 1024)
        split = max(split for split in SPLITS if split <= max(1, most))
        return {"WG": group, "SLICES": group // _ITEMS_ON_A_LINE, "SPLIT": split}
    return {"WG": group, "SLICES": slices, "SPLIT": 1}
