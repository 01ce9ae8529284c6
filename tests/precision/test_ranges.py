"""A finite result stays finite, whatever the constants are."""

import numpy as np
import pytest

MASKS = {
    "product": "m = Cast<to=1>(hidden) bias = Mul(m, lowest) masked = Add(scores, bias)",
    "where": "masked = Where(hidden, lowest, scores)",
    "f16's own lowest": """m = Cast<to=1>(hidden) c = Constant<value_float=-65504.0>() bias = Mul(m, c)
        masked = Add(scores, bias)""",
    "Constant node": "c = Constant<value_float=-3e38>() masked = Where(hidden, c, scores)",
    "ConstantOfShape": """s = Shape(scores) c = ConstantOfShape<value=float[1] {-3e38}>(s)
        masked = Where(hidden, c, scores)""",
    "computed": "p = Pow(ten, nine) c = Neg(p) masked = Where(hidden, c, scores)",
    "cast from an integer": "c = Cast<to=1>(integer) masked = Where(hidden, c, scores)",
    "attribute": "m = Cast<to=1>(hidden) masked = Gemm<alpha=-1e9>(eye, m, scores)",
}


@pytest.mark.parametrize("mask", MASKS)
def test_a_fully_masked_row_stays_finite(build, convert, rng, mask):
    model = build(
        f"""g (float[4,4] x, bool[4,4] hidden) => (float[4,4] y) {{
            scores = Neg(x) {MASKS[mask]} weights = Softmax(masked) y = MatMul(weights, v) }}""",
        **{"lowest": -3e38, "ten": 10.0, "nine": 9.0, "integer": -(10**9), "eye": np.eye(4)},
        v=rng.random((4, 4)),
    )
    result = convert(model, {"x": rng.integers(20, 24, (4, 4)) * 1.0, "hidden": np.tri(4, dtype=bool)})
    assert result.error < 2e-3
    assert result.f32_nodes.isdisjoint({"scores", "y"})


EPSILONS = {
    "quotient": "a = Abs(x) d = Add(a, eps) r = Div(x, d)",
    "reciprocal": "a = Abs(x) d = Max(a, eps) i = Reciprocal(d) r = Mul(x, i)",
    "negative power": "a = Abs(x) d = Add(a, eps) i = Pow(d, minus_half) r = Mul(x, i)",
    "logarithm": "a = Abs(x) d = Add(a, eps) t = Transpose(d) u = Transpose(t) r = Log(u)",
    "clip": "a = Abs(x) d = Clip(a, eps, two) r = Log(d)",
    "one per channel": "a = Abs(x) d = Add(a, some_eps) r = Div(x, d)",
    "L2 norm": "n = ReduceL2(x, last) d = Max(n, eps) r = Div(x, d)",
    "down and up": "d = Mul(x, eps) a = Relu(d) r = Mul(a, huge)",
    "up and down": "d = Mul(x, huge) a = Relu(d) r = Div(a, huge)",
    "divided and restored": "d = Div(x, huge) t = Abs(d) r = Mul(t, huge)",
}


@pytest.mark.parametrize("use", EPSILONS)
def test_an_epsilon_keeps_its_effect(build, convert, use):
    model = build(
        f"g (float[2,3] x) => (float[2,3] y) {{ {EPSILONS[use]} y = Neg(r) }}",
        **{"eps": 1e-12, "some_eps": [1.0, 1e-12, 1e-9], "huge": 1e12, "minus_half": -0.5, "two": 2.0},
        last=[-1],
    )
    assert convert(model, {"x": [[0.0, 0.0, 0.0], [1.0, -0.5, 0.25]]}).error < 0.01


