"""The angle of a periodic function stays f32, and the network before it doesn't."""

import numpy as np
import pytest

from workbench import precision

FREQUENCIES = 10000.0 ** -np.linspace(0, 1, 32)
POSITIONS = np.arange(8000, 8192)


def test_ltx_video_model_is_the_published_formula():
    inputs = precision.ltx_video_inputs(8)
    frequencies = np.pi / 2 * 10000 ** (np.arange(341) / 340)
    angle = (frequencies[:, None] * (2 * inputs["grid"][0, :, None, :].astype(float) - 1)).reshape(1, 8, -1)
    result = precision.evaluate(precision.ltx_video_model(), inputs)["embedding"]
    # The model's own f32 angles, up to 31,416 before the shift, are 0.002 apart.
    np.testing.assert_allclose(result, np.concatenate([np.sin(angle), np.cos(angle)], -1), atol=5e-3)


def test_ltx_video_is_right_by_default(convert):
    result = convert(precision.ltx_video_model(), precision.ltx_video_inputs())
    assert 0 < result.error < 5e-4
    assert result.f32_nodes == {"unsqueeze", "multiply", "add", "transpose", "reshape", "sin", "cos"}


@pytest.mark.parametrize(("policy", "kept"), [("all", set()), ("upstream", {"add", "sin", "cos"})])
def test_ltx_video_is_lost_under_the_other_policies(convert, policy, kept):
    result = convert(precision.ltx_video_model(), precision.ltx_video_inputs(), policy=policy)
    assert result.error > 1.9
    assert result.f32_nodes == kept


ANGLES = {
    "outer MatMul": "c = Unsqueeze(p, one) r = Unsqueeze(f, zero) a = MatMul(c, r)",
    "outer Gemm": "c = Unsqueeze(p, zero) r = Unsqueeze(f, one) a = Gemm<transA=1, transB=1>(c, r)",
    "outer Einsum": 'a = Einsum<equation="i,j->ij">(p, f)',
    "expanded MatMul": """n = Shape(p) s = Concat<axis=0>(n, one, one) e = Expand(f, s)
        c = Reshape(p, s) m = MatMul(c, e) a = Squeeze(m, one)""",
    "cumulative sum": "o = Div(p, p) s = CumSum(o, axis) t = Add(s, p) c = Unsqueeze(t, one) a = Mul(c, f)",
    "computed frequencies": "l = Log(f) e = Exp(l) c = Unsqueeze(p, one) a = Mul(c, e)",
    "table of angles": "i = Sub(ids, first) t = Gather(table, i) c = Unsqueeze(p, one) a = Add(t, c)",
    "three coordinates": "c = Unsqueeze(p, one) t = Concat<axis=1>(c, c, c) a = MatMul(t, mix)",
    "sequence": "c = Unsqueeze(p, one) m = Mul(c, f) s = SequenceConstruct(m) a = SequenceAt(s, axis)",
}


@pytest.mark.parametrize("function", ["Sin", "Cos"])
@pytest.mark.parametrize("angle", ANGLES)
def test_every_way_to_an_angle_stays_f32(build, convert, angle, function):
    constants = {
        **{"f": FREQUENCIES, "zero": [0], "one": [1], "axis": 0, "first": 8000},
        **{"table": np.outer(POSITIONS, FREQUENCIES), "mix": np.eye(3)[:, np.arange(32) % 3] * FREQUENCIES},
    }
    model = build(
        f"""g (int64[T] ids) => (float[T,32] y) {{
            p = Cast<to=1>(ids) {ANGLES[angle]} w = {function}(a) y = Neg(w) }}""",
        **constants,
    )
    result = convert(model, {"ids": POSITIONS})
    assert result.error < 2e-3
    assert "y" not in result.f32_nodes


def test_tan_counts_as_periodic(build, convert):
    model = build("g (float[T] x) => (float[T] y) { a = Mul(x, pi) t = Tan(a) y = Neg(t) }", pi=np.pi)
    assert convert(model, {"x": np.arange(3000, 3100) + 0.125}).error < 1e-3


