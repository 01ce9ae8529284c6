import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench import ops
from workbench.devices.session import DeviceSession
from workbench.kernel.planning import Planner
from workbench.operators.catalog import find_operator
from workbench.operators.scatter.exhibits import replay_faults
from workbench.operators.scatter.kernels import scatter_kernel
from workbench.operators.scatter.problems import make_kernel
from workbench.operators.scatter.request import REDUCTIONS, TYPES, Paddings


def sequential(data, indices, updates, axis=0, reduction="none", use_init_val=True):
    """In Python's own numbers, one update at a time."""
    arrivals = {}
    for position in np.ndindex(indices.shape):
        target = list(position)
        target[axis] = int(indices[position]) % data.shape[axis]
        first = [data[tuple(target)].item()] if use_init_val else []
        arrivals.setdefault(tuple(target), first).append(updates[position].item())
    floats, y = data.dtype.kind == "f", data.copy()
    reduce = {
        "none": lambda values: values[-1],
        "sum": sum,
        "prod": math.prod,
        "min": np.min,
        "max": np.max,
        "mean": lambda values: sum(values) / len(values) if floats else math.floor(Fraction(sum(values), len(values))),
    }[reduction]
    for target, values in arrivals.items():
        with np.errstate(over="ignore"):
            y[target] = reduce(values) if floats else np.uint64(int(reduce(values)) % 2**64).astype(data.dtype)
    return y


def values(random, shape, dtype):
    """Integers span their type. Floats are powers of two, so that any order gives the same result, and some NaN."""
    if np.dtype(dtype).kind == "f":
        return random.choice([-4, -1, -0.25, 0.5, 1, 2, np.nan], shape, p=[0.165] * 6 + [0.01]).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def tensors(shape, index_shape, axis, dtype="float32", index_type="int64", *, unique=False, seed=0):
    random, size = np.random.default_rng(seed), shape[axis]
    indices = random.integers(size, size=index_shape)
    if unique:
        orders = random.random((*index_shape[:axis], size, *index_shape[axis + 1 :])).argsort(axis)
        indices = orders.take(range(index_shape[axis]), axis)
    indices -= size * random.integers(2, size=index_shape)
    return values(random, shape, dtype), indices.astype(index_type), values(random, index_shape, dtype)


def paddings_for(random, rank):
    def padding():
        sides = random.integers(3, size=(2, rank)) * (random.random(rank) < 0.4)
        return wb.Padding(*map(tuple, sides)) if sides.any() else None

    return Paddings(output=padding(), data=padding(), indices=padding(), updates=padding())


def variant_on(device, path, *arguments, **options):
    """A CPU poses as a GPU for the paths that only those have."""
    kernel = scatter_kernel(*arguments, device=device if path == "columns" else replace(device, kind="gpu"), **options)
    if path != "tiles":
        return kernel.variant(PATH=path, **{"BLOCK": 1, "WG": 128} if path != "columns" else {}).on(device)
    return kernel.variant(PATH=path, BLOCK=4, WG=128).on(device)


@pytest.fixture(params=[("native", "columns"), ("cpu", "elements"), ("cpu", "tiles")], ids="-".join)
def each_path(request):
    return wb.find_device(request.param[0]), request.param[1]


def assert_sequential(device, path, arrays, *rule, **options):
    variant, wanted = variant_on(device, path, *arrays, *rule, **options), sequential(*arrays, *rule)
    np.testing.assert_array_equal(variant.kernel.args["y"].expect, wanted, "the bundled reference")
    np.testing.assert_array_equal(wb.execute(variant)["y"], wanted, strict=True)


@st.composite
def geometries(draw, rank, unique):
    shape = draw(st.tuples(*[st.integers(1, {1: 300, 2: 40, 3: 9}.get(rank, 4))] * rank))
    axis = draw(st.integers(0, rank - 1))
    index_shape = [draw(st.just(size) | st.integers(1, size)) for size in shape]
    index_shape[axis] = draw(st.integers(0, shape[axis] * (1 if unique else 3)))
    return shape, tuple(index_shape), axis


