"""The operators' inline PTX and other paths that only a GPU takes. `pytest --gpu` runs these."""

import itertools
import random
from contextlib import closing

import numpy as np
import pytest

import workbench as wb
from workbench import ops
from workbench.devices.session import DeviceSession
from workbench.kernel.planning import Planner
from workbench.operators.catalog import find_operator
from workbench.operators.hopper import CAPABILITY
from workbench.operators.matmul import hopper, hopper_f32, portable, spaces
from workbench.operators.matmul.kernels import make_kernel
from workbench.operators.matmul.product import Product


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("softmax", {"rows": 37, "cols": 1021}),
        ("softmax", {"rows": 3, "cols": 70_001, "dtype": "float16"}),
        ("matmul", {"m": 131, "k": 257, "n": 67}),
        ("rope", {"tokens": 1021, "heads": 3, "dim": 66}),
        ("scatter", {"shape": (67, 5, 7, 7), "padded": "all"}),
        ("scatter", {"shape": (21_001, 264), "count": 9001, "reduction": "sum"}),  # its loads stream
        ("scatter", {"shape": (257, 131), "reduction": "sum", "pattern": "random", "dtype": "float16"}),
    ],
    ids=str,
)
def test_the_default_and_some_others_are_right_at_an_awkward_shape(gpu, name, shape):
    kernel = find_operator(name).make_kernel(gpu, **shape)
    if name == "rope":  # an f16 angle and an unreduced native sine are exhibits, and wrong
        kernel = kernel.where(lambda ANGLE_BITS, NATIVE_SIN, REDUCE: ANGLE_BITS == 32 and NATIVE_SIN == REDUCE)
    frame = wb.tune(kernel, device=gpu, budget=4).frame
    assert set(frame["status"]) == {"ok"}, frame["message"].unique()


# Several tiles, steps and bands of tiles, with partial ones at each edge. The first has aligned rows in every type.
PRODUCTS = [{"m": 1168, "k": 1104, "n": 304, "batch": 2}, {"m": 259, "k": 1099, "n": 267, "batch": 2}]
TRANSPOSES = [{"trans_x": x, "trans_y": y} for x, y in itertools.product([False, True], repeat=2)]


@pytest.fixture
def check(gpu):
    """Checks configurations of a kernel without timing them, and raises the first fault."""
    with closing(DeviceSession(gpu)) as session:

        def check_each(kernel, configs):
            planner = Planner()
            for config in configs:
                print(config)
                job = planner.job(kernel.variant(**config))
                assert job.plan.checked
                session.check(job)

        yield check_each


def one_of_each(kernel, names, seed):
    """For each combination of these parameters, a random choice of the others."""
    configs = list(kernel.space)
    random.Random(seed).shuffle(configs)
    return list({tuple(config[name] for name in names): config for config in configs}.values())


def tensor_core_tiles(kernel):
    """Each tile once, in order, with a random choice of the other parameters."""
    names = ("MATH", "TURNED", "TILE_M", "TILE_N")
    tiles = one_of_each(kernel.where(lambda SPLIT, STAGES: SPLIT in (1, 3) and STAGES in (2, 3, 8)), names, 0)
    return sorted(tiles, key=lambda config: [config[name] for name in names])