def test_fourier_features_of_coordinates_stay_f32(build, convert, rng):
    model = build(
        "g (float[N,2] x) => (float[N,64] y) { a = MatMul(x, b) s = Sin(a) y = Neg(s) }",
        b=rng.normal(0, 300, (2, 64)),
    )
    assert convert(model, {"x": rng.random((50, 2))}).error < 1e-3


def test_siren_weights_shrink(build, convert, rng):
    model = build(
        """g (float[N,2] x) => (float[N,1] y) {
            h1 = Gemm(x, w1, b1) a1 = Mul(h1, omega) s1 = Sin(a1)
            h2 = MatMul(s1, w2) a2 = Mul(h2, omega) s2 = Sin(a2) y = MatMul(s2, w3) }""",
        w1=rng.uniform(-0.5, 0.5, (2, 64)),
        b1=rng.uniform(-0.5, 0.5, 64),
        w2=rng.uniform(-0.01, 0.01, (64, 64)),
        w3=rng.uniform(-0.1, 0.1, (64, 1)),
        omega=30.0,
    )
    result = convert(model, {"x": rng.uniform(-1, 1, (50, 2))})
    assert result.f32_nodes == {"a1", "s1", "a2", "s2"}
    assert {name for name, dtype in result.stored.items() if dtype == "float32"} == {"omega"}
    assert result.error < 0.02


def test_snake_leaves_the_residual_stream_in_f16(build, convert, rng):
    model = build(
        """g (float[1,8,T] x) => (float[1,8,T] y) {
            c1 = Conv(x, w) c2 = Conv(c1, w) h = Add(c1, c2)
            a = Mul(h, alpha) s = Sin(a) q = Mul(s, s) d = Div(q, alpha) y = Add(h, d) }""",
        w=rng.normal(0, 0.3, (8, 8, 1)),
        alpha=rng.uniform(0.5, 2, (8, 1)),
    )
    result = convert(model, {"x": rng.normal(size=(1, 8, 40))})
    assert result.f32_nodes == {"a", "s"}
    assert result.stored["w"] == "float16"
    assert result.error < 0.02


def test_an_embedding_before_a_sine_shrinks(build, convert, rng):
    model = build(
        "g (int64[T] ids) => (float[T,64] y) { e = Gather(table, ids) y = Sin(e) }",
        table=rng.normal(size=(100, 64)),
    )
    assert convert(model, {"ids": [3, 99]}).stored == {"table": "float16"}


def test_a_vocoder_phase_is_kept_from_its_layer_on(build, convert):
    model = build(
        """g (float[T,8] x) => (float[T,1] y) {
            pitch = MatMul(x, w) offset = MatMul(x, v) step = Mul(pitch, rate)
            phase = CumSum(step, axis) a = Add(phase, offset) s = Sin(a) y = Neg(s) }""",
        w=np.full((8, 1), 0.25),  # exact in f16, so any error comes from the phase
        v=np.full((8, 1), 0.125),
        rate=1.1,
        axis=0,
    )
    result = convert(model, {"x": np.ones((4000, 8))})
    assert result.f32_nodes == {"step", "phase", "a", "s"}
    assert result.error < 2e-3


def test_positions_taken_from_an_activations_shape_leave_it_f16(build, convert, rng):
    model = build(
        """g (float[T,8] x) => (float[T,8] y) {
            h = Relu(x) n = Shape<end=1>(h) t = Squeeze(n) i = Range(zero, t, step) p = Cast<to=1>(i)
            c = Unsqueeze(p, one) s = Sin(c) y = Mul(h, s) }""",
        zero=0,
        step=1,
        one=[1],
    )
    result = convert(model, {"x": rng.random((5000, 8))})
    assert result.f32_nodes == {"p", "c", "s"}
    assert result.error < 2e-3
