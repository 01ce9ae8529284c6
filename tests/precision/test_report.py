import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from workbench import WorkbenchError, precision


def test_the_report_says_why_and_counts_the_bytes(build, rng):
    model = build(
        "g (float[N,64] x) => (float[N,64] y) { h = MatMul(x, w) a = Mul(h, c) s = Sin(a) y = Mul(s, c) }",
        w=rng.random((64, 64)),
        c=rng.random(64),
    )
    frame = precision.report(model).set_index("node")
    assert frame.reason[["h", "a", "s"]].tolist() == ["", "computes an angle", "periodic function"]
    assert "max_error" not in frame
    before, after = (
        sum(len(tensor.raw_data) for tensor in version.graph.initializer)
        for version in (model, precision.to_fp16(model))
    )
    assert frame.bytes_saved.sum() == before - after == 2 * 64 * 64 - 2 * 64


def test_errors_show_where_accuracy_is_lost():
    model, inputs = precision.ltx_video_model(), precision.ltx_video_inputs(64)
    errors = precision.report(model, inputs, policy="upstream").set_index("node").max_error
    assert errors["unsqueeze"] < 1e-3
    assert errors["multiply"] > 8
    exact, rounded = (
        ReferenceEvaluator(version).run(None, inputs)[0]
        for version in (model, precision.to_fp16(model, policy="upstream"))
    )
    assert errors["embedding"] == np.abs(exact - rounded).max()


def test_an_overflow_is_an_infinite_error_but_a_models_own_infinity_is_none(build):
    model = build("g (float[2] x) => (float[2] y, float[2] z) { y = Exp(x) z = Mul(x, c) }", c=-np.inf)
    frame = precision.report(model, {"x": [1, 20]})
    assert frame.max_error[frame.op == "Output"].tolist() == [np.inf, 0]


@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
def test_the_quick_products_round_as_onnx_reference_does(build, rng, op):
    model = precision.to_fp16(
        build(f"g (float[8,256] x) => (float[8,8] y) {{ y = {op}(x, w) }}", w=rng.random((256, 8)))
    )
    inputs = {"x": rng.random((8, 256), dtype=np.float32)}
    result = precision.evaluate(model, inputs)["y"]
    assert (result == result.astype(np.float16)).all()
    np.testing.assert_allclose(result, ReferenceEvaluator(model).run(None, inputs)[0], rtol=2**-10)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"inputs are \['grid'\]"),
        ({"grid": np.zeros((1, 2, 3)), "extra": 1}, "extra"),
        ({"grid": np.zeros((1, 2, 4))}, r"has shape \['batch', 'tokens', 3\]"),
        ({"grid": np.zeros((1, 2, 3), complex)}, "is float32"),
        (np.zeros((1, 2, 3)), "dictionary"),
    ],
)
def test_bad_samples(inputs, message):
    with pytest.raises(WorkbenchError, match=message):
        precision.report(precision.ltx_video_model(), inputs)