NORMS = {
    "RMS by Pow": "q = Pow(h, two) v = ReduceMean(q, last) e = Add(v, eps) s = Sqrt(e) n = Div(h, s)",
    "RMS by Mul": """q = Mul(h, h) v = ReduceSum(q, last) e = Add(v, eps) s = Sqrt(e) i = Reciprocal(s)
        n = Mul(h, i)""",
    "no epsilon": "v = ReduceSumSquare(h, last) s = Sqrt(v) n = Div(h, s)",
    "layer": """m = ReduceMean(h, last) c = Sub(h, m) q = Pow(c, two) v = ReduceMean(q, last)
        e = Add(v, eps) s = Sqrt(e) n = Div(c, s)""",
    "layer as TensorFlow writes it": """m = ReduceMean(h, last) c = Sub(h, m) q = Mul(c, c)
        v = ReduceMean(q, last) e = Add(v, eps) s = Sqrt(e) i = Reciprocal(s) g = Mul(i, gain)
        a = Mul(h, g) b = Mul(m, g) o = Sub(gain, b) n = Add(a, o)""",
    "fused": "n = LayerNormalization<epsilon=1e-12>(h, gain)",
}


@pytest.mark.parametrize("norm", NORMS)
def test_statistics_of_large_activations_stay_f32(build, convert, rng, norm):
    model = build(
        f"g (float[4,64] x) => (float[4,64] y) {{ h = Neg(x) {NORMS[norm]} y = MatMul(n, w) }}",
        **{"two": 2.0, "last": [-1], "eps": 1e-12, "gain": np.ones(64)},
        w=rng.normal(0, 0.1, (64, 64)),
    )
    result = convert(model, {"x": rng.uniform(-24000, 24000, (4, 64))})
    assert result.error < 0.01
    assert result.f32_nodes.isdisjoint({"h", "y"})


def test_a_layer_on_huge_values_runs_in_f32_on_f16_weights(build, convert, rng):
    model = build(
        "g (float[4,64] x) => (float[4,64] y) { h = Mul(x, huge) p = MatMul(h, w) y = Div(p, huge) }",
        huge=1e9,
        w=rng.normal(0, 0.1, (64, 64)),
    )
    result = convert(model, {"x": rng.random((4, 64))})
    assert result.stored["w"] == "float16"
    assert result.error < 2e-3


@pytest.mark.parametrize(("element", "stored"), [(1e-20, "float16"), (-np.inf, "float16"), (1e6, "float32")])
def test_only_weights_that_overflow_stay_f32(build, convert, rng, element, stored):
    weights = rng.normal(size=(300, 300))
    weights[-1, -1] = element
    model = build("g (float[300,300] x) => (float[300,300] y) { s = Add(x, w) y = Relu(s) }", w=weights)
    result = convert(model, {"x": np.zeros((300, 300))})
    assert result.stored["w"] == stored
    assert result.error < 4e-3


def test_sizes_computed_in_floats_stay_exact(build, convert, rng):
    model = build(
        """g (float[T] x) => (float[U] y) {
            h = Relu(x) n = Shape(h) f = Cast<to=1>(n) m = Mul(f, half) r = Floor(m) end = Cast<to=7>(r)
            y = Slice(h, start, end) }""",
        half=0.5,
        start=[0],
    )
    assert convert(model, {"x": rng.random(140_003)}).error < 1e-3


def test_an_integer_product_is_scaled_in_f32(build, convert, rng):
    model = build(
        """g (float[2,512] x) => (float[2,4] y) {
            q, scale, zero = DynamicQuantizeLinear(x) sum = MatMulInteger(q, w, zero) f = Cast<to=1>(sum)
            both = Mul(scale, w_scale) r = Mul(f, both) y = Add(r, bias) }""",
        w=rng.integers(0, 64, (512, 4), dtype=np.int8),
        w_scale=1e-4,
        bias=1.0,
    )
    assert convert(model, {"x": rng.random((2, 512))}).error < 2e-3


@pytest.mark.parametrize("policy", ["all", "upstream"])
def test_the_comparison_policies_say_when_they_lose_a_constant(build, convert, policy):
    model = build("g (float[2] x) => (float[2] y) { y = Mul(x, lowest) }", lowest=-3e38)
    with pytest.warns(UserWarning, match="'lowest'"):
        result = convert(model, {"x": [0.0, 1.0]}, policy=policy)
    assert result.error == np.inf
