"""A repeated call of an operator reuses its plan, and never an answer."""

import gc
import weakref

import numpy as np
import pytest

import workbench as wb
from workbench import ops
from workbench.kernel.planning import Planner
from workbench.operators.softmax.kernels import make_kernel
from workbench.store import store

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.fixture
def planned(monkeypatch):
    """The configuration of every variant that is planned."""
    configs, plan = [], Planner.job
    monkeypatch.setattr(Planner, "job", lambda self, variant: configs.append(variant.config) or plan(self, variant))
    return configs


def test_every_operator_plans_once_and_reads_new_data_each_time(each_backend, planned):
    weights = ops.Int4Weights.quantize(floats(5, 40), None)  # K is padded
    options = {"device": each_backend, "store": None}
    for _ in range(3):
        x, y, bias, image = floats(3, 40), floats(40, 5), floats(5), floats(1, 2, 4, 4)
        indices = RANDOM.integers(3, size=(1, 40))
        scattered = x.copy()
        np.put_along_axis(scattered, indices, y.T[:1], 0)
        for actual, expected in [
            (ops.softmax(x, **options), np.exp(x) / np.exp(x).sum(1, keepdims=True)),
            (ops.matmul(x, y, **options), x @ y),
            (ops.fully_connected(x, weights, bias, **options), x @ weights.dequantize().T + bias),
            (ops.max_pool2d(image, 2, 2, 0, **options), image.reshape(1, 2, 2, 2, 2, 2).max((3, 5))),
            (ops.scatter_elements_update(x, indices, y.T[:1], **options), scattered),
        ]:
            np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert len(planned) == 5


def test_calls_that_look_alike_are_told_apart():
    x, y = np.abs(floats(2, 32, 32))
    np.testing.assert_allclose(ops.matmul(x, x, device="native"), x @ x, rtol=1e-5)
    for alpha in (1, 2.5, 0.0, -0.0):
        actual = ops.matmul(x, y, alpha=alpha, device="native")
        np.testing.assert_allclose(actual, alpha * (x @ y), rtol=1e-5)
        assert (np.signbit(actual) == np.signbit(alpha)).all()
    for other in (y.copy(), 2 * y):
        np.testing.assert_allclose(ops.matmul(x, wb.Constant(other), device="native"), x @ other, rtol=1e-5)
    for weights in [ops.Int4Weights.quantize(each, 32) for each in (x, y)]:
        expected = x @ weights.dequantize().T
        np.testing.assert_allclose(ops.fully_connected(x, weights, device="native"), expected, rtol=1e-4)


def test_a_plan_keeps_no_argument_alive():
    x, constant, weights = floats(32, 32), wb.Constant(floats(32, 32)), ops.Int4Weights.quantize(floats(32, 32), 32)
    ops.matmul(x, constant, device="native")
    ops.fully_connected(x, weights, device="native")
    memory = [weakref.ref(each) for each in (x, constant.array, weights.device_values.array)]
    del x
    assert memory[0]() is None
    del constant, weights
    gc.collect()
    assert [each() for each in memory] == [None] * 3


def test_a_call_uses_what_tuning_stores_meanwhile(planned, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(store, "_SETTLED_NS", -(10**9))
    device, x = wb.find_device("native"), floats(8, 100)
    kernel = make_kernel(device, *x.shape)
    ops.softmax(x, device=device, store="~/kept")
    assert planned == [kernel.default]
    odd_choice = {"ISA": "plain", "THREADS": 1, "STREAM": True}
    wb.tune(kernel.where(lambda **config: odd_choice.items() <= config.items()), budget=1, store="~/kept")
    planned.clear()
    for folder in ("~/kept", "elsewhere"):
        ops.softmax(x, device=device, store=folder)
    assert odd_choice.items() <= planned[0].items()
    assert planned[1] == kernel.default


def test_sizes_are_compiled_in_only_at_a_tuned_shape(planned):
    device = wb.find_device("cpu")

    def static(cols):
        kernel = make_kernel(device, 4, cols)
        return kernel.where(lambda **config: config == kernel.default | {"STATIC": True})

    wb.sweep(static, [{"cols": 100}, {"cols": 200}], device=device)
    planned.clear()
    for cols in (100, 150):
        ops.softmax(floats(4, cols), device=device)
    assert [config["STATIC"] for config in planned] == [True, False]


def test_a_config_must_be_a_dict():
    with pytest.raises(wb.WorkbenchError, match="config is a list"):
        ops.softmax(floats(3), config=[64])
