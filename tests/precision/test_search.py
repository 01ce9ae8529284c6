"""With samples, the converter finds what else must stay f32, or writes nothing."""

import math

import numpy as np
import onnx
import pandas as pd
import pytest

from workbench import WorkbenchError, precision


def found(frame):
    return dict(frame.loc[frame.evidence != "", ["node", "reason"]].to_numpy())


def relative_error(model, half, sample):
    exact, rounded = (precision.evaluate(version, sample)["y"] for version in (model, half))
    return np.abs(exact - rounded).max() / np.abs(exact).max()


@pytest.fixture
def network(build, rng):
    """Twelve harmless layers, with the given nodes from `a` to `b` in the middle."""

    def make(middle):
        def layers(stem, first):
            inputs = [first, *(f"{stem}{at}" for at in range(5))]
            return " ".join(
                f"m{stem}{at} = MatMul({x}, w{stem}{at}) {stem}{at} = Tanh(m{stem}{at})" for at, x in enumerate(inputs)
            )

        return build(
            f"""g (float[N,64] x) => (float[N,64] y) {{
                {layers("p", "x")} a = Neg(p5) {middle} {layers("q", "b")} y = Neg(q5) }}""",
            **{f"w{stem}{at}": rng.normal(0, 0.125, (64, 64)) for stem in "pq" for at in range(6)},
            **{"large": 2000.0, "small": 5e-4, "wide": 2000 * np.linalg.qr(rng.normal(size=(64, 64)))[0]},
        )

    return make


@pytest.fixture
def sample(rng):
    return {"x": rng.normal(size=(8, 64)).astype(np.float32)}


