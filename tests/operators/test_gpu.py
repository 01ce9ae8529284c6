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
from workbench.operators.matmul import spaces
from workbench.operators.matmul.kernels import make_kernel


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("softmax", {"rows": 37, "cols": 1021}),
        ("softmax", {"rows": 3, "cols": 70_001, "dtype": "float16"}),
        ("matmul", {"m": 131, "k": 257, "n": 67}),
        ("rope", {"tokens": 1021, "heads": 3, "dim": 66}),
        ("scatter", {"shape": (67, 5, 7, 7), "padded": "all"}),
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


@pytest.mark.parametrize("shape", PRODUCTS, ids=["aligned", "odd"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
def test_every_tensor_core_tile(gpu, check, dtype, shape):
    """Each tile meets one of the four pairs of transposes."""
    for number, (trans_x, trans_y) in enumerate(itertools.product([False, True], repeat=2)):
        kernel = make_kernel(gpu, **shape, dtype=dtype, trans_x=trans_x, trans_y=trans_y)
        tiles = one_of_each(kernel.where(lambda SPLIT: SPLIT in (1, 3)), ("MATH", "TILE_M", "TILE_N"), dtype)
        tiles.sort(key=lambda config: (config["MATH"], config["TILE_M"], config["TILE_N"]))
        check(kernel, tiles[number::4])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_every_split_of_k_even_into_empty_parts(gpu, check, dtype):
    kernel = make_kernel(gpu, 37, 75, 1099, dtype=dtype)
    check(kernel, [kernel.default | {"SPLIT": split} for split in kernel.space.values["SPLIT"]])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_matmuls_defaults_from_vectors_to_long_sums(gpu, dtype):
    generator = np.random.default_rng(0)
    for m, k, n in [(1, 1, 2), (1, 4100, 516), (517, 4096, 1), (5, 2048, 1000), (300, 8, 3000), (3, 100_000, 5)]:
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
    for pack in ("none", "xy"):
        np.testing.assert_array_equal(ops.matmul(x, y, device=gpu, config={"PACK": pack}), expected)


@pytest.mark.parametrize("swaps", [{}, {"trans_x": True, "trans_y": True}], ids=["plain", "transposed"])
def test_every_default_tile_of_f32_and_the_split_vector_kernel(gpu, check, swaps):
    kernel = make_kernel(gpu, 131, 1100, 1099 if swaps else 1104, **swaps)
    check(kernel, [tile | {"SPLIT": 1 + number % 3} for number, tile in enumerate(spaces.default_tiles(gpu))])
    vector = make_kernel(gpu, 1, 1100, 1099, **swaps)
    check(vector, [{"WG": 256, "SLICES": 16, "SPLIT": split} for split in (3, 64)])
    check(make_kernel(gpu, 3, 1100, 1099, 2, trans_y=True), [{}, {"SPLIT": 3}])


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [
        ("int32", "none"),
        ("float16", "none"),
        ("float16", "sum"),
        ("float16", "prod"),
        ("int8", "max"),
        ("uint8", "sum"),
    ],
)
def test_scatters_duplicates_settle_on_the_final_total(gpu, check, dtype, reduction):
    """From a few updates for each target to thousands, which are spread over many work-groups."""
    for shape, count, targets in [((1031, 259), 2500, None), ((5003, 3), 200_000, 7), ((70_001, 67), 99, None)]:
        problem = {"count": count, "targets": targets, "reduction": reduction, "pattern": "random", "dtype": dtype}
        kernel = find_operator("scatter").make_kernel(gpu, shape, **problem)
        check(kernel, [{"PATH": "targets", "BLOCK": 1}] * 3)
