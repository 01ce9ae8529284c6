import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import workbench as wb
from workbench.operators.rope.kernels import TOLERANCE, angles, make_kernel, reference

AS_ON_A_GPU = {"SERIAL": False, "WG": 64}


def largest_error(kernel, device, **config):
    y = wb.execute(kernel.variant(**config).on(device))["y"]
    return np.abs(y - kernel.args["y"].expect).max()


def test_the_reference_agrees_with_onnx():
    x = np.random.default_rng(0).random((5, 3, 8), np.float32)
    angle = angles(np.arange(8000, 8005), np.array([1, 0.1, 0.01, 0.001]))
    node = onnx.helper.make_node("RotaryEmbedding", ["x", "cos", "sin"], ["y"], num_heads=3)
    feeds = {"x": x.reshape(1, 5, 24), "cos": np.cos(angle)[None], "sin": np.sin(angle)[None]}
    expected = ReferenceEvaluator(node).run(None, feeds)[0]
    np.testing.assert_allclose(reference(x, angle), expected.reshape(x.shape), atol=1e-6)


@pytest.mark.parametrize(("tokens", "heads", "dim"), [(67, 7, 80), (5, 7, 2), (3, 7, 2054), (130, 7, 24), (541, 1, 62)])
def test_the_default_is_right_at_awkward_shapes_and_huge_angles(each_device, tokens, heads, dim):
    kernel = make_kernel(each_device, tokens, heads, dim, last_position=2**31 - 1 if dim == 80 else 100)
    assert largest_error(kernel, each_device) < 5.2e-4  # half a unit of f16, and a little


@pytest.mark.parametrize("dim", [2, 80])
def test_the_gpus_layout_is_right_at_awkward_shapes_and_huge_angles(each_opencl, dim):
    kernel = make_kernel(each_opencl, 67, 7, dim, last_position=2**31 - 1)
    assert largest_error(kernel, each_opencl, HEADS=4, **AS_ON_A_GPU) < 5.2e-4


def test_each_configuration_reports_its_error_and_an_f16_angle_is_wrong(each_backend):
    kernel = make_kernel(each_backend, tokens=33, heads=3, dim=24, last_position=4095)
    if each_backend.language == "c":
        kernel = kernel.where(lambda THREADS: THREADS == 1)
    else:
        kernel = kernel.where(lambda VEC, HEADS, WG: (VEC, HEADS, WG) == (4, 2, 64))
    run = wb.tune(kernel, device=each_backend, store=None)
    rough, fine = (run.frame[run.frame["ANGLE_BITS"] == bits] for bits in (16, 32))
    assert set(rough["status"]) == {"wrong"}
    assert rough["max_error"].min() > 0.5
    assert set(fine["status"]) == {"ok"}
    assert 0 < fine["max_error"].max() < TOLERANCE
    assert run.best["ANGLE_BITS"] == 32


def test_the_f16_angle_is_exactly_the_mistake_it_stands_for(each_backend):
    kernel = make_kernel(each_backend, tokens=33, heads=3, dim=16, last_position=8191, reference_angle="float16")
    layout = {} if each_backend.language == "c" else AS_ON_A_GPU
    assert largest_error(kernel, each_backend, ANGLE_BITS=16, **layout) < 5.2e-4


def test_counting_turns_in_f32_fails_at_large_angles():
    native = wb.find_device("native")
    kernel = make_kernel(native, tokens=64, heads=1, last_position=1 << 20)
    assert largest_error(kernel, native, NATIVE_SIN=True) > 10 * TOLERANCE


def test_reducing_the_angle_loses_nothing(each_opencl):
    kernel = make_kernel(each_opencl, tokens=64, heads=1, last_position=1 << 24)
    assert largest_error(kernel, each_opencl, NATIVE_SIN=True, REDUCE=True, **AS_ON_A_GPU) < TOLERANCE


@pytest.mark.parametrize(
    ("dim", "layout"), [(6, AS_ON_A_GPU | {"HEADS": 2}), (16, AS_ON_A_GPU | {"HEADS": 2}), (16, {})]
)
def test_no_stray_access(dim, layout):
    kernel = make_kernel(wb.find_device("cpu"), tokens=3, heads=3, dim=dim)
    assert wb.sanitize(kernel.variant(**layout)).empty


def test_on_arm(each_arm):
    for dim in (6, 22):
        kernel = make_kernel(each_arm, tokens=29, heads=3, dim=dim, last_position=2**31 - 1)
        assert largest_error(kernel, each_arm) < 5.2e-4


@pytest.mark.parametrize(
    ("shape", "message"),
    [({"dim": 7}, "even"), ({"tokens": 0}, "tokens"), ({"tokens": 1 << 30}, "elements")],
)
def test_bad_shapes(shape, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        make_kernel(wb.find_device("native"), **shape)