OVERFLOW = "u = Mul(a, large) v = MatMul(u, wide) t = Mul(v, small) b = Mul(t, small)"
FAULTS = {
    "overflow": (OVERFLOW, {"v", "t"}, "overflows"),
    "underflow": ("u = Mul(a, small) v = Mul(u, small) t = Mul(v, large) b = Mul(t, large)", {"v", "t"}, "underflows"),
    "cancellation": ("u = Add(a, large) b = Sub(u, large)", {"u", "b"}, "loses accuracy"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_nodes_at_fault_are_kept(network, sample, tmp_path, fault):
    middle, nodes, reason = FAULTS[fault]
    onnx.save(model := network(middle), tmp_path / "in.onnx")
    assert not relative_error(model, precision.to_fp16(model), sample) < 0.03
    frame = precision.convert_file(tmp_path / "in.onnx", tmp_path / "out.onnx", inputs=sample)
    assert found(frame) == dict.fromkeys(nodes, f"{reason} on the samples")
    half = onnx.load(tmp_path / "out.onnx")
    assert half == precision.to_fp16(model, inputs=sample)
    assert half.ByteSize() < 0.52 * model.ByteSize()
    assert frame.output_error.max() == pytest.approx(relative_error(model, half, sample))
    assert frame.output_error.max() < 0.01


def test_two_faults_of_which_one_hides_the_other(network, sample):
    model = network(OVERFLOW.replace("b =", "c =") + " d = Add(c, large) b = Sub(d, large)")
    assert found(precision.report(model, sample, tolerance=0.01)).keys() == {"v", "t", "d", "b"}
    assert found(precision.report(model, sample, tolerance=math.inf)).keys() == {"v", "t"}


def test_a_sound_model_is_left_as_the_rules_have_it(network, sample):
    model = network("b = Neg(a)")
    assert precision.to_fp16(model, inputs=sample) == precision.to_fp16(model)


def test_every_sample_counts(build):
    model = build("g (float[1] x) => (float[1] y) { e = Exp(x) y = Mul(e, c) }", c=1e-3)
    assert found(precision.report(model, {"x": [1.0]}, tolerance=0.01)) == {}
    assert found(precision.report(model, [{"x": [1.0]}, {"x": [15.0]}], tolerance=0.01)).keys() == {"e", "y"}


def test_an_overflow_in_an_early_iteration_of_a_loop(build):
    model = build(
        """g (float[1] x) => (float[1] y) {
            y = Loop(trips, "", x) <body = b (int64 i, bool go, float[1] p) => (bool more, float[1] q) {
                more = Identity(go) square = Mul(p, p) q = Mul(square, c) }> }""",
        trips=3,
        c=1e-3,
    )
    assert found(precision.report(model, {"x": [300.0]}, tolerance=0.01)).keys() == {"square", "q"}


def test_weights_are_kept_only_within_the_allowed_size(network, sample):
    model = network("b = Neg(a)")
    with pytest.raises(precision.ToleranceError, match=r"'y' has an error of .* 75% of their size"):
        precision.to_fp16(model, inputs=sample, tolerance=1e-6)
    assert relative_error(model, precision.to_fp16(model, inputs=sample, tolerance=1e-6, max_size=1), sample) <= 1e-6


def test_a_users_own_metric(network, sample):
    def signs_changed(exact, rounded):
        return np.mean(np.sign(exact) != np.sign(rounded))

    frame = precision.report(network(FAULTS["cancellation"][0]), sample, metric=signs_changed, tolerance=0.02)
    assert found(frame).keys() == {"u", "b"}
    assert frame.metric.iloc[-1] == "custom"


def test_the_command_says_what_it_kept_or_writes_nothing(network, sample, tmp_path, run):
    onnx.save(network(OVERFLOW), tmp_path / "in.onnx")
    np.savez(tmp_path / "x.npz", **sample)
    files = (tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--report", tmp_path / "r.csv")
    files += ("--inputs", tmp_path / "x.npz") * 2
    failed = run(*files, "--tolerance", 1e-6)
    assert failed.exit_code == 1
    assert "Nothing was written" in failed.output
    assert {path.name for path in tmp_path.iterdir()} == {"in.onnx", "x.npz"}
    passed = run(*files)
    assert passed.exit_code == 0
    assert "Kept v (MatMul), which overflows on the samples: its result reaches" in passed.output
    assert pd.read_csv(tmp_path / "r.csv").evidence.count() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": -1}, "from 0 up"),
        ({"tolerance": math.nan}, "from 0 up"),
        ({"metric": "rms"}, "auto, max, spectral"),
        ({"max_size": 75}, "from 0.5 to 1"),
        ({"inputs": None, "tolerance": 0.1}, "needs sample inputs"),
        ({"inputs": []}, "dictionary"),
        ({"inputs": {"x": [-1.0]}}, "f32 model's output 'y' is NaN on sample 1"),
        ({"atol": 1}, "no option 'atol'"),
    ],
)
def test_bad_requests(build, options, message):
    model = build("g (float[1] x) => (float[1] y) { y = Sqrt(x) }")
    with pytest.raises(WorkbenchError, match=message):
        precision.to_fp16(model, **{"inputs": {"x": [1.0]}, **options})


def test_the_spectral_error_ignores_phase_but_not_pitch_or_level():
    time = np.arange(48000) / 24000
    tone = np.sin(2 * np.pi * 440 * time)
    assert precision.spectral_error(tone, np.cos(2 * np.pi * 440 * time)) < 0.05
    assert precision.spectral_error(tone, 1.25 * tone) == pytest.approx(0.25)
    assert precision.spectral_error(tone, np.sin(2 * np.pi * 880 * time)) == pytest.approx(2**0.5, rel=0.01)
    assert precision.spectral_error(tone, tone[1:]) == precision.spectral_error(tone, tone * np.nan) == math.inf


def test_speech_is_judged_by_its_spectrum_with_the_same_noise_and_durations(build, rng):
    model = build(
        """g (float[8] x) => (float[1,1,T] y) {
            h = MatMul(x, v) d = Ceil(h) n = Cast<to=7>(d) shape = Concat<axis=0>(ones, n) z = ConstantOfShape(shape)
            noise = RandomNormalLike(z) y = ConvTranspose<strides=[64]>(noise, w) }""",
        ones=[1, 1],
        v=np.eye(8)[:, :1],
        w=rng.normal(size=(1, 1, 128)),
    )
    sample = {"x": [100.01] * 8}  # 101 frames, but 100 in f16
    with pytest.warns(UserWarning, match="1 duration"):
        frame = precision.report(model, sample, tolerance=0.002)
    assert (found(frame), frame.metric.iloc[-1]) == ({}, "spectral")
    assert found(precision.report(model, sample, tolerance=0.002, metric="max")).keys() == {"h"}


def test_the_default_tolerance_for_audio_allows_for_what_f32_itself_cant_repeat(build, rng, tmp_path):
    text = """g (float[1,1,200] x) => (float[1,1,T] y) {
        a = Mul(x, gain) s = Sin(a) y = ConvTranspose<strides=[64]>(s, w) }"""

    def tolerance(gain):
        onnx.save(build(text, gain=gain, w=rng.normal(size=(1, 1, 128))), tmp_path / "in.onnx")
        inputs = {"x": rng.random((1, 1, 200))}
        return precision.convert_file(tmp_path / "in.onnx", tmp_path / "out.onnx", inputs=inputs).tolerance.iloc[-1]

    assert tolerance(10.0) == 0.05
    with pytest.warns(UserWarning, match="one part in a million"):
        assert 0.05 < tolerance(2e5) < 0.5