# A build takes longer than many shapes do, so these are listed and the rest is drawn.
# The types, ranks and options take turns over the reductions.
BUILDS = [
    (TYPES[(row + column) % 6], reduction, 1 + (2 * row + column) % 6, row != 1, row == 3)
    for row in (0, 1, 3)
    for column, reduction in enumerate(REDUCTIONS)
] + [("int64", "mean", 2, False, True), ("int32", "mean", 3, True, False), ("float32", "sum", 4, True, False)]


@pytest.mark.parametrize(("dtype", "reduction", "rank", "use_init_val", "unique"), BUILDS)
@settings(max_examples=8)
@given(st.data(), st.integers(0, 1000))
def test_against_a_sequential_reference(each_path, dtype, reduction, rank, use_init_val, unique, data, seed):
    shape, index_shape, axis = data.draw(geometries(rank, unique))
    arrays = tensors(shape, index_shape, axis, dtype, ("int32", "int64")[rank % 2], unique=unique, seed=seed)
    paddings = paddings_for(np.random.default_rng(seed), rank)
    rule = axis - rank * (seed % 2), reduction, use_init_val
    assert_sequential(*each_path, arrays, *rule, unique=unique, paddings=paddings)


@pytest.mark.parametrize(("dtype", "reduction"), [("float16", "sum"), ("int32", "none")])
def test_tall_narrow_data_whose_rows_the_threads_share(dtype, reduction):
    """Half the rows of indices are one number, and some of the others differ from that in one place."""
    data, indices, updates = tensors((2, 1031, 19), (2, 300, 19), 1, dtype, "int64", unique=False, seed=0)
    indices[:, :200] = indices[:, :200, :1]
    indices[:, 150:200, 7] = 5
    assert_sequential(wb.find_device("native"), "columns", (data, indices, updates), 1, reduction, True)


def rows_of_every_kind(dtype, shape=(3, 41, 24)):
    """Rows of one index, alone or with duplicates, and rows that differ from that in one place or everywhere."""
    data, indices, updates = tensors(shape, (2, 30, shape[2] - 8), 1, dtype)
    indices[:, :27] = indices[:, :27, :1]
    indices[:, 22:27, 5] = 3
    return data, indices, updates


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [("float16", "sum"), ("float16", "max"), ("int8", "sum"), ("int64", "none"), ("float32", "none")],
)
@pytest.mark.parametrize("path", ["targets", "dense", "cells", "elements"])
def test_totals_for_the_targets_alone(path, dtype, reduction):
    assert_sequential(wb.find_device("cpu"), path, rows_of_every_kind(dtype), 1, reduction)


@pytest.mark.parametrize("stale", [0x5CA77E40, 0x5CA77E41], ids=["alone", "shared"])
def test_stale_claims_on_cells_change_nothing(stale):
    arrays = rows_of_every_kind("float16")
    variant = variant_on(wb.find_device("cpu"), "cells", *arrays, 1, "sum")
    variant.kernel.args["totals"] = wb.InOut(np.full(2 * arrays[0].size, stale, np.int32))
    np.testing.assert_array_equal(wb.execute(variant)["y"], sequential(*arrays, 1, "sum"))


@pytest.mark.parametrize("path", ["tiles", "elements", "targets", "dense", "cells"])
def test_indices_with_the_datas_sizes_off_the_axis(path):
    """A GPU finds the targets of these by a shorter way. Some rows have one index, and the others several."""
    along_rows = [] if path == "cells" else [((5, 3, 17), 2)]
    for shape, axis in [((3, 41, 24), 1), ((41, 3, 8), 0), ((2, 2, 16), 1), *along_rows]:
        data, indices, updates = tensors(shape, (*shape[:axis], 13, *shape[axis + 1 :]), axis, "float16")
        indices[:2] = indices[:2, :, :1]
        assert_sequential(wb.find_device("cpu"), path, (data, indices, updates), axis, "sum")


