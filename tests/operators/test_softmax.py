import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.special import softmax as scipy_softmax

import workbench as wb
from workbench import ops
from workbench.operators.building import instruction_sets
from workbench.operators.softmax.kernels import kernel_for, make_kernel
from workbench.operators.softmax.spaces import opencl_default, opencl_space, upstream_config

GPU = wb.Device("a GPU", "gpu", "", "opencl", compute_units=132, max_group_size=1024, max_buffer_bytes=1 << 32)
PLAIN = {"TEAM": 0, "FIXED_GROUP": True, "STATIC": False, "REQD": False}
# Odd row lengths put every row at another alignment. 4099 is longer than the registers of 32 items hold.
PATHS = [
    (77, "float32", {"PATH": "row", "WG": 16, "VEC": 1, "STATIC": True, "REQD": True}),
    (4099, "float16", {"PATH": "row", "WG": 32, "VEC": 8, "FIXED_GROUP": False}),
    (37, "float32", {"PATH": "short", "WG": 64, "TEAM": 8, "VEC": 4}),
    (4099, "float32", {"PATH": "split", "WG": 128, "VEC": 2, "STATIC": True}),
    (4099, "float16", {"PATH": "serial", "WG": 1, "VEC": 1}),
    (77, "float32", {"PATH": "serial", "WG": 1, "VEC": 1}),
    (5, "float32", {"PATH": "serial", "WG": 1, "VEC": 1}),
]


def expected(x, axis=-1):
    with np.errstate(invalid="ignore"):
        return scipy_softmax(x.astype(np.float64), axis=axis)


def assert_close(y, x, axis=-1):
    assert (y.dtype, y.shape) == (x.dtype, x.shape)
    rtol, atol = (1e-3, 6e-8) if x.dtype == np.float16 else (2e-5, 1e-37)
    np.testing.assert_allclose(y, expected(x, axis), rtol=rtol, atol=atol)


def hard_rows(cols, dtype):
    x = np.random.default_rng(cols).normal(0, 3, (9, cols)).astype(dtype)
    x[1] = -np.inf
    x[2, -1] = np.nan
    x[3, 0] = np.inf
    x[4, : cols - 1] = -np.inf
    x[5] += 1000
    x[6] = np.finfo(dtype).min
    x[7, ::2] = -np.inf
    return x


def hard_kernel(cols, dtype, device):
    x = hard_rows(cols, dtype)
    return kernel_for(x, wb.Out(expected(x), dtype=dtype), device)


@pytest.mark.parametrize(("cols", "dtype", "config"), PATHS)
def test_each_opencl_path_handles_masks_and_nan(each_opencl, cols, dtype, config):
    kernel = hard_kernel(cols, dtype, each_opencl).where(lambda **given: given == PLAIN | config)
    frame = wb.tune(kernel, device=each_opencl).frame
    assert frame[["status", "message"]].values.tolist() == [["ok", ""]]


@pytest.mark.parametrize(("cols", "dtype", "config"), PATHS)
def test_each_opencl_path_is_clean_under_oclgrind(cols, dtype, config):
    kernel = make_kernel(wb.find_device("cpu"), 3, cols, dtype)
    assert wb.sanitize(kernel.variant(**PLAIN | config)).empty


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_every_c_configuration_handles_masks_and_nan(dtype):
    device = wb.find_device("native")

    def on_all_cores(cols):
        return hard_kernel(cols, dtype, device).where(lambda THREADS: device.compute_units == THREADS)

    frame = wb.sweep(on_all_cores, [{"cols": cols} for cols in (1, 3, 16, 77, 4099)]).frame
    assert set(frame["status"]) == {"ok"}, frame["message"].unique()
    assert set(frame["ISA"]) == set(instruction_sets(device))


@pytest.mark.parametrize("cols", [6151, 530_001])
def test_the_maxima_of_a_long_rows_blocks_may_differ_by_any_amount(cols):
    slope = np.linspace(-150, 0, cols, dtype=np.float32)
    x = np.vstack([hard_rows(cols, np.float32), slope, slope[::-1], slope / 16, slope * 1e36])
    assert_close(ops.softmax(x, device="native"), x)


def test_masks_and_nan_on_arm():
    device = wb.find_device("qemu-neon")
    for cols in (3, 77, 4099):
        x = hard_rows(cols, np.float32)
        assert_close(wb.execute(hard_kernel(cols, "float32", device).variant().on(device))["y"], x)


@given(data=st.data(), dtype=st.sampled_from([np.float32, np.float16]))
def test_any_rank_and_axis(each_device, data, dtype):
    shape = data.draw(arrays.array_shapes(min_dims=1, max_dims=4, max_side=19))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = np.random.default_rng(shape).normal(0, 4, shape).astype(dtype)
    assert_close(ops.softmax(x, axis, device=each_device), x, axis)


