import itertools
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from onnx.helper import make_node

import workbench as wb
from workbench import ops
from workbench.operators.max_pool.kernels import kernel_for, make_kernel
from workbench.operators.max_pool.spaces import Pooling, space_and_default
from workbench.operators.max_pool.window import Window, pooled
from workbench.scoreboard.baselines.onnx_models import onnx_model

GPU = wb.Device("a GPU", "gpu", "", compute_units=132, max_group_size=1024, max_buffer_bytes=1 << 32)
YOLO, RESNET = Window(), Window.of(3, 2, 1, False)
# Its first rows of windows lie wholly in the padding, and its last column overhangs.
LOPSIDED = Window.of((2, 4), (1, 3), (3, 1, 0, 2), True)


def expected(x, window=YOLO):
    (top, left, *_), (down, across) = window.padding, window.stride
    height, width = window.output_size(*x.shape[2:])
    padded = np.pad(x.astype(np.float32), [(0, 0), (0, 0), (top, 12), (left, 12)], constant_values=-np.inf)
    windows = sliding_window_view(padded, window.size, (2, 3))[:, :, ::down, ::across][:, :, :height, :width]
    return windows.max((4, 5)).astype(x.dtype)


def expected_block(x):
    return np.concatenate(list(itertools.accumulate(range(3), lambda slot, _: expected(slot), initial=x)), axis=1)


def hard_images(height, width, dtype="float32"):
    """Planes that are all negative, all -inf, subnormal, and strewn with NaN of either sign."""
    random = np.random.default_rng([height, width])
    x = random.normal(size=(2, 3, height, width)).astype(dtype)
    x[0, 1] = -np.abs(x[0, 1]) - 1
    x[0, 2] = -np.inf
    x[1, 0] = np.round(3 * x[1, 0] - 6) * np.finfo(dtype).smallest_subnormal
    for plane, value in ((1, np.nan), (1, np.inf), (2, -np.nan), (2, np.finfo(dtype).min)):
        x[1, plane, random.integers(height), random.integers(width)] = value
    return x


def hard_kernel(device, height, width, dtype="float32", window=YOLO, sppf=False):
    x = hard_images(height, width, dtype)
    y = wb.Out(expected_block(x) if sppf else expected(x, window), rtol=0)
    return kernel_for(x, y, Pooling(x.shape, x.itemsize, window, sppf), device)


def only(kernel, config):
    return kernel.where(lambda **given: given == kernel.default | config)


def assert_all_pass(kernels, device):
    frame = wb.sweep(lambda n: kernels[n], [{"n": n} for n in range(len(kernels))], device=device, store=None).frame
    assert frame[["status", "message"]].values.tolist() == [["ok", ""]] * len(kernels)


def tile(path, rows, vector, fused=False):
    return {"PATH": path, "FUSED": fused, "SERIAL": False, "ROWS": rows, "VEC": vector, "WG": 64}


TILES = [
    ((11, 12), tile("separable", 4, 4)),
    ((7, 16, "float16"), tile("direct", 1, 8)),
    ((9, 3), tile("separable", 5, 1)),
    ((9, 8, "float32", RESNET), tile("separable", 2, 4)),
    ((6, 9, "float16", LOPSIDED), tile("general", 1, 1)),
    ((15, 14, "float32", YOLO, True), tile("separable", 2, 2, fused=True)),
    ((7, 5, "float32", YOLO, True), tile("direct", 1, 1)),
    ((11, 13), tile("staged", 4, 1)),
    ((3, 1, "float16"), tile("staged", 2, 1)),
    ((22, 37, "float16", RESNET), tile("staged", 5, 1)),
    ((7, 9, "float16", Window.of((7, 9), 1, 0, False)), tile("planes", 1, 1)),
    ((29, 31, "float32", Window.of((29, 31), 1, 0, False)), tile("planes", 1, 1)),
]
BANDS = [
    ((21, 3), {"PATH": "direct", "ROWS": 8}),
    ((23, 37, "float16", YOLO, True), {"ROWS": 8}),
    ((9, 19, "float32", YOLO, True), {"PATH": "general", "FUSED": False}),
    ((19, 70, "float16", RESNET), {"ROWS": 8}),
    ((6, 9, "float32", LOPSIDED), {}),
]


