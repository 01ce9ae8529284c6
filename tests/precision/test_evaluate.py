"""Running node by node agrees with ONNX Runtime in f32, and with onnx.reference in f16."""

import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from workbench import WorkbenchError, precision

GRAPHS = {
    "contrib operators": "g = com.microsoft.Gelu(x) y = com.microsoft.FusedMatMul<transB=1>(g, x)",
    "unofficial operator": "n = SimplifiedLayerNormalization(x, row) y = Mul(n, row)",
    "unsorted": "y = Neg(b) b = Exp(a) a = Relu(x)",
    "one input twice, one output unused": 'a = Mul(x, x) y, "", d = LayerNormalization(a, row)',
    "while loop": """go = Less(zero, three) last, y = Loop("", go, x) <body = b (int64 i, bool c, float[3,4] p)
        => (bool more, float[3,4] q, float[4] o) { more = Less(i, three) q = Mul(p, x) o = Gather(q, zero) }>
        """,
    "loop with no iteration": """y = Loop(zero, "", x) <body = b (int64 i, bool c, float[3,4] p)
        => (bool more, float[3,4] q) { more = Identity(c) q = Neg(p) }>""",
    "scan backwards": """s = ReduceMax<keepdims=0>(x) last, y = Scan(s, x) <num_scan_inputs=1, scan_input_axes=[1],
        scan_input_directions=[1], scan_output_axes=[1], scan_output_directions=[1],
        body = b (float p, float[3] d) => (float q, float[3] o) { o = Add(p, d) q = ReduceMin<keepdims=0>(o) }>""",
    "sequences": """e = SequenceEmpty() s = SequenceInsert(e, x) t = SequenceInsert(s, x)
        m = SequenceMap(t, row) <body = b (float[3,4] p, float[4] r) => (float[3,4] q) { q = Mul(p, r) }>
        y = ConcatFromSequence<axis=0>(m)""",
    "optional": """o = Optional(x) has = OptionalHasElement(o) y = If(has) <
        then_branch = t () => (float[3,4] r) { v = OptionalGetElement(o) r = Neg(v) },
        else_branch = e () => (float[3,4] r) { r = Abs(x) }>""",
    "resize to a size": 's = Shape(x) d = Add(s, s) y = Resize<mode="linear">(x, "", "", d)',
    "bfloat16": "b = Cast<to=16>(x) y = Cast<to=1>(b)",
    "int4 weights": "w = DequantizeLinear(packed, half) y = Mul(x, w)",
    "strings": "i = Cast<to=7>(x) s = Cast<to=8>(i) f = Cast<to=1>(s) y = Add(f, x)",
    "seeded noise": "n = RandomNormalLike<seed=7.0>(x) y = Add(x, n)",
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_what_onnx_runtime_runs_can_be_measured(build, rng, graph):
    model = build(
        f"g (float[3,4] x) => (float[A,B] y) {{ {GRAPHS[graph]} }}",
        opset=21,
        ir_version=10,
        **{"row": rng.random(4), "zero": 0, "three": 3, "half": 0.5, "packed": np.arange(4).astype(ml_dtypes.int4)},
    )
    inputs = {"x": rng.uniform(0.5, 1.5, (3, 4)).astype(np.float32)}
    exact = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
    np.testing.assert_allclose(precision.evaluate(model, inputs)["y"], exact, rtol=1e-5)
    gap = np.abs(precision.evaluate(precision.to_fp16(model), inputs)["y"] - exact).max()
    assert gap < 0.01 * np.abs(exact).max()
    assert precision.report(model, inputs).max_error.iloc[-1] == pytest.approx(gap, abs=1e-6)


def test_every_f16_result_is_rounded(build, rng):
    model = build(
        "g (float[99] x) => (float[99] y) { a = Add(x, c) b = Sub(a, c) m = Mul(b, c) y = Div(m, c) }", c=500.0
    )
    half, inputs = precision.to_fp16(model), {"x": rng.uniform(0, 200, 99).astype(np.float32)}
    with np.errstate(over="ignore"):
        expected = ReferenceEvaluator(half).run(None, inputs)[0]
    assert 0 < np.isinf(expected).sum() < 99
    np.testing.assert_array_equal(precision.evaluate(half, inputs)["y"], expected)


@pytest.mark.parametrize(
    "noise",
    [
        "RandomNormalLike(x)",
        "RandomUniformLike(x)",
        "RandomNormal<shape=[999]>()",
        "RandomUniform<shape=[999]>()",
        "Bernoulli(x)",
        "Dropout(x, half, training)",
    ],
)
def test_random_operators_give_both_sides_the_same_numbers(build, noise):
    model = build(
        f"g (float[999] x) => (float[999] y) {{ a = {noise} b = {noise} y = Sub(a, b) }}", half=0.5, training=True
    )
    inputs = {"x": np.full(999, 0.5)}
    assert precision.evaluate(model, inputs)["y"].std() > 0.3
    assert precision.report(model, inputs).relative_error.max() < 2e-3


@pytest.mark.parametrize("in_a_branch", [False, True])
def test_memory_does_not_grow_with_the_nodes(build, monkeypatch, in_a_branch):
    from workbench.precision.runtime import NodeRunner

    run = NodeRunner.run  # tracemalloc sees only arrays that NumPy allocated
    monkeypatch.setattr(NodeRunner, "run", lambda *arguments: [result.copy() for result in run(*arguments)])
    x = np.ones(100_000, np.float32)
    body = " ".join(f"v{at + 1} = Neg(v{at})" for at in range(100))
    if in_a_branch:
        body = f"""y = If(go) <then_branch = t () => (float[N] v100) {{ {body} }},
            else_branch = e () => (float[N] r) {{ r = Abs(v0) }}>"""
    model = build(f"g (float[N] v0) => (float[N] {'y' if in_a_branch else 'v100'}) {{ {body} }}", go=True)
    tracemalloc.start()
    try:
        precision.report(model, {"v0": x})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes < peak < 20 * x.nbytes


def test_a_file_with_external_data_is_evaluated(build, rng, tmp_path):
    x, w = rng.random((2, 64)), rng.random((64, 64))
    model = build("g (float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=w)
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True)
    np.testing.assert_allclose(precision.evaluate(tmp_path / "in.onnx", {"x": x})["y"], x @ w, rtol=1e-5)


def test_a_node_that_cant_run_is_named(build):
    model = build("g (float[2] x) => (float[2] y) { y = local.Mystery(x) }")
    with pytest.raises(WorkbenchError, match=r"can't run node 'y' \(Mystery\)"):
        precision.report(model, {"x": [1.0, 2.0]})