@pytest.mark.parametrize(("shape", "index_shape", "axis"), [((4099, 5), (700, 4), 0), ((3, 9001), (2, 700), 1)])
def test_tiles_cut_long_columns_into_bands(shape, index_shape, axis):
    assert_sequential(wb.find_device("cpu"), "tiles", tensors(shape, index_shape, axis), axis)


@pytest.mark.parametrize(
    ("shape", "count", "pattern", "path"),
    [
        ((2000, 120), 250, "slices", "tiles"),
        ((90_000, 40), 20_000, "slices", "cells"),
        ((90_000, 41), 5000, "slices", "targets"),
        ((90_000, 40), 20_000, "random", "elements"),
        ((90_000, 40), 90, "random", "targets"),
        ((45_000, 24), 8000, "random", "dense"),
        ((180_000, 48), 18_000, "random", "elements"),  # as sparse, but its totals overflow the cache
    ],
)
def test_a_gpus_default_path_follows_the_shape_and_the_indices(shape, count, pattern, path):
    gpu = replace(wb.find_device("cpu"), kind="gpu", compute_units=132)
    assert make_kernel(gpu, shape, count, pattern=pattern, dtype="int8").default["PATH"] == path


def test_the_specifications_example(each_device):
    data, updates = np.array([2, 3, 4, 6], np.int32), np.array([10, 20, 30, 40, 70, 60], np.int32)
    y = ops.scatter_elements_update(data, [1, 0, 0, -2, -1, 2], updates, reduction="sum", device=each_device)
    assert y.tolist() == [52, 13, 104, 76]