def test_tiles_are_exact_and_stay_in_bounds():
    device = wb.find_device("cpu")
    gpu = replace(device, kind="gpu")
    assert_all_pass([only(hard_kernel(gpu, *problem), config) for problem, config in TILES], device)


def test_tiles_are_exact_on_a_gpu(gpu):
    defaults = [hard_kernel(gpu, 21, width, dtype) for width in (16, 17) for dtype in ("float16", "float32")]
    chosen = [only(hard_kernel(gpu, *problem), config) for problem, config in TILES]
    assert_all_pass([*chosen, *(only(kernel, {}) for kernel in defaults)], gpu)


def test_bands_are_exact_and_stay_in_bounds(each_backend):
    kernels = [hard_kernel(each_backend, *problem) for problem, _ in BANDS]
    assert_all_pass([only(kernel, config) for kernel, (_, config) in zip(kernels, BANDS, strict=True)], each_backend)


@pytest.mark.parametrize(("problem", "config"), [TILES[0], TILES[4], TILES[5], TILES[7], TILES[9], BANDS[1], BANDS[4]])
def test_opencl_kernels_are_clean_under_the_sanitizer(problem, config):
    device = replace(wb.find_device("cpu"), kind="gpu" if "VEC" in config else "cpu")
    assert wb.sanitize(hard_kernel(device, *problem).variant(**config)).empty


def assert_right_at_each_width(device, isa, widths, **problem):
    for width in widths:
        kernel = hard_kernel(device, 4 + width % 4, width, **problem)
        y = wb.execute(kernel.variant(ISA=isa), device=device)["y"]
        np.testing.assert_array_equal(y, kernel.args["y"].expect, f"{isa}, width {width}")


PROBLEMS = [{"sppf": True}, {"dtype": "float16", "window": RESNET}, {"dtype": "float16"}, {"window": RESNET}]
PROBLEMS += [{"window": Window.of((4, 3), 1, (3, 2, 1, 2), False)}]  # its output is wider than its input


@pytest.mark.parametrize("problem", PROBLEMS)
def test_each_instruction_set_of_this_cpu(problem):
    device = wb.find_device("native")
    for isa in make_kernel(device, 1, 1, 1, 1).space.values["ISA"]:
        assert_right_at_each_width(device, isa, range(1, 70), **problem)


@pytest.mark.parametrize("problem", PROBLEMS[:2])
def test_neon_and_sve_at_each_vector_length(each_arm, problem):
    isa = "sve" if "sve" in each_arm.features else "neon"
    assert_right_at_each_width(each_arm, isa, (1, 7, 16, 33, 50), **problem)


def test_every_height_and_width_up_to_50(each_backend):
    x = hard_images(50, 50)[:, 1:2]
    for height, width in itertools.product(range(1, 51), repeat=2):
        corner = x[:, :, :height, :width]
        assert np.array_equal(ops.max_pool2d(corner, device=each_backend), pooled(corner, YOLO), True), (height, width)


def test_sppf_is_three_poolings_in_a_row(each_device):
    x = hard_images(20, 20)
    np.testing.assert_array_equal(ops.sppf(x, device=each_device), expected_block(x), strict=True)


@st.composite
def problems(draw, *, padding_below_window=False):
    size, stride, sides = (draw(st.tuples(st.integers(1, most), st.integers(1, most))) for most in (7, 4, 40))
    padding = [draw(st.integers(0, length - padding_below_window)) for length in size * 2]
    assume(all(size[axis] <= sides[axis] + sum(padding[axis::2]) for axis in (0, 1)))
    return sides, Window.of(size, stride, padding, draw(st.booleans()))