@pytest.mark.parametrize("turn", range(8))
@pytest.mark.parametrize("shape", PRODUCTS, ids=["aligned", "odd"])
def test_every_tensor_core_tile_of_floats(gpu, check, shape, turn):
    """Each tile meets one of the two types with one of the four pairs of transposes."""
    kernel = make_kernel(gpu, **shape, dtype=["float16", "bfloat16"][turn // 4], **TRANSPOSES[turn % 4])
    check(kernel, tensor_core_tiles(kernel)[turn::8])


@pytest.mark.parametrize("turn", range(8))
def test_every_tensor_core_tile_of_int8(gpu, check, turn):
    """A y that lies across k is read by turned tiles, if it is aligned and not packed."""
    swaps = TRANSPOSES[turn % 4]
    kernel = make_kernel(gpu, **PRODUCTS[turn in (1, 7)], dtype="int8", **swaps)
    check(kernel, tensor_core_tiles(kernel.where(lambda PACK: swaps["trans_y"] or "y" not in PACK))[turn // 2 :: 4])


@pytest.mark.parametrize("way", range(3), ids=["whole", "split", "streamed"])
@pytest.mark.parametrize("turn", range(4))
def test_every_f32_tile_of_hopper(hopper_gpu, check, turn, way):
    """Each tile meets each way to share K, with other transposes each time. Half of those have rows to gather."""
    shape = PRODUCTS[0] if turn in (0, 3) else {"m": 518, "k": 1099, "n": 267, "batch": 2}
    kernel = make_kernel(hopper_gpu, **shape, **TRANSPOSES[turn])
    sharing = {"PACK": "none", "SPLIT": 3 if way == 1 else 1, "STREAM_K": way == 2}
    tiles = [tile | sharing for tile in hopper_f32.tiles()[(turn + way) % 4 :: 4]]
    check(kernel, [config for config in tiles if config in kernel.space])


@pytest.mark.parametrize("swaps", TRANSPOSES, ids=str)
def test_f32_is_packed_to_lie_across_k(hopper_gpu, check, swaps):
    kernel = make_kernel(hopper_gpu, **PRODUCTS[1], **swaps)
    tile = hopper_f32.tiles()[0] | {"SPLIT": 1, "STREAM_K": False}
    check(kernel, [tile | {"PACK": operands} for operands in ("xy", "y" if swaps["trans_y"] else "x")])


def test_streaming_k_is_exact_from_one_step_to_many_waves(hopper_gpu):
    generator = np.random.default_rng(0)
    config = {"COPY_ENGINE": True, "TILE_M": 64, "TILE_N": 64, "ITEM_M": 4, "ITEM_N": 4, "STREAM_K": True}
    for m, k, n in [(60, 4, 60), (60, 9000, 60), (700, 76, 700), (64 * 12, 100, 64 * 11), (2000, 204, 1900)]:
        x, y = (generator.integers(-3, 4, shape).astype(np.float32) for shape in ((m, k), (k, n)))
        for sign in (1, -1):  # the second call must not take the first one's sums
            assert np.array_equal(ops.matmul(sign * x, y, device=hopper_gpu, config=config), sign * x @ y), (m, k, n)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_rows_of_every_alignment_are_copied_and_packed(gpu, check, dtype):
    tile = {"MATH": "mma", "TURNED": False, "TILE_M": 32, "TILE_N": 64, "TILE_K": 64, "STAGES": 2, "SPLIT": 1}
    for k, n in [(260, 74), (258, 76), (264, 72), (259, 75)]:
        check(make_kernel(gpu, 37, n, k, 2, dtype), [tile | {"PACK": "none"}, tile | {"PACK": "xy"}])


@pytest.mark.parametrize("engine", [False, True], ids=["any", "hopper"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_splits_of_k_even_into_empty_parts(gpu, check, dtype, engine):
    if engine and gpu.compute_capability != CAPABILITY:
        pytest.skip("needs a Hopper GPU")
    kernel = make_kernel(gpu, 137, 80, 1104, dtype=dtype)
    product = Product(m=137, n=80, k=1104, dtype=np.dtype(dtype))
    listed = spaces.gpu_candidates(gpu, product)
    tile = next(each for each in listed if hopper.runs(each) == engine and not each.get("STREAM_K"))
    check(kernel, [tile | {"SPLIT": split} for split in (2, 5, 13, 32, 64)])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_matmuls_defaults_from_vectors_to_long_sums(gpu, dtype):
    generator = np.random.default_rng(0)
    vectors = [(1, 1, 2), (1, 4100, 516), (1, 4100, 1028), (517, 4096, 1)]
    for m, k, n in [*vectors, (5, 2048, 1000), (300, 8, 3000), (3001, 208, 2992), (3, 100_000, 5)]:
        x, y = (generator.integers(-3, 4, shape).astype(dtype) for shape in ((m, k), (k, n)))
        for _ in range(2):  # the second call finds the first one's counters
            out = ops.matmul(x, y, alpha=0.5, device=gpu)
            np.testing.assert_array_equal(out, (0.5 * (x.astype(float) @ y)).astype(out.dtype), f"{m, k, n}")


def test_tensor_cores_broadcast_batches_and_keep_nan_in_its_row(gpu):
    generator = np.random.default_rng(0)
    x, y = (generator.integers(-3, 4, shape).astype(np.float16) for shape in ((2, 1, 67, 131), (3, 131, 75)))
    x[0, 0, 1, 0], y[1, 0, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        expected = x.astype(float) @ y
    tile = {"TURNED": False, "TILE_M": 64, "TILE_N": 64, "TILE_K": 64, "STAGES": 2}
    ways = [("mma", "none", 1), ("mma", "xy", 1)]
    ways += [("wgmma", "xy", 1), ("wgmma", "xy", 2)] * (gpu.compute_capability == CAPABILITY)
    for math, pack, split in ways:
        config = tile | {"MATH": math, "PACK": pack, "SPLIT": split}
        np.testing.assert_array_equal(ops.matmul(x, y, device=gpu, config=config), expected)


@pytest.mark.parametrize("turn", range(3))
@pytest.mark.parametrize("swaps", [{}, {"trans_x": True, "trans_y": True}], ids=["plain", "transposed"])
def test_every_default_tile_of_the_portable_kernel(gpu, check, swaps, turn):
    kernel = make_kernel(gpu, 131, 1100, 1099 if swaps else 1104, **swaps)
    tiled = hopper_f32.TILED if "COPY_ENGINE" in kernel.space.names else {}
    check(kernel, [tile | tiled | {"SPLIT": 1 + turn} for tile in portable.default_tiles(gpu)[turn::3]])


@pytest.mark.parametrize("swaps", [{}, {"trans_x": True, "trans_y": True}], ids=["plain", "transposed"])
def test_the_vector_kernel_splits_k_and_takes_a_few_rows(gpu, check, swaps):
    vector = make_kernel(gpu, 1, 1100, 1099, **swaps)
    check(vector, [{"WG": 256, "SLICES": 16, "SPLIT": split} for split in (3, 64)])
    check(make_kernel(gpu, 13, 140, 1099, 2, trans_y=True), [{}, {"SPLIT": 3}])


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [
        ("int32", "none"),
        ("int64", "none"),
        ("float16", "none"),
        ("float16", "sum"),
        ("float16", "prod"),
        ("int8", "max"),
        ("uint8", "sum"),
    ],
)
def test_scatters_duplicates_settle_on_the_final_total(gpu, check, dtype, reduction):
    """From a few updates for each target to thousands, which are spread over many work-groups."""
    for shape, count, targets, pattern, paths in [
        ((1031, 259), 2500, None, "random", ["targets", "tiles", "elements", "dense"]),
        ((5003, 3), 200_000, 7, "random", ["targets"]),
        ((20_001, 67), 99, None, "random", ["targets", "tiles"]),
        ((1031, 264), 2500, None, "random", ["cells"]),
        ((5003, 72), 1500, 1000, "slices", ["cells", "tiles"]),
        ((5003, 8), 30_000, 7, "slices", ["cells"]),
    ]:
        problem = {"count": count, "targets": targets, "reduction": reduction, "pattern": pattern, "dtype": dtype}
        kernel = find_operator("scatter").make_kernel(gpu, shape, **problem)
        check(kernel, [{"PATH": path, "BLOCK": 4 if path == "tiles" else 1} for path in paths] * 2)