def test_a_long_flat_f16_row_is_summed_in_f32(each_device):
    x = np.zeros((2, 151_936), np.float16)
    assert_close(ops.softmax(x, device=each_device), x)


def test_a_masked_entry_is_exactly_zero(each_device):
    assert ops.softmax(np.float32([0, -np.inf, 0]), device=each_device).tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (2, 0, 3)])
def test_empty_arrays(shape):
    y = ops.softmax(np.empty(shape, np.float16))
    assert (y.shape, y.dtype) == (shape, np.float16)


def test_views_and_foreign_byte_order_give_the_same():
    x = np.random.default_rng(0).normal(size=(6, 40)).astype(np.float32)
    assert_close(ops.softmax(x.T[::2]), x.T[::2])
    np.testing.assert_array_equal(ops.softmax(x.astype(">f4")), ops.softmax(x))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ops.softmax(np.ones(3)), "float32 or float16, not float64"),
        (lambda: ops.softmax(np.ones(3, np.float32), axis=1), "axis is 1"),
        (lambda: ops.softmax(np.ones(3, np.float32), device="abacus"), "No device matches 'abacus'"),
        (lambda: ops.softmax(np.ones(3, np.float32), config={"TILE": 2}), "'TILE' is not a parameter"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        call()


def test_a_call_uses_what_tuning_stores_meanwhile():
    device = wb.find_device("native")
    x = np.ones((8, 100), np.float32)
    kernel = kernel_for(x, wb.Out(shape=x.shape, dtype=x.dtype), device)
    assert wb.tuned_variant(kernel).config == kernel.default
    odd_choice = {"ISA": "plain", "THREADS": 1, "STREAM": True}
    wb.tune(make_kernel(device, 8, 100).where(lambda **config: config == odd_choice))
    assert wb.tuned_variant(kernel).config == odd_choice
    assert wb.tuned_variant(kernel, store="elsewhere").config == kernel.default


def test_upstreams_rule_gives_its_published_sizes():
    assert [upstream_config(GPU, cols)["WG"] for cols in (10, 77, 306, 1000, 4096)] == [4, 16, 32, 32, 128]


@given(
    rows=st.integers(1, 1 << 20),
    power=st.floats(0, 24),
    group=st.sampled_from([1, 32, 192, 256, 1024]),
    itemsize=st.sampled_from([2, 4]),
)
def test_every_gpu_has_a_default_and_upstreams_choice_at_every_shape(rows, power, group, itemsize):
    device, cols = wb.Device("a GPU", "gpu", "", compute_units=20, max_group_size=group), int(2**power)
    assert opencl_default(device, rows, cols, itemsize)["WG"] <= group
    assert upstream_config(device, cols) in opencl_space(device, rows, cols)


def many_hard_rows(cols, dtype):
    return np.tile(hard_rows(cols, dtype), (61, 1))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_every_narrow_width_in_c_keeps_nan_in_its_own_row(dtype):
    device = wb.find_device("native")
    for isa in instruction_sets(device):
        for cols in range(1, 34):
            x = many_hard_rows(cols, dtype)
            assert_close(ops.softmax(x, device=device, config={"ISA": isa}), x)


def assert_narrow_rows_are_right(gpu, device, widths, dtype):
    for cols in widths:
        x = many_hard_rows(cols, dtype)
        kernel = kernel_for(x, wb.Out(shape=x.shape, dtype=dtype), gpu)
        assert_close(wb.execute(kernel.variant(**PLAIN, PATH="narrow", WG=64, VEC=4), device=device)["y"], x)


@pytest.mark.parametrize(("widths", "dtype"), [((3, 4), "float16"), ((17, 31, 32), "float32")])
def test_a_gpus_narrow_path_on_the_cpu(widths, dtype):
    assert_narrow_rows_are_right(GPU, "cpu", widths, dtype)
    assert wb.sanitize(make_kernel(GPU, 67, widths[0], dtype).variant(**PLAIN, PATH="narrow", WG=64, VEC=4)).empty


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_gpus_defaults_handle_masks_and_nan_at_any_length(gpu, dtype):
    assert_narrow_rows_are_right(gpu, gpu, range(1, 33), dtype)
    for cols in (1, 3, 8, 31, 33, 64, 65, 128, 191, 1021, 20_011, 50_257):
        for x in (hard_rows(cols, dtype), many_hard_rows(cols, dtype)[:150]):
            assert_close(ops.softmax(x, device=gpu), x)
