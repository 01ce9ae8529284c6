import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench import ops
from workbench.backends.opencl.held_ptx import released
from workbench.devices.shared_memory import MemoryFile
from workbench.dispatch import calling
from workbench.kernel.bundled import BUNDLED_KERNELS
from workbench.kernel.planning import Planner
from workbench.operators.fully_connected.baselines import baselines
from workbench.operators.fully_connected.layer import Layer, layer_of
from workbench.operators.fully_connected.layouts import LAYOUTS, OSV16, OSV32, OSV64, WORDS
from workbench.operators.fully_connected.problems import checked_kernel, make_kernel, narrowed
from workbench.operators.fully_connected.shortlists import shortlist
from workbench.operators.fully_connected.spaces import legal_space
from workbench.operators.fully_connected.upstream import upstream_config
from workbench.operators.fully_connected.warpgroups import Tile, legal_tiles

DECODE = {"PATH": "decode", "TILE_M": 2, "TILE_N": 4, "TILE_K": 32, "BLOCKS": 4, "WG": 16, "SPLIT": 2}
# OpenVINO's shape: a group makes 64 rows by 32 outputs, so it reads one half of a 64-wide block.
PREFILL = {"PATH": "prefill", "TILE_M": 4, "TILE_N": 4, "TILE_K": 32, "BLOCKS": 8, "WG": 128, "SPLIT": 1}
# Each layout meets both types of weight and of activation, with and without quantization.
MIXES = [
    (OSV16, True, "float16", 32),
    (OSV32, True, "float32", 64),
    (OSV64, False, "float16", 128),
    (WORDS, True, "float32", 128),
    (OSV16, False, "float32", 0),
    (OSV32, False, "float16", 0),
    (OSV64, True, "float32", 0),
    (WORDS, False, "float16", 0),
]