@settings(max_examples=4)
@given(problems(), st.sampled_from(["float32", "float16"]))
def test_any_window(each_backend, problem, dtype):
    sides, window = problem
    x = hard_images(*sides, dtype)
    y = ops.max_pool2d(x, window.size, window.stride, window.padding, window.ceil_mode, device=each_backend)
    np.testing.assert_array_equal(y, expected(x, window), strict=True)


@settings(max_examples=5)
@given(problems(padding_below_window=True))
def test_any_window_in_a_gpus_default_tile(problem):
    (sides, window), device = problem, wb.find_device("cpu")
    kernel = hard_kernel(replace(device, kind="gpu"), *sides, window=window)
    np.testing.assert_array_equal(wb.execute(kernel.variant(), device=device)["y"], kernel.args["y"].expect)


@settings(max_examples=100)
@given(problems(padding_below_window=True))
def test_the_references_agree_with_onnx_runtime(problem):
    sides, window = problem
    x = np.random.default_rng(0).normal(-2, 1, (1, 2, *sides)).astype(np.float32)
    attributes = {"strides": window.stride, "pads": window.padding, "ceil_mode": int(window.ceil_mode)}
    model = onnx_model([make_node("MaxPool", ["x"], ["y"], kernel_shape=window.size, **attributes)], {"x": x}, x.dtype)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    (y,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    np.testing.assert_array_equal(pooled(x, window), y)
    np.testing.assert_array_equal(expected(x, window), y)


@settings(max_examples=100)
@given(problems(), st.sampled_from([2, 4]), st.booleans())
def test_a_gpus_default_is_in_its_space(problem, itemsize, sppf):
    sides, window = problem
    space, default = space_and_default(GPU, Pooling((2, 3, *sides), itemsize, YOLO if sppf else window, sppf))
    assert default in space


def test_views_byte_orders_and_empty_batches():
    x = hard_images(9, 12)
    awkward = x.astype(">f4").transpose(0, 1, 3, 2)
    np.testing.assert_array_equal(ops.max_pool2d(awkward, device="native"), expected(x).transpose(0, 1, 3, 2))
    assert ops.max_pool2d(x[:0], 3, 2, 1, device="native").shape == (0, 3, 5, 6)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "message"),
    [
        ((1, 1, 4, 9), "f4", {"kernel": 7, "padding": 1}, "window, 7x7, is larger than the padded image, 6x11"),
        ((4, 4), "f4", {}, r"takes \[N, C, H, W\]"),
        ((1, 1, 0, 4), "f4", {}, "H and W from 1"),
        ((1, 1, 4, 4), "f8", {}, "not float64"),
        ((1, 1, 4, 4), "f4", {"stride": 0}, "stride is 0"),
        ((1, 1, 4, 4), "f4", {"kernel": 2.5}, "window is 2.5"),
        ((1, 1, 4, 4), "f4", {"padding": (1, 2, 3)}, "top, left, bottom, right"),
        ((1, 1, 4, 4), "f4", {"padding": -1}, "padding is -1"),
        ((1, 1, 4, 4), "f4", {"padding": 1 << 20}, "y would take .* past this device"),
        ((1, 1, 4, 4), "f4", {"ceil_mode": "no"}, "True or False"),
    ],
)
def test_bad_input_is_refused(shape, dtype, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        ops.max_pool2d(np.zeros(shape, dtype), device="native", **options)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("device", ["native", "cpu", "qemu-neon", "qemu-sve256"])
def test_a_window_as_large_as_the_plane(device, dtype, program):
    if device.startswith("qemu"):
        program("qemu-aarch64")
    x = hard_images(7, 9, dtype)
    peaks = np.eye(63, dtype=dtype).reshape(1, 63, 7, 9) - 2  # one at each position
    for images in (x, peaks):
        np.testing.assert_array_equal(
            ops.max_pool2d(images, (7, 9), 1, 0, device=device), images.max((2, 3), keepdims=True)
        )