@pytest.mark.parametrize(
    ("dtype", "reduction", "update", "wanted"),
    [("float16", "sum", 1 / 64, 3126), ("float32", "prod", -1, 1), ("int64", "mean", 2**63 - 1, None)],
)
def test_all_updates_on_one_element(each_path, dtype, reduction, update, wanted):
    count = 200_000
    arrays = np.ones(3, dtype), np.full(count, 1), np.full(count, update, dtype)
    y = wb.execute(variant_on(*each_path, *arrays, 0, reduction))["y"]
    assert y.tolist() == [1, wanted or (1 + count * update) // (count + 1), 1]


def test_the_last_duplicate_wins_under_contention(each_path):
    updates = np.arange(200_000, dtype=np.int32).reshape(-1, 4)
    y = wb.execute(variant_on(*each_path, np.zeros((2, 4), np.int32), np.full(updates.shape, -1), updates))["y"]
    assert y.tolist() == [[0] * 4, updates[-1].tolist()]


def test_padding_is_proved_untouched_in_static_and_dynamic_builds(each_device):
    paddings = Paddings(
        output=wb.Padding((1, 0, 2), (0, 1, 1)),
        data=wb.Padding((0, 2, 0), (1, 0, 3)),
        indices=wb.Padding((0, 0, 1), (0, 0, 0)),
        updates=wb.Padding((2, 1, 0), (0, 0, 1)),
    )
    # Enough columns for several pieces, each of more runs than are kept at once.
    kernel = scatter_kernel(*tensors((9, 700, 5), (11, 650, 4), 0), paddings=paddings, device=each_device)
    kernel = kernel.where(
        lambda BLOCK, **rest: BLOCK in (1, 4096) and rest.get("THREADS") in (None, each_device.compute_units)
    )
    frame = wb.tune(kernel, device=each_device, store=None).frame
    assert set(frame["STATIC"]) == {False, True}
    assert set(zip(frame["status"], frame["message"], strict=True)) == {("ok", "")}


@pytest.mark.parametrize(
    ("path", "dtype", "reduction", "count", "unique"),
    [
        ("elements", "uint8", "none", 2, True),
        ("elements", "float32", "none", 0, False),
        ("elements", "float32", "prod", 7, False),
        ("elements", "int64", "mean", 7, False),
        ("tiles", "float32", "none", 7, False),
        ("tiles", "int64", "mean", 7, False),
        ("columns", "float16", "sum", 7, False),
    ],
)
def test_opencl_kernels_are_clean_under_the_sanitizer(path, dtype, reduction, count, unique):
    arrays = tensors((3, 4, 5), (2, count, 4), 1, dtype, unique=unique)
    paddings = None if unique else paddings_for(np.random.default_rng(1), 3)
    variant = variant_on(wb.find_device("cpu"), path, *arrays, 1, reduction, unique=unique, paddings=paddings)
    assert wb.sanitize(variant).empty


def test_on_arm(each_arm):
    arrays = tensors((5, 3, 37), (4, 6, 35), 1, "float16")
    assert_sequential(each_arm, "columns", arrays, 1, "mean", paddings=paddings_for(np.random.default_rng(1), 3))


def test_a_dynamic_build_serves_all_shapes_of_a_rank(each_backend, monkeypatch):
    builds, build = [], DeviceSession.compile
    monkeypatch.setattr(DeviceSession, "compile", lambda self, job: builds.append(job) or build(self, job))
    shapes = [((2, 3, 1, 4, 5), (7, 3, 1, 4, 5), 0), ((6, 1, 2, 2, 90), (5, 1, 2, 2, 0), 4), ((3,) * 5, (2,) * 5, 2)]

    def run(shapes, config):
        for shape, index_shape, axis in shapes:
            arrays = tensors(shape, index_shape, axis, "uint8")
            y = ops.scatter_elements_update(*arrays, axis, "prod", device=each_backend, config=config)
            np.testing.assert_array_equal(y, sequential(*arrays, axis, "prod"))

    run(shapes, None)
    assert len(builds) == 1
    run(shapes[:2], {"STATIC": True})
    assert len(builds) == 3


def test_a_gpus_default_changes_its_launches_with_the_shape_but_not_its_build():
    gpu = replace(wb.find_device("cpu"), kind="gpu", compute_units=132)
    defaults = [make_kernel(gpu, shape, axis=axis).variant() for shape in ((3, 5), (90_000, 20)) for axis in (0, 1)]
    assert {each.config["PATH"] for each in defaults} == {"tiles", "cells"}
    assert len({Planner().job(each).build.key for each in defaults}) == 1


def test_a_gpu_takes_the_documented_config_for_a_cpus_order():
    cpu = wb.find_device("cpu")
    arrays = tensors((9, 5), (30, 5), 0)
    variant = scatter_kernel(*arrays, device=replace(cpu, kind="gpu")).variant(PATH="columns", WG=128, BLOCK=1)
    np.testing.assert_array_equal(wb.execute(variant.on(cpu))["y"], sequential(*arrays))


@pytest.mark.parametrize("index_shape", [(0, 4), (2, 0)])
def test_empty_indices_still_copy(each_path, index_shape):
    arrays = tensors((3, 4), index_shape, 0, "int32")
    np.testing.assert_array_equal(wb.execute(variant_on(*each_path, *arrays))["y"], arrays[0])


def test_the_kernel_itself_skips_an_index_out_of_range(each_path):
    data, updates = np.zeros(4, np.int32), np.arange(1, 7, dtype=np.int32)
    variant = variant_on(*each_path, data, np.zeros(6, np.int64), updates)
    variant.kernel.args["indices"] = np.array([4, -5, 2**32 + 1, -(2**63), 2**63 - 1, 2])
    variant.kernel.args["y"] = wb.Out(np.array([0, 0, 6, 0], np.int32))
    kernel = variant.kernel.where(lambda **config: config == variant.config)
    assert wb.tune(kernel, device=variant.device, store=None).frame["status"].tolist() == ["ok"]


def test_both_exhibits_are_caught_and_their_mended_twins_pass():
    tables = replay_faults((8, 6, 7, 7), wb.find_device("cpu"))
    assert tables["faults"]["status"].tolist() == ["ok", "wrong", "ok", "wrong"]
    assert "never written" in tables["faults"]["message"][3]
    states = tables["elements"].groupby("exhibit", sort=False)["state"].agg(set).tolist()
    assert states == [{"right", "wrong"}, {"never written"}]


@pytest.mark.parametrize("language", ["opencl", "c"])
def test_a_users_kernel_can_take_a_layout(language):
    text = {
        "opencl": """__kernel void count(__global int *y, __global const wb_layout *layout) {
            y[wb_offset_of_element(*layout, get_global_id(0))] = get_global_id(0); }""",
        "c": """void count(int *y, const wb_layout *layout) {
            for (int n = 0; n < 6; n++) y[wb_offset_of_element(*layout, n)] = n; }""",
    }[language]
    padding, y = wb.Padding((1, 2), (0, 1)), np.arange(6, dtype=np.int32).reshape(2, 3)
    kernel = wb.Kernel(
        wb.Source.from_text(f'#include "padded_tensor.h"\n{text}', language),
        "count",
        args={"y": wb.Out(y, padding=padding), "layout": padding.layout(y.shape)},
        global_size=6 if language == "opencl" else None,
    )
    assert wb.tune(kernel, store=None).frame["status"].tolist() == ["ok"]


DATA, INDICES, UPDATES = np.zeros((3, 4), np.float32), np.zeros((2, 4), np.int64), np.ones((2, 4), np.float32)


def with_index(value):
    indices = INDICES.copy()
    indices[1, 2] = value
    return {"indices": indices}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_index(3), r"indices\[1, 2\] is 3, which is out of range.*from -3 to 2"),
        (with_index(-4), r"indices\[1, 2\] is -4"),
        (with_index(2**32 + 1), r"indices\[1, 2\] is 4294967297"),
        ({"data": DATA[:0]}, "must be empty"),
        ({"indices": INDICES[0], "updates": UPDATES[0]}, "indices have rank 1, but data has rank 2"),
        ({"data": DATA.reshape(3, 4, 1, 1, 1, 1, 1)}, "ranks 1 to 6"),
        ({"updates": UPDATES[:1]}, r"updates have the shape \(1, 4\)"),
        ({"data": DATA[:, :3]}, "larger than data's .* along axis 1"),
        ({"updates": UPDATES.astype(np.float16)}, "updates are float16, but data is float32"),
        ({"data": DATA.astype(float), "updates": UPDATES.astype(float)}, "not float64"),
        ({"indices": UPDATES}, "int64 or int32, not float32"),
        ({"axis": 2}, "axis is 2"),
        ({"reduction": "add"}, "'add' is unknown"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        ops.scatter_elements_update(**{"data": DATA, "indices": INDICES, "updates": UPDATES} | change, device="native")


def test_extra_memory_is_a_few_bytes_for_each_output():
    gpu = replace(wb.find_device("cpu"), kind="gpu")
    for dtype, reduction in itertools.product(TYPES, REDUCTIONS):
        kernel = make_kernel(gpu, (5, 2), count=1000, reduction=reduction, dtype=dtype)
        assert kernel.evaluate(kernel.args["totals"], {"PATH": "elements"}, "totals").nbytes <= 20 * 10


@pytest.mark.parametrize(("dtype", "reduction"), [("float16", "sum"), ("float16", "none"), ("float32", "sum")])
def test_onnx_runtime_is_not_asked_for_the_f16_sum_that_it_lacks(dtype, reduction):
    operator, device = find_operator("scatter"), wb.find_device("native")
    baselines = operator.baselines(operator.make_kernel(device, (9, 8), reduction=reduction, dtype=dtype), device)
    assert ("ONNX Runtime" in baselines) == ((dtype, reduction) != ("float16", "sum"))
