"""Divisions, roots, logarithms, spectra and durations hold without samples. Each case fails under the policy `all`."""

import numpy as np
import pytest

from workbench import precision

pytestmark = pytest.mark.filterwarnings("ignore:Policy 'all'")

POLES = {
    "quotient of products": ("n = Mul(a, a) d = Mul(a, b) r = Div(n, d)", 1e-4, 2e-4),
    "reciprocal": ("d = Mul(a, b) i = Reciprocal(d) r = Mul(i, a)", 1e-3, 2e-3),
    "negative power": ("d = Mul(a, b) r = Pow(d, minus_half)", 1e-4, 2e-4),
    "magnitude": ("p = Mul(a, a) q = Pow(b, two) s = Add(p, q) r = Sqrt(s)", 300.0, 400.0),
    "discriminant": ("p = Mul(a, b) q = Mul(a, a) s = Sub(p, q) r = Sqrt(s)", 1.0, 1.0001),
    "fractional power": ("s = Sub(b, a) r = Pow(s, half)", 1.0, 1.0001),
    "log of a softmax": ("c = Concat<axis=0>(a, b) s = Softmax(c) r = Log(s)", 0.0, 30.0),
    "log of a sigmoid's complement": ("s = Sigmoid(a) c = Sub(one, s) r = Log(c)", 10.0, 0.0),
    "log of a sum of exponentials": ("e = Exp(a) s = ReduceSum(e) r = Log(s)", -20.0, 0.0),
    "phase": ("y_ = Mul(a, a) x_ = Mul(a, b) q = Div(y_, x_) r = Atan(q)", 1e-4, 2e-4),
    "arc cosine": ("c = Mul(a, b) r = Acos(c)", 0.9999, 1.0),
}
CONSTANTS = {"one": 1.0, "two": 2.0, "half": 0.5, "minus_half": -0.5, "eps": 1e-3}


@pytest.mark.parametrize("pole", POLES)
def test_an_unguarded_operand_stays_f32(build, convert, pole):
    body, a, b = POLES[pole]
    model = build(f"g (float[1] a, float[1] b) => (float[N] y) {{ {body} y = Neg(r) }}", **CONSTANTS)
    safe, everything = (convert(model, {"a": [a], "b": [b]}, policy=policy) for policy in ("safe", "all"))
    scale = np.abs(safe.exact).max()
    assert safe.error < 1e-3 * scale
    assert everything.error > 0.1 * scale


@pytest.mark.parametrize(
    "body",
    [
        "y = Div(h, two)",
        "a = Abs(h) d = Add(a, one) y = Div(h, d)",
        "n = Neg(h) e = Exp(n) d = Add(e, one) y = Reciprocal(d)",
        "q = Mul(h, h) d = Add(q, eps) y = Sqrt(d)",
        "d = Max(h, eps) y = Log(d)",
        "d = Clip(h, eps) t = Transpose(d) y = Log(t)",
        "y = Pow(h, two)",
    ],
)
def test_a_guarded_operand_goes_to_f16(build, convert, body):
    model = build(f"g (float[3] x) => (float[3] y) {{ h = Neg(x) {body} }}", **CONSTANTS)
    result = convert(model, {"x": [0.0, 1.0, -2.0]})
    assert result.f32_nodes == set()
    assert result.error < 5e-3


def test_the_layer_before_a_pole_shrinks(build, convert, rng):
    model = build(
        "g (float[2,64] x) => (float[2,64] y) { h = MatMul(x, w) s = Softmax(h) y = Log(s) }",
        w=rng.normal(size=(64, 64)),
    )
    result = convert(model, {"x": rng.normal(size=(2, 64))})
    assert result.f32_nodes == {"s", "y"}
    assert result.stored == {"w": "float16"}
    assert result.error < 0.05


WINDOW = np.hanning(65)[:-1]
ANGLES = 2 * np.pi * np.outer(np.arange(33), np.arange(64)) / 64
SPECTRA = {
    "STFT": """u = Unsqueeze(s, last) z = STFT(u, hop, window) t = Transpose<perm=[3,0,2,1]>(z)
        re = Gather(t, first) im = Gather(t, second)""",
    "Conv": "u = Unsqueeze(s, middle) re = Conv<strides=[16]>(u, cosines) im = Conv<strides=[16]>(u, sines)",
}


@pytest.mark.parametrize("transform", SPECTRA)
@pytest.mark.parametrize(
    "feature",
    [
        "q = Div(im, re) f = Atan(q)",
        "p = Pow(re, two) q = Pow(im, two) m = Add(p, q) b = MatMul(bank, m) c = Max(b, floor) f = Log(c)",
    ],
    ids=["phase", "log mel"],
)
def test_a_spectrum_stays_f32_from_its_signal_to_its_features(build, convert, rng, transform, feature):
    model = build(
        f"""g (float[1,T] x) => (float[1,33,F] y) {{
            s = Mul(x, gain) {SPECTRA[transform]} {feature} y = Conv(f, w) }}""",
        **{"gain": 30.1, "last": [-1], "middle": [1], "hop": 16, "first": 0, "second": 1, "two": 2.0, "floor": 1e-4},
        **{"cosines": (np.cos(ANGLES) * WINDOW)[:, None], "sines": (np.sin(ANGLES) * WINDOW)[:, None]},
        **{"window": WINDOW, "bank": np.eye(33), "w": np.eye(33)[..., None]},
    )
    inputs = {"x": np.sin(0.3 * np.arange(512))[None] + rng.normal(0, 1e-3, (1, 512))}
    result = convert(model, inputs)
    assert result.error < 0.01
    assert result.stored["w"] == "float16"
    assert convert(model, inputs, policy="all").error > 0.5


def test_a_predicted_spectrum_stays_f32_to_its_waveform(build, convert, rng):
    model = build(
        """g (float[1,4,T] m, float[1,4,T] p) => (float[1,1,U] y) {
            e = Exp(m) c = Cos(p) s = Sin(p) re = Mul(e, c) im = Mul(e, s) z = Concat<axis=1>(re, im)
            w = ConvTranspose<strides=[2]>(z, basis) y = Mul(w, gain) }""",
        basis=rng.normal(size=(8, 1, 8)),
        gain=4.0,
    )
    inputs = {"m": rng.uniform(0, 12, (1, 4, 50)), "p": rng.uniform(-3, 3, (1, 4, 50))}
    assert convert(model, inputs).error < 1
    assert convert(model, inputs, policy="all").error == np.inf


def test_durations_add_up_exactly_past_2048_frames(build, convert):
    model = build(
        """g (float[N] x) => (float[N,T] y) {
            h = Relu(x) d = Ceil(h) total = ReduceSum<keepdims=0>(d) n = Cast<to=7>(total) r = Range(zero, n, one)
            frames = Cast<to=1>(r) ends = CumSum(d, zero) e = Unsqueeze(ends, last) m = Less(frames, e)
            y = Cast<to=1>(m) }""",
        zero=0,
        one=1,
        last=[-1],
    )
    result = convert(model, {"x": np.full(9, 1000.5)})
    assert result.error == 0
    assert precision.report(model).set_index("node").reason["ends"] == "size, position or index"