def layer_data(m, k, n, *, signed=False, dtype="float32", group=128):
    rng = np.random.default_rng(m * k + n)
    values, zeros = (rng.integers(16, size=(n, count)) - 8 * signed for count in (k, k // group))
    x, scales = rng.normal(size=(m, k)).astype(dtype), rng.normal(size=zeros.shape).astype(np.float32)
    return x, values.astype(np.int8 if signed else np.uint8), scales, zeros


def model(x, values, scales, zeros, dynamic_group=0, bias=0):
    """The definition, with integer dot products. It shares no code with the operator."""
    n, k = values.shape

    def for_each_k(array):
        array = np.broadcast_to(array, n) if np.ndim(array) == 0 else np.asarray(array)
        return array.reshape(n, -1).repeat(k // (array.size // n), axis=1)

    centred, scale = values.astype(int) - for_each_k(zeros).astype(int), for_each_k(scales).astype(float)
    if not dynamic_group:
        return x.astype(float) @ (centred * scale).T + bias
    y = 0
    for start in range(0, k, dynamic_group):
        part = x[..., start : start + dynamic_group].astype(np.float32)
        step = np.maximum(np.float32(0.001), abs(part).max(axis=-1, keepdims=True)) / np.float32(127)
        q = np.clip(np.rint(part / step), -127, 127).astype(int)
        y = y + q @ centred[:, start : start + dynamic_group].T * scale[:, start] * step
    return y + bias


def assert_close(y, expected):
    rtol = 1e-3 if y.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(y, expected, rtol=rtol, atol=2e-6 * abs(expected).max())


def checked(device, layout, signed, dtype, dynamic_group, *, m=11, k=256, n=95):
    x, *parts = layer_data(m, k, n, signed=signed, dtype=dtype)
    weights = ops.Int4Weights(*parts, layout)
    kernel = checked_kernel(x, weights, layer_of(x, weights, dynamic_group, [layout]), device, weights.with_layout)
    assert_close(kernel.args["y"].expect, model(x, *parts, dynamic_group, kernel.args["bias"]))
    return kernel


def assert_all_pass(device, configs_of, mixes):
    """Through the tuner, which also finds unwritten outputs and writes to padded channels."""

    def kernel_at(mix):
        kernel = checked(device, *mixes[mix])
        return narrowed(kernel, [kernel.default | each for each in configs_of(mixes[mix][3])], mixes[mix][:1])

    frame = wb.sweep(kernel_at, [{"mix": mix} for mix in range(len(mixes))], device=device, store=None).frame
    assert set(frame["status"]) == {"ok"}, frame["message"].unique()
    return frame


def both_paths(dynamic_group):
    return [config | {"MATH": "int" if dynamic_group else "float"} for config in (DECODE, PREFILL)]


def test_both_opencl_kernels_read_every_layout():
    assert_all_pass(wb.find_device("cpu"), both_paths, MIXES)


def tensor_config(path, kind, rows, step, blocks, *, layers=1, split=1):
    tile = {"TILE_M": rows, "TILE_N": 16 if kind == "wgmma" else 32, "TILE_K": step}
    return {"PATH": path, "MATH": kind, **tile, "BLOCKS": blocks, "WG": 32 * blocks * layers, "SPLIT": split}


TENSOR_CONFIGS = [
    tensor_config("decode", "mma", 8, 32, 2, layers=2),
    tensor_config("decode", "mma", 32, 128, 1, layers=4, split=2),
    tensor_config("prefill", "mma", 64, 128, 4, split=2),
    tensor_config("prefill", "wgmma", 96, 128, 12),
    tensor_config("prefill", "wgmma", 48, 128, 4, layers=2, split=8),
]


@pytest.mark.parametrize("mix", [*MIXES[:4], MIXES[5], MIXES[7], (OSV64, True, "float16", 0)], ids=str)
@pytest.mark.parametrize(("k", "n"), [(256, 95), (1920, 480)])
def test_every_kernel_of_a_gpu_reads_every_layout(gpu, mix, k, n):
    kernel = checked(gpu, *mix, m=241, k=k, n=n)
    configs = [kernel.default | each for each in [*both_paths(mix[3]), *TENSOR_CONFIGS]]
    legal = [config for config in configs if config in kernel.space]
    assert len(legal) == len(configs) or gpu.compute_capability != (9, 0)
    assert_none_fails(narrowed(kernel, legal, mix[:1]), gpu)


def wgmma_tiles(gpu, layout, m, k, n, group, dynamic_group, keep, *, signed=False):
    """Returns a kernel over the tiles that `keep` accepts."""
    x, *parts = layer_data(m, k, n, signed=signed, dtype="float16", group=group)
    weights = ops.Int4Weights(*parts, layout)
    layer = layer_of(x, weights, dynamic_group, [layout])
    kernel = checked_kernel(x, weights, layer, gpu, weights.with_layout)
    return narrowed(kernel, [tile.config for tile in legal_tiles(layer) if keep(tile)], [layout])


@pytest.mark.parametrize("layout", range(4))
@pytest.mark.parametrize("step", [128, 256])
@pytest.mark.parametrize("quantized", [False, True])
def test_every_wgmma_tile_over_many_steps(hopper_gpu, quantized, step, layout):
    """A tile's size picks its layout and its split. In groups of 32 or 64, the last step is short."""

    def keep(tile):
        in_layout = (tile.rows // 16 + tile.warps // 4 + tile.layers) % 4 == layout
        return tile.step == step and in_layout and tile.split == tile.rows % 5 % 3 + 1

    group = (128, 32, 64, 128)[(layout + step // 256) % 4]
    sizes = (275, 2944 + group % 128, 479 - layout // 2, group, group * quantized)
    assert_none_fails(wgmma_tiles(hopper_gpu, list(LAYOUTS)[layout], *sizes, keep, signed=step == 256), hopper_gpu)


@pytest.mark.parametrize(("m", "dynamic_group"), [(3, 64), (291, 64), (291, 0)])
def test_a_work_group_does_one_job_after_another(hopper_gpu, m, dynamic_group):
    """The last wave's few tiles are split, or not. A long K brings in the copy engine, and eight warps take turns."""

    def keep(tile):
        sizes = (tile.rows, tile.warps, tile.layers) in ((16, 4, 1), (112, 8, 1), (64, 4, 2))
        return sizes and tile.step == 128 and tile.split in (1, 5, 16)

    n = 64 * (2 * hopper_gpu.compute_units + 3) - 5
    assert_none_fails(wgmma_tiles(hopper_gpu, OSV64, m, 832, n, 64, dynamic_group, keep), hopper_gpu)


@pytest.mark.parametrize("dynamic_group", [0, 32])
@pytest.mark.parametrize(("m", "rows", "warps"), [(7, 16, 4), (23, 32, 8), (85, 48, 4)])
def test_wgmma_splits_k_in_every_way_even_more_than_it_has_steps(hopper_gpu, m, rows, warps, dynamic_group):
    def keep(tile):
        return (tile.rows, tile.step, tile.warps) == (rows, 256, warps) and tile.layers == 2 - tile.split % 2

    assert_none_fails(wgmma_tiles(hopper_gpu, WORDS, m, 2208, 203, 32, dynamic_group, keep), hopper_gpu)


@pytest.mark.parametrize("path", ["prefill", "fused"])
def test_wgmma_rounds_the_nearest_f16_to_each_tie_as_the_definition_does(hopper_gpu, path):
    """A row's largest value has each of f16's mantissas in turn."""
    steps = np.arange(1024, 2048, dtype=np.float32)[:, None] / np.float32(127)
    x = (steps * np.minimum(np.arange(128) + 0.5, 127) * (-1) ** np.arange(128)).astype(np.float16)
    y = ops.fully_connected(x, identity(), dynamic_group=128, device=hopper_gpu, config={"PATH": path, "MATH": "wgmma"})
    assert np.array_equal(np.rint(y / steps), np.rint(x / steps))


@pytest.mark.parametrize("path", ["prefill", "fused"])
def test_wgmma_rounds_half_to_even_and_nan_and_inf_spoil_only_their_rows(hopper_gpu, path):
    x = np.random.default_rng(0).integers(-254, 255, (21, 128)).astype(np.float16) / 2
    x[:, 9], x[1] = 127, x[1] * 1e-6
    x[2, 100], x[3, 5], x[12, 77] = np.nan, np.inf, -np.inf
    y = ops.fully_connected(x, identity(), dynamic_group=128, device=hopper_gpu, config={"PATH": path, "MATH": "wgmma"})
    finite = np.isfinite(x).all(axis=1)
    assert np.array_equal(y[finite], model(x[finite], np.eye(128), 1, 0, 128).astype(np.float16))
    assert not np.isfinite(y[~finite]).any()


def test_zero_points_in_finer_groups_than_the_activations_on_a_gpu(gpu):
    for m in (5, 300):
        x, values, scales, zeros = layer_data(m, 2560, 37, dtype="float16", group=32)
        y = ops.fully_connected(x, ops.Int4Weights(values, scales[:, :1], zeros), dynamic_group=128, device=gpu)
        assert_close(y, model(x, values, scales[:, :1], zeros, 128))


def assert_none_fails(kernel, device):
    frame = wb.tune(kernel, device=device).frame
    assert not frame.query("status != 'ok'")[[*kernel.space.names, "message"]].values.tolist()


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("group", [16, 32, 48, 96, 384, 1152])
def test_a_gpus_defaults_with_scales_of_any_size_and_zero(gpu, group, quantized):
    dynamic_group = math.gcd(group, 32) * quantized
    for m in (1, 31, 240, 512):
        x, values, scales, zeros = layer_data(m, 1152, 161, dtype="float16", group=group)
        scales *= np.random.default_rng(0).choice(np.float32([0, 1e-30, 1e-6, 1, 5]), scales.shape)
        y = ops.fully_connected(x, ops.Int4Weights(values, scales, zeros), dynamic_group=dynamic_group, device=gpu)
        assert_close(y, model(x, values, scales, zeros, dynamic_group))


def test_a_group_of_one_item_multiplies_every_layout_in_16_bits():
    def lone_items(dynamic_group):
        rows, channels = {32: (1, 8), 64: (2, 4), 128: (8, 16)}[dynamic_group]
        return [{"MATH": "int", "WG": 1, "TILE_M": rows, "TILE_N": channels}]

    device = wb.find_device("cpu")
    assert_all_pass(device, lone_items, MIXES[:4])
    assert wb.sanitize(checked(device, *MIXES[2], m=5, k=128, n=65).variant(**lone_items(128)[0])).empty


def test_every_c_instruction_set_reads_every_kind_of_layout():
    device = wb.find_device("native")
    first, *others = checked(device, *MIXES[0]).space.values["ISA"]
    assert_all_pass(device, lambda _: [{"ISA": first}], MIXES[:3] + MIXES[-2:])
    assert_all_pass(device, lambda _: [{"ISA": isa, "TILE_M": 2, "BLOCKS": 4} for isa in others], MIXES[3:5])


def test_many_rows_share_unpacked_weights_on_an_intel_cpu():
    device = wb.find_device("native")
    kernel = checked(replace(device, vendor="GenuineIntel"), *MIXES[4], m=101)
    assert_none_fails(narrowed(kernel, [kernel.default], [OSV16]), device)


@pytest.mark.parametrize(("device", "mix"), [("qemu-neon", 2), ("qemu-sve256", 3), ("qemu-neon", 5)])
def test_neon(device, mix):
    assert assert_all_pass(wb.find_device(device), lambda _: [{"ISA": "neon"}], [MIXES[mix]])["emulated"].all()


@pytest.mark.parametrize("m", [240, 241, 512])
def test_the_many_row_quantized_kernel_reads_the_64_wide_layout(each_opencl, m):
    config = PREFILL | {"MATH": "int"}
    x, *parts = layer_data(m, 256, 160)
    y = ops.fully_connected(x, ops.Int4Weights(*parts, OSV64), dynamic_group=32, device=each_opencl, config=config)
    assert set(parts[0].flat) == set(range(16))
    assert_close(y, model(x, *parts, 32))
    job = Planner().job(checked(each_opencl, OSV64, False, "float32", 32, m=m, n=160).variant(**config))
    assert [call.entry for call in job.plan.calls] == ["quantize", "prefill"]
    assert {("BLOCK_WIDTH", "64"), ("INT8", "1"), ("WORD_LAYOUT", "0")} <= set(job.build.defines)


@pytest.mark.parametrize(("mix", "path"), [(2, 0), (2, 1), (7, 0), (7, 1)])
def test_the_portable_kernels_are_clean_under_oclgrind(mix, path):
    kernel = checked(wb.find_device("cpu"), *MIXES[mix], m=3, k=128, n=65)
    assert wb.sanitize(kernel.variant(**both_paths(MIXES[mix][3])[path])).empty


@pytest.mark.parametrize("dynamic_group", [0, 128])
def test_any_m_and_n(each_backend, dynamic_group):
    @given(m=st.integers(3, 140), n=st.integers(1, 200), groups=st.integers(1, 3))
    def check(m, n, groups):
        x, *parts = layer_data(m, 128 * groups, n)
        y = ops.fully_connected(x, ops.Int4Weights(*parts), np.arange(n), dynamic_group, device=each_backend)
        assert_close(y, model(x, *parts, dynamic_group, np.arange(n)))

    check()


@pytest.mark.parametrize("scale_groups", [1, 2])
@pytest.mark.parametrize("zeros", [None, 8, np.arange(37) % 16, np.arange(37 * 8).reshape(37, 8) % 13], ids=np.shape)
def test_every_form_of_scale_and_zero_point(each_backend, zeros, scale_groups):
    x, values, scales, _ = layer_data(6, 256, 37)
    scales = scales[:, :scale_groups].squeeze().astype(np.float16)
    x = x.reshape(2, 3, 256)[:, ::-1]
    y = ops.fully_connected(x, ops.Int4Weights(values, scales, zeros), dynamic_group=128, device=each_backend)
    assert y.shape == (2, 3, 37)
    assert_close(y, model(x, values, scales, 0 if zeros is None else zeros, 128))


@pytest.mark.parametrize(("group", "dynamic_group", "layout"), [(16, 16, OSV64), (48, 0, WORDS)])
def test_groups_of_16_and_its_odd_multiples(each_backend, group, dynamic_group, layout):
    """K is no multiple of 32, so the kernels get whole groups of padding."""
    x, *parts = layer_data(27, 144, 37, signed=True, group=group)
    y = ops.fully_connected(x, ops.Int4Weights(*parts, layout), dynamic_group=dynamic_group, device=each_backend)
    assert_close(y, model(x, *parts, dynamic_group))


def test_one_group_to_a_channel_takes_any_k(each_backend):
    for k in (1, 77):
        x, *parts = layer_data(1, k, 5, group=k)
        assert_close(ops.fully_connected(x[0], ops.Int4Weights(*parts), device=each_backend), model(x[0], *parts))


@cache
def identity():
    return ops.Int4Weights(np.eye(128, dtype=np.uint8), np.ones((128, 1)))


def test_activations_round_half_to_even_and_tiny_ones_keep_the_smallest_scale(each_device):
    x = np.zeros((4, 128), np.float32)
    x[0, :7] = [127, 0.5, 1.5, 2.5, -0.5, -3.5, 126.5]
    x[1, :2] = [1e-6, 1e-4]
    x[3] = np.float32(3.1) / np.float32(127) * np.minimum(np.arange(128) + 0.5, 127)
    y = ops.fully_connected(x, identity(), dynamic_group=128, device=each_device)
    assert list(y[0, :7]) == [127, 0, 2, 2, 0, -4, 126]
    np.testing.assert_allclose(y[1, :2], [0, 13 * 0.001 / 127], rtol=1e-6)
    np.testing.assert_allclose(y, model(x, np.eye(128), 1, 0, 128), rtol=1e-6)


@pytest.mark.parametrize("dynamic_group", [0, 128])
def test_the_largest_sums_dont_overflow_and_nan_and_inf_spoil_only_their_rows(each_backend, dynamic_group):
    x = np.ones((5, 256), np.float32)
    x[1], x[2, 200], x[3, 5], x[4, 77] = -1, np.nan, np.inf, -np.inf
    weights = ops.Int4Weights(np.uint8([[15] * 256, [0] * 256]), np.ones((2, 2)))
    y = ops.fully_connected(x, weights, dynamic_group=dynamic_group, device=each_backend)
    np.testing.assert_allclose(y[:2], [[3840, 0], [-3840, 0]], rtol=1e-6)
    assert not np.isfinite(y[2:]).any()


def test_weights_cross_to_the_device_once(monkeypatch):
    x, *parts = layer_data(4, 128, 71)
    weights, written, write = ops.Int4Weights(*parts), [], MemoryFile.write
    monkeypatch.setattr(MemoryFile, "write", lambda file, array: (written.append(array.nbytes), write(file, array)))
    first = ops.fully_connected(x, weights, device="cpu")
    assert len(written) == 3
    parts[0][:] = 0
    np.testing.assert_array_equal(ops.fully_connected(x, weights, device="cpu"), first)
    assert len(written) == 3


def test_tuning_keeps_the_answer_and_the_function_uses_its_winner(monkeypatch):
    device = wb.find_device("cpu")
    kernel = make_kernel(device, m=5, k=128, n=70, dynamic_group=64, layout=OSV64)
    run = wb.tune(kernel.where(lambda TILE_N: TILE_N == 8), device=device)
    assert run.best != kernel.default
    assert "DYNAMIC_GROUP" not in kernel.space.names
    assert run.frame["rms_error"].between(0.003, 0.01).all()
    used = []
    plan = calling.Repeatable
    monkeypatch.setattr(
        calling, "Repeatable", lambda variant, *rest: used.append(variant.config) or plan(variant, *rest)
    )
    x, *parts = layer_data(5, 128, 70)
    for dynamic_group in (64, 32):
        ops.fully_connected(x, ops.Int4Weights(*parts), dynamic_group=dynamic_group, device=device)
    assert used == [run.best, kernel.default | {"TILE_K": 32}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones((2, 64), np.float32)}, r"x is \[2, 64\].*K = 192"),
        ({"x": np.float32(1)}, "K = 192"),
        ({"x": np.ones((2, 192))}, "float32 or float16, not float64"),
        ({"weights": np.ones((4, 192))}, "Int4Weights"),
        ({"bias": np.ones(5)}, r"bias is \[5\]"),
        ({"dynamic_group": 48}, "32, 64 or 128"),
        ({"dynamic_group": 128}, "must divide the weights' group size"),
        ({"dynamic_group": 64}, "must divide the weights' group size, 32"),
        ({"config": {"LAYOUT": OSV16}}, "not in the space"),
        ({"config": {"PATH": "tiled"}}, "not in the space"),
        ({"config": {"MATH": "mma"}}, "not in the space"),
    ],
)
def test_a_bad_call_is_refused_before_any_launch(monkeypatch, change, message):
    monkeypatch.setattr(calling, "Repeatable", None)
    weights = ops.Int4Weights(np.ones((4, 192), np.uint8), np.ones((4, 6)))
    with pytest.raises(wb.WorkbenchError, match=message):
        ops.fully_connected(**{"x": np.ones((2, 192), np.float32), "weights": weights, "device": "cpu"} | change)


def test_no_rows_give_no_rows():
    assert ops.fully_connected(np.ones((2, 0, 128), np.float16), identity()).shape == (2, 0, 128)


GPU = wb.Device("GPU", "gpu", "", compute_units=132, max_group_size=1024, local_bytes=49152)


@pytest.mark.parametrize(
    "device",
    [
        replace(GPU, compute_capability=(9, 0)),
        replace(GPU, compute_capability=(8, 6)),
        replace(GPU, compute_units=4, max_group_size=32, local_bytes=16384),
    ],
)
def test_every_gpu_has_a_legal_default_at_every_shape(device):
    sizes = st.sampled_from([1, 9, 33, 65, 1021, 152064])

    groups = st.sampled_from([(16, 0), (16, 16), (32, 0), (32, 32)])

    @given(sizes, sizes, st.sampled_from([32, 96, 576, 18944]), st.booleans(), groups)
    def check(m, n, k, half, both_groups):
        group, dynamic_group = both_groups
        layer = Layer(m=m, k=k, n=n, half=half, group=group, dynamic_group=dynamic_group, layouts=tuple(LAYOUTS))
        default = shortlist(device, layer)[0]
        assert default["MATH"].endswith("mma") == (device.compute_capability > (8,) and (half or dynamic_group > 0))
        rule = upstream_config({layout: default | {"LAYOUT": layout} for layout in LAYOUTS}, m, k, n, device)
        assert rule in legal_space(device, layer)

    check()


@pytest.mark.parametrize("dynamic_group", [0, 32])
@pytest.mark.parametrize("m", [1, 40, 2000])
def test_wgmmas_default_suits_the_sizes_that_a_config_names(m, dynamic_group):
    layer = Layer(m=m, k=4096, n=1000, half=True, group=32, dynamic_group=dynamic_group, layouts=(OSV64,))
    for rows in (32, 64, 128):
        for wanted in ({"MATH": "wgmma", "TILE_M": rows}, {"PATH": "prefill", "TILE_M": rows, "BLOCKS": 4, "WG": 128}):
            words = {name: str(value) for name, value in wanted.items()}
            default = shortlist(replace(GPU, compute_capability=(9, 0)), layer, **words)[0]
            assert default | wanted | {"MATH": "wgmma"} == default


def test_only_the_tiles_of_a_part_filled_wave_are_split():
    layer = Layer(m=128, k=4096, n=128 * 150, half=True, group=128, dynamic_group=0, layouts=(WORDS,))
    tile = Tile(layer, fused=False, rows=128, step=128, warps=8, layers=1, split=7)
    assert (tile.split_tiles(GPU), tile.groups(GPU)) == (18, 132)
    # A group that took two parts of split tiles would keep the others waiting, so each job gets a group of its own.
    assert replace(tile, split=8).groups(GPU) == 132 + 18 * 8
    assert (replace(tile, split=1).split_tiles(GPU), replace(tile, split=1).partial_bytes(GPU)) == (0, 0)


@pytest.mark.parametrize("name", ["decode", "prefill", "quantize"])
def test_each_portable_file_compiles_alone(name):
    source = wb.Source.read(BUNDLED_KERNELS / "fully_connected" / f"{name}.cl")
    assert wb.Kernel(source, name, args={}, global_size=1).variant().inspect("cpu")


def test_the_baselines_compute_the_same_layer():
    device = wb.find_device("native")
    for name, make in baselines(make_kernel(device, m=3, k=384, n=67, dynamic_group=128), device).items():
        baseline = make()
        np.testing.assert_allclose(baseline.fn(), baseline.expect, atol=baseline.atol, err_msg=name)


def test_held_instructions_are_let_in_with_their_target():
    plain = b"// a comment\n.target sm_90, texmode_independent\n"
    assert released(plain) is None
    assert released(plain + b"\t//sm_90a wgmma.fence;\n") == plain.replace(b"sm_90", b"sm_90a") + b"\twgmma.fence;\n"


@pytest.mark.parametrize(("k", "dynamic_group"), [(576, 0), (203, 128)])
def test_the_last_group_may_be_shorter_than_the_rest(each_backend, k, dynamic_group):
    random = np.random.default_rng(0)
    values, x = random.integers(16, size=(37, k), dtype=np.uint8), random.integers(-127, 128, (3, k))
    x[:, ::128] = 127  # so that rounding to int8 changes nothing
    groups = (37, -(-k // 128))
    scales, zeros = random.uniform(-1, 1, groups).astype(np.float32), random.integers(16, size=groups)
    w = (values - zeros.repeat(128, 1)[:, :k]) * scales.repeat(128, 1)[:, :k].astype(float)
    weights = ops.Int4Weights(values, scales, zeros, group_size=128)
    np.testing.assert_allclose(weights.dequantize(), w, rtol=1e-6)
    again = ops.Int4Weights.from_packed(weights.packed, (37, k), scales, zeros, group_size=128)
    y = ops.fully_connected(x.astype(np.float32), again, dynamic_group=dynamic_group, device=each_backend)
    np.testing.assert_allclose(y, x @ w.T, atol=0.02)
    run = wb.tune(make_kernel(each_backend, 3, k, 37, dynamic_group=dynamic_group), device=each_backend, budget=1)
    assert list(run.frame["status"]) == ["ok"]
