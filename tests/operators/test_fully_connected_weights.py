import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import workbench as wb
from workbench import ops
from workbench.operators.fully_connected.accuracy import layer_accuracy, read_layer
from workbench.operators.fully_connected.layouts import LAYOUTS, OSV16, OSV32, OSV64, WORDS
from workbench.operators.fully_connected.upstream import upstream_layout

WIDTHS = {OSV16: 16, OSV32: 32, OSV64: 64}
VALUES, SCALES = np.zeros((4, 128), np.uint8), np.ones(4)


def nibbles(n, k, signed):
    values = np.random.default_rng(n * k).integers(16, size=(n, k))
    return (values - 8).astype(np.int8) if signed else values.astype(np.uint8)


@pytest.mark.parametrize(("layout", "offset"), [(OSV16, 49), (OSV32, 49), (OSV64, 81)])
def test_the_worked_example(layout, offset):
    n, k = np.indices((128, 4))
    packed = ops.Int4Weights(((n + 3 * k) % 16).astype(np.uint8), np.ones(128), layout=layout).packed
    assert (packed.size, packed.ravel()[offset]) == (256, 0xA7)


@given(n=st.integers(1, 200), pairs=st.integers(1, 70), signed=st.booleans(), layout=st.sampled_from(list(WIDTHS)))
def test_upstreams_layouts_follow_the_formula(n, pairs, signed, layout):
    values, width = nibbles(n, 2 * pairs, signed), WIDTHS[layout]
    expected = np.zeros(-(-n // width) * width * pairs, np.uint8)
    for (row, k), value in np.ndenumerate(values):
        expected[row // width * width * pairs + k // 2 * width + row % width] |= int(value) % 16 << k % 2 * 4
    assert ops.Int4Weights(values, np.ones(n), layout=layout).packed.tobytes() == expected.tobytes()


def test_our_layout_keeps_eight_weights_of_a_channel_in_a_word():
    values = np.zeros((40, 16), np.uint8)
    values[33, 8:] = range(8)
    words = np.frombuffer(ops.Int4Weights(values, np.ones(40), layout=WORDS).packed.tobytes(), "<u4").reshape(2, 2, 32)
    assert (words[1, 1, 1], np.count_nonzero(words)) == (0x75316420, 1)


@given(st.integers(1, 150), st.integers(1, 100), st.booleans(), st.permutations(list(LAYOUTS)))
def test_weights_survive_every_way_of_repacking(n, k, signed, layouts):
    values = nibbles(n, k, signed)
    first = ops.Int4Weights(np.asfortranarray(values), np.ones(n), layout=layouts[0])
    packed = first.with_layout(layouts[1]).packed.ravel()
    again = ops.Int4Weights.from_packed(packed, (n, k), np.ones(n), layout=layouts[1], signed=signed)
    np.testing.assert_array_equal(again.unpack(), values, strict=True)
    np.testing.assert_array_equal(again.unpack(slice(n // 3, n - 1)), values[n // 3 : n - 1])


def test_many_chunks_are_packed_in_order_and_nothing_unpacked_is_kept():
    values = nibbles(1000, 4096, False)
    weights = ops.Int4Weights(values, np.ones(1000)).with_layout(WORDS)
    kept = [getattr(each, "array", each) for each in vars(weights).values()]
    assert sum(getattr(each, "nbytes", 0) for each in kept) < 0.52 * values.nbytes
    np.testing.assert_array_equal(weights.unpack(), values)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("group_size", [32, 128, None])
def test_quantize_rounds_to_the_nearest_level(signed, group_size):
    w = np.random.default_rng(0).normal(size=(70, 256))
    w[1], w[2], w[3] = 0, 5, abs(w[3]) + 10
    weights = ops.Int4Weights.quantize(w, group_size, signed=signed)
    size = group_size or 256
    steps, zeros = weights.scales.repeat(size, axis=1), weights.zero_points.repeat(256 if signed else size, axis=1)
    levels = ((np.arange(16) - 8 * signed)[:, None, None] - zeros) * steps
    np.testing.assert_allclose(abs(weights.dequantize() - w), abs(levels - w).min(axis=0), atol=1e-5)
    assert (abs(weights.dequantize() - w) <= abs(steps) * (1 if signed else 0.5) + 1e-5).all()
    assert (abs(weights.scales) <= abs(w).reshape(70, -1, size).max(axis=2) / 7.5 + 1e-6).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((VALUES + np.eye(4, 128, 3, np.uint8) * 16, SCALES), r"values\[0, 3\] is 16, outside the u4 range"),
        ((VALUES.astype(np.int8) + 8, SCALES), "is 8, outside the i4 range -8 to 7"),
        ((VALUES.astype(np.int8) - 9, SCALES), "is -9"),
        ((VALUES.astype(np.int64), SCALES), "uint8 .* not int64"),
        ((VALUES[0], SCALES), r"\[N, K\]"),
        ((VALUES[:0], SCALES), "N is 0"),
        (([[1], [1, 2]], SCALES), "equal length"),
        ((VALUES, np.ones((4, 3))), "3 groups in a row, which doesn't divide K = 128"),
        ((VALUES, np.ones((4, 16))), "is 8; it must be a multiple of 16"),
        ((VALUES, np.ones((2, 4))), r"scales is \[2, 4\]"),
        ((VALUES, None), "scales must hold real numbers"),
        ((VALUES, [1, 1, np.nan, 1]), r"scales\[2, 0\] is not a finite"),
        ((VALUES, SCALES, 16), "zero_points.* is 16"),
        ((VALUES, SCALES, -1), "zero_points.* is -1"),
        ((VALUES, SCALES, 7.5), "not a whole number"),
        ((VALUES, SCALES, np.nan), "not a whole number"),
        ((VALUES, SCALES, np.ones(5)), r"zero_points is \[5\]"),
        ((VALUES, SCALES, None, "osv64"), "no layout 'osv64'.*os_is_yx_osv64_isv2"),
    ],
)
def test_bad_weights_are_refused(arguments, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        ops.Int4Weights(*arguments)


def test_quantize_takes_a_short_last_group():
    w = np.random.default_rng(0).normal(size=(5, 203))
    weights = ops.Int4Weights.quantize(w, 128)
    assert (weights.shape, weights.scales.shape) == ((5, 203), (5, 2))
    assert (np.abs(weights.dequantize() - w) <= 0.501 * weights.scales.repeat(128, 1)[:, :203]).all()


def test_bad_floats_and_bad_bytes_are_refused():
    with pytest.raises(wb.WorkbenchError, match="K = 576 in groups of 128 needs 5"):
        ops.Int4Weights(np.ones((2, 576), np.uint8), np.ones((2, 4)), group_size=128)
    with pytest.raises(wb.WorkbenchError, match="NaN"):
        ops.Int4Weights.quantize(np.full((2, 32), np.nan), 32)
    with pytest.raises(wb.WorkbenchError, match="takes 4,096 uint8, but packed has 512"):
        ops.Int4Weights.from_packed(VALUES, (4, 128), SCALES)


@pytest.mark.parametrize(
    ("k", "n", "layout"), [(3584, 18944, OSV64), (18944, 3584, OSV16), (4096, 11008, OSV32), (576, 1800, OSV32)]
)
def test_upstreams_rule(k, n, layout):
    assert upstream_layout(k, n, compute_units=128) == layout


@pytest.fixture
def checkpoint(tmp_path):
    w = np.random.default_rng(0).normal(size=(48, 64)).astype(ml_dtypes.bfloat16)
    path = tmp_path / "my model é.safetensors"
    save_file({"mlp.up.weight": w, "norm.weight": np.ones(64, np.float32), "packed": VALUES}, path)
    return path, w


def test_a_users_layer_is_read_and_its_errors_reported(checkpoint):
    path, w = checkpoint
    for name in (None, "mlp.up", "mlp.up.weight"):
        assert read_layer(path, name)[1].tobytes() == w.tobytes()
    errors = layer_accuracy(path, device="cpu").query("activations == 'normal'")
    assert set(errors["group_size"]) == {32, 64}
    # 16 levels over about 4.5 standard deviations leave 4.5 / 15 / sqrt(12) = 0.087; 255 over 5 leave 0.006.
    assert errors["error"].between(0.07, 0.1).all()
    assert errors.query("dynamic_group > 0")["activation_error"].between(0.004, 0.008).all()


def test_a_bad_file_or_layer_is_explained(checkpoint, tmp_path):
    path, _ = checkpoint
    (tmp_path / "torn").write_bytes(path.read_bytes()[:-100])
    for arguments, message in [
        ((path, "mlp.upp"), r"nearest matrices are mlp\.up\.weight"),
        ((path, "norm"), "must be a matrix"),
        ((path, "packed"), "is U8"),
        ((tmp_path,), "not a file"),
        ((tmp_path / "torn",), "Is the download whole"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            read_layer(*arguments)
