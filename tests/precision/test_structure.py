"""Whatever the graph is made of, the result is valid, runs and has no redundant cast."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench import WorkbenchError, precision

LARGE = np.linspace(3000, 4000, 16)


@pytest.mark.parametrize(("size", "stored"), [(16, ["float32", "float16"]), (2000, ["float32"])])
def test_a_constant_shared_between_precisions(build, convert, rng, size, stored):
    model = build("g (float[N] x) => (float[N] y) { a = Mul(x, c) s = Sin(a) y = Mul(s, c) }", c=rng.random(size))
    result = convert(model, {"x": rng.uniform(0, 5000, size)})
    assert list(result.stored.values()) == stored
    assert result.error < 2e-3


def test_constant_nodes_shrink(build, convert, rng):
    model = build(
        """g (float[N,64] x) => (float[N,64] y) {
            h = MatMul(x, w) c = Constant<value_floats=[2.0]>() y = Mul(h, c) }"""
    )
    weights = onnx.numpy_helper.from_array(rng.normal(0, 0.1, (64, 64)).astype(np.float32))
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weights))
    result = convert(model, {"x": rng.random((3, 64))})
    assert result.model.ByteSize() < 0.52 * model.ByteSize()
    assert result.error < 4e-3


@pytest.mark.parametrize("condition", [True, False])
def test_angles_cross_into_and_out_of_branches(build, convert, condition):
    model = build(
        """g (float[N] x, bool c) => (float[N] y) {
            a = Mul(x, k)
            angle, value = If(c) <
                then_branch = t () => (float[N] r, float[N] v) { r = Add(a, k) s = Sin(a) v = Neg(s) },
                else_branch = e () => (float[N] r, float[N] v) { r = Cast<to=1>(a) s = Cos(a) v = Mul(s, k) }>
            w = Sin(angle) y = Add(w, value) }""",
        k=1.1,
    )
    result = convert(model, {"x": LARGE, "c": condition})
    assert result.error < 3e-3
    frame = precision.report(model, result.inputs)
    assert set(frame.precision[frame.node == "v"]) == {"f16"}
    taken = frame.graph.str.endswith("then_branch" if condition else "else_branch")
    assert frame.max_error[taken].notna().all()
    assert frame.max_error[~taken & (frame.graph != "")].isna().all()


@pytest.mark.parametrize("condition", ["go", '""'])
def test_a_loop_carries_its_phase_in_f32_and_its_state_in_f16(build, convert, rng, condition):
    model = build(
        f"""g (float[1,16] x, float[1,16] start) => (float[1,16] y) {{
            phase, state = Loop(trips, {condition}, start, x) <body = b
                (int64 i, bool again, float[1,16] p, float[1,16] h)
                => (bool more, float[1,16] q, float[1,16] n) {{
                    more = Identity(again) q = Add(p, step) s = Sin(p) m = MatMul(h, w) n = Add(m, s) }}>
            c = Cos(phase) y = Add(state, c) }}""",
        **{"trips": 20, "go": True, "step": 0.3},
        w=rng.normal(0, 0.1, (16, 16)),
    )
    result = convert(model, {"x": rng.random((1, 16)), "start": LARGE[None]})
    body = next(node for node in result.model.graph.node if node.op_type == "Loop").attribute[0].g
    assert [info.type.tensor_type.elem_type for info in body.input[2:]] == [1, 10]
    assert result.stored["w"] == "float16"
    assert result.error < 5e-3


def test_scan(build, convert):
    model = build(
        """g (float[T,1] x, float[1] start) => (float[T,1] y) {
            last, y = Scan(start, x) <num_scan_inputs=1, body = b
                (float[1] p, float[1] d) => (float[1] q, float[1] o)
                { q = Add(p, d) s = Sin(q) o = Neg(s) }> }"""
    )
    assert convert(model, {"x": LARGE[:, None], "start": [0.0]}).error < 1e-3


def test_local_functions(build, convert):
    model = build(
        """g (float[N] x) => (float[N] y) { a = Mul(x, k) y = local.wave(a) }
        <domain: "local", opset_import: ["" : 18]> wave (t) => (r) { s = Sin(t) r = Neg(s) }""",
        k=1.1,
    )
    assert convert(model, {"x": LARGE}).error < 1e-3


def test_operators_and_operands_with_no_f16_form(build, convert, rng):
    model = build(
        """g (float[1,1,4,4] x) => (float[1,1,H,W] y) {
            h = Relu(x) scales = Mul(base, two) r = Resize(h, "", scales)
            noise = RandomUniformLike<low=1.0, high=1.0>(r) y = Mul(r, noise) }""",
        base=[0.5, 0.5, 1.0, 1.0],
        two=2.0,
    )
    result = convert(model, {"x": rng.random((1, 1, 4, 4))})
    assert result.f32_nodes == {"scales", "noise"}
    np.testing.assert_allclose(result.in_runtime, result.exact, atol=1e-3)


def test_a_custom_operators_body_keeps_its_interface(build):
    model = build(
        """g (float[N] x) => (float[N] y) {
            y = local.Search(x) <decoder = d (float[N] x) => (float[N] logits) { logits = Mul(x, c) }> }""",
        c=2.0,
    )
    before, after = (version.graph.node[-1].attribute[0].g for version in (model, precision.to_fp16(model)))
    assert (after.input, after.output) == (before.input, before.output)
    assert [node.op_type for node in after.node] == ["Cast", "Mul", "Cast"]


def test_weights_after_a_custom_operator_shrink(build, convert, rng):
    model = build(
        "g (float[N,8] x) => (float[N,8] y) { a = com.microsoft.Gelu(x) h = MatMul(a, w) y = Relu(h) }",
        w=rng.random((8, 8)),
    )
    result = convert(model, {"x": rng.random((3, 8))})
    assert result.stored == {"w": "float16"}
    np.testing.assert_allclose(result.in_runtime, result.exact, atol=5e-3)


@pytest.mark.parametrize(
    "body",
    [
        "h = Relu(x) c = Cast<to=1>(h) y = Neg(c)",
        "h = Relu(x) y = Cast<to=1>(h)",
        "h = Relu(x) c = Cast<to=10>(h) n = Neg(c) f = Cast<to=1>(n) y = Add(f, h)",
        "h = Relu(x) c = Cast<to=11>(h) n = Neg(c) f = CastLike(n, h) s = Sin(f) y = Add(f, s)",
        "x_f16 = Relu(x) y_f16 = Neg(x_f16) y = Add(y_f16, x)",
        "t = Transpose(x) n = LpNormalization(t) y = Neg(n)",
    ],
)
def test_a_models_own_casts_and_names_are_worked_in(build, convert, rng, body):
    result = convert(build(f"g (float[N] x) => (float[N] y) {{ {body} }}"), {"x": rng.random(9)})
    assert result.error < 2e-3


def test_outputs_that_are_inputs_constants_or_read_again(build, convert, rng):
    model = build("g (float[N] x) => (float[N] y, float[N] h, float[N] x, float c) { h = Mul(x, c) y = Neg(h) }", c=0.1)
    result = convert(model, {"x": rng.random(9)})
    assert precision.evaluate(result.model, result.inputs)["c"] == np.float32(0.1)
    assert result.count("Cast") == 3


@pytest.mark.parametrize(("ir_version", "stored"), [(3, "float16"), (8, "float32")])
def test_weights_listed_as_inputs_shrink_only_where_they_cant_be_fed(build, convert, ir_version, stored):
    text = "g (float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }"
    result = convert(build(text, opset=8, ir_version=ir_version, w=[1.0, 2.0]), {"x": [3.0, 4.0]})
    assert result.stored == {"w": stored}
    assert result.error == 0


@pytest.mark.parametrize("dtype", ["STRING", "INT4", "BFLOAT16", "FLOAT16", "DOUBLE", "BOOL"])
def test_large_tensors_of_other_types_come_through(build, dtype):
    values = np.arange(2001) % 5
    element = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, dtype))
    table = (values.astype(str) if dtype == "STRING" else values).astype(element)
    model = build("g (float[2] x) => (float[2] y) { y = Neg(x) }", opset=21, ir_version=10)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    assert precision.to_fp16(model).graph.initializer == model.graph.initializer


@pytest.mark.filterwarnings("ignore:The model fails")
@pytest.mark.parametrize("held_by", ["initializer", "node"])
def test_sparse_constants(build, held_by):
    model = build("g (float[4] x) => (float[4] y) { a = Add(x, s) y = Neg(a) }")
    values, indices = onnx.numpy_helper.from_array(np.float32([2]), "s"), onnx.numpy_helper.from_array(np.array([1]))
    sparse = onnx.helper.make_sparse_tensor(values, indices, [4])
    if held_by == "node":
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["s"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    session = onnxruntime.InferenceSession(precision.to_fp16(model).SerializeToString())
    assert session.run(None, {"x": np.ones(4, np.float32)})[0].tolist() == [-1, -3, -1, -1]


def test_stale_shape_notes_are_dropped(build):
    model = build("g (float[4] x) => (float[4] y) <float[1] h> { h = Relu(x) y = Neg(h) }")
    onnx.checker.check_model(precision.to_fp16(model), full_check=True)


def test_a_model_that_fails_shape_inference_converts_with_a_warning(build):
    model = build("g (float[4] x) => (float[5] y) { y = Mul(x, c) }", c=2.0)
    with pytest.warns(UserWarning, match="fails onnx's full check"):
        assert precision.to_fp16(model).graph.initializer[0].data_type == onnx.TensorProto.FLOAT16


def test_keep_takes_nodes_and_operator_types(build, convert):
    model = build("g (float[2] x) => (float[2] y) { a = Exp(x) b = Div(a, k) c = Softsign(b) y = Neg(c) }", k=1000.0)
    assert convert(model, {"x": [15.0, 1.0]}).error == np.inf
    kept = convert(model, {"x": [15.0, 1.0]}, keep=["Exp", "b"])
    assert kept.f32_nodes == {"a", "b"}
    assert kept.error < 5e-3
    with pytest.raises(WorkbenchError, match=r"no node or operator.*Expo"):
        precision.to_fp16(model, keep=["Expo"])


def test_a_chain_far_deeper_than_the_recursion_limit(build):
    length = 10 * sys.getrecursionlimit()
    steps = " ".join(f"v{at + 1} = Add(v{at}, c)" for at in range(length))
    model = build(f"g (float[N] v0) => (float[N] y) {{ {steps} y = Sin(v{length}) }}", c=1.0)
    assert precision.to_fp16(model).graph.node == model.graph.node


STEPS = [
    *("Add({}, {})", "Mul({}, {})", "Max({}, {})", "Sin({})", "Tanh({})", "Transpose({})", "Cast<to=1>({})"),
    *("MatMul({}, w)", "Mul({}, c)", "Add({}, eps)", "LayerNormalization({}, c)", "CastLike({}, {})"),
    "If(go) <then_branch = t () => (float[4,4] r) {{ r = Cos({}) }}, "
    "else_branch = e () => (float[4,4] s) {{ s = Neg({}) }}>",
]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=8))
def test_random_graphs(build, convert, steps):
    rng = np.random.default_rng(0)
    body = " ".join(
        f"v{at + 1} = " + step.format(f"v{max(at - a, 0)}", f"v{max(at - b, 0)}")
        for at, (step, a, b) in enumerate(steps)
    )
    model = build(
        f"g (float[4,4] v0, bool go) => (float[4,4] v{len(steps)}) {{ {body} }}",
        **{"w": rng.normal(0, 0.5, (4, 4)), "c": rng.uniform(0.5, 1, 4), "eps": 1e-12},
    )
    result = convert(model, {"v0": rng.uniform(-1, 1, (4, 4)), "go": True})
    assert result.error < 0.02 * max(1, np.abs(result.exact).max())
