"""Matmul's kernels at their edges, with guard zones: each instruction set, vector length and kind of tile."""

import itertools
import platform
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.backends.opencl.held_ptx import released
from workbench.devices.session import DeviceSession
from workbench.kernel.planning import Planner
from workbench.operators.arm_check import SHAPES
from workbench.operators.building import EVERY_ISA, instruction_sets
from workbench.operators.catalog import find_operator
from workbench.operators.matmul import c_space, hopper, hopper_f32, spaces
from workbench.operators.matmul.definition import OPERATOR
from workbench.operators.matmul.kernels import make_kernel
from workbench.operators.matmul.product import TYPES, Product
from workbench.operators.matmul.study import tile_grid

# (m, k, n, batch): edges of tiles; several blocks of k, of columns and of rows; and vectors.
C_SHAPES = [(2, 1, 2, 1), (13, 37, 50, 3), (9, 1031, 301, 1), (1030, 21, 5, 1), (1, 2063, 19, 2), (19, 2063, 1, 1)]
TRANSPOSED = {"trans_x": True, "trans_y": True}


def check(device, shapes, config=None, flags=(), **problem):
    """Raises the first fault."""
    with closing(DeviceSession(device)) as session:
        for m, k, n, batch in shapes:
            kernel = make_kernel(device, m, n, k, batch, **problem).replace(flags=flags)
            chosen = {name: value for name, value in (config or {}).items() if name in kernel.space.names}
            job = Planner().job(kernel.variant(**chosen))
            assert job.plan.checked
            session.check(job)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_each_native_instruction_set(dtype):
    device = wb.find_device("native")
    for number, isa in enumerate(instruction_sets(device, among=EVERY_ISA)):
        config = {"ISA": isa, **c_space.blocks_for(device, isa, dtype == "int8")}
        check(device, C_SHAPES if number == 0 else C_SHAPES[:4], config, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_long_k_is_shared_among_threads(dtype):
    device = replace(wb.find_device("native"), compute_units=6)
    kernel = make_kernel(device, 13, 21, 8195, 2, dtype)
    run = wb.tune(kernel.where(lambda **config: config == kernel.default), device="native")
    assert run.frame[["THREADS", "status"]].values.tolist() == [[6, "ok"]]


@pytest.mark.parametrize("trans_y", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_few_rows_and_the_last_columns_of_a_tile(dtype, trans_y):
    """Up to 64 rows read y where it lies. Past that, the last tile has each number of vectors in turn."""
    few = [(1, 8211, 261, 1), (2, 257, 6211, 1), (7, 2075, 1091, 2), (16, 1031, 453, 1), (23, 2101, 127, 1)]
    few += [(64, 523, 513, 1), (1, 77, 65, 1)]
    packed = [(67, 83, 64 + columns, 1) for columns in (3, 16, 17, 40, 49)]
    device = wb.find_device("native")
    config = c_space.blocks_for(device, instruction_sets(device, among=EVERY_ISA)[0], dtype == "int8")
    check(device, few + packed, config, dtype=dtype, trans_y=trans_y)


@pytest.mark.parametrize("threads", [2, 7])
def test_f32_read_in_place_and_written_directly(threads):
    """The last row of tiles overlaps the one before: in one block of k, in several, and where threads share k."""
    device = replace(wb.find_device("native"), compute_units=threads)
    config = c_space.blocks_for(device, instruction_sets(device, among=EVERY_ISA)[0], False)
    with closing(DeviceSession(wb.find_device("native"))) as session:
        for m, k, n in [(67, 24, 85), (67, 600, 32), (71, 4099, 49), (197, 72, 312), (67, 300, 583), (9, 2063, 128)]:
            session.check(Planner().job(make_kernel(device, m, n, k).variant(**config).on("native")))


def test_the_systems_compiler_and_the_smallest_blocks(monkeypatch):
    monkeypatch.setenv("CC", "gcc")
    config = {"MR": 6, "NV": 2, "MC": 256, "NC": 64, "KC": 256, "THREADS": 1}
    check(wb.find_device("native"), [*C_SHAPES[:4], (263, 515, 131, 1)], config, dtype="int8", **TRANSPOSED)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_each_arm_cpu(each_arm, dtype):
    check(each_arm, C_SHAPES, dtype=dtype, **(TRANSPOSED if each_arm.name == "qemu-sve256" else {}))


@pytest.mark.parametrize(
    ("device", "dtype", "flags"),
    [
        ("qemu-sve512", "float16", []),
        ("qemu-sve256", "int8", ["-U__ARM_FEATURE_SVE_MATMUL_INT8"]),
    ],
)
def test_arm_in_f16_and_without_i8mm(device, dtype, flags):
    check(wb.find_device(device), C_SHAPES[:3], {"MR": 6, "NV": 4}, flags, dtype=dtype, trans_y=True)


def test_the_sve2_int8_path_is_smmla():
    device = wb.find_device("qemu-sve128")
    code = wb.inspect(make_kernel(device, 8, 8, 8, dtype="int8").variant(), device=device).code
    instructions = [line.split() for line in code.splitlines()]
    assert sum(words[:1] == ["smmla"] and words[1].startswith("z") for words in instructions) >= 8 * 3


SMALL_TILE = {"SERIAL": False, "TILE_M": 32, "TILE_N": 32, "TILE_K": 16, "ITEM_M": 4, "ITEM_N": 8}
# Aligned shapes are read in fours, and others one by one.
OPENCL_CASES = [
    ((36, 20, 40, 2), {"dtype": "float32"}, {"VEC": 4, "PAD": True, "DOUBLE": True}),
    ((36, 20, 40, 1), {"dtype": "float16", **TRANSPOSED}, {"VEC": 8, "PAD": True, "DOUBLE": False}),
    ((33, 19, 35, 1), {"dtype": "int8", "trans_x": True}, {"VEC": 1, "PAD": False, "DOUBLE": True}),
    ((1, 70, 9, 2), {"dtype": "int8"}, {"WG": 16, "SLICES": 4}),
    ((9, 70, 1, 1), {"dtype": "float16"}, {"WG": 64, "SLICES": 16}),
    ((7, 131, 19, 1), {"dtype": "int8"}, {"SERIAL": True, "TILE_K": 128, "ITEM_M": 6, "VEC": 8}),
    ((1, 70, 36, 2), {"dtype": "int8"}, {"WG": 16, "SLICES": 4}),
    ((9, 72, 1, 1), {"dtype": "float32"}, {"WG": 16, "SLICES": 4}),
]


@pytest.mark.parametrize(("shape", "problem", "config"), OPENCL_CASES[1:4])
def test_opencl_edges(each_opencl, shape, problem, config):
    check(each_opencl, [shape], SMALL_TILE | config, **problem)


@pytest.mark.parametrize(
    "problem", [{"dtype": "float32"}, {"dtype": "float16", "trans_x": True}, {"dtype": "int8", "trans_y": True}]
)
def test_the_serial_kernels_edges(each_opencl, problem):
    config = {"SERIAL": True, "TILE_M": 32, "TILE_N": 32, "TILE_K": 128}
    check(each_opencl, [(2, 1, 2, 1), (37, 263, 75, 2)], config, **problem)


@pytest.mark.parametrize(("shape", "problem", "config"), OPENCL_CASES)
def test_opencl_is_clean_under_oclgrind(shape, problem, config):
    m, k, n, batch = shape
    kernel = make_kernel(wb.find_device("cpu"), m, n, k, batch, **problem)
    assert wb.sanitize(kernel.variant(**config if "WG" in config else SMALL_TILE | config)).empty


@pytest.mark.parametrize("local_bytes", [16 << 10, 48 << 10])
@pytest.mark.parametrize("max_group_size", [64, 1024])
def test_a_gpu_has_a_default_at_any_size(max_group_size, local_bytes):
    limits = {"max_group_size": max_group_size, "local_bytes": local_bytes, "max_buffer_bytes": 1 << 30}
    gpu = wb.Device("a GPU", "gpu", "", compute_units=4, **limits)
    for size in (1, 2, 512):
        kernel = make_kernel(gpu, size, size, 4)
        assert kernel.default in kernel.space


def test_the_arm_tables_shapes_fit_their_operators():
    for name, paths in SHAPES.items():
        for shape in paths.values():
            assert (
                Planner()
                .job(find_operator(name).make_kernel(wb.find_device("qemu-neon"), **shape).variant())
                .plan.checked
            )


@pytest.mark.parametrize("swaps", [{}, TRANSPOSED])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_cpus_baselines_compute_the_same_product(dtype, swaps):
    device = wb.find_device("native")
    kernel = make_kernel(device, 8, 16, 32, dtype=dtype, **swaps)
    for make_baseline in OPERATOR.baselines(kernel, device).values():
        baseline = make_baseline()
        expect = kernel.args["out"].expect if baseline.expect is None else baseline.expect
        assert baseline.fn().ravel() == pytest.approx(expect.ravel(), rel=1e-5, abs=1e-5)


def test_openvinos_int8_baseline_multiplies_integers(monkeypatch):
    """A graph that it runs in f32 is no int8 baseline, and on CPUs with VNNI it rounds the activations again."""
    core, compiled = wb.baselines.import_openvino().Core, []
    compile_model = core.compile_model
    monkeypatch.setattr(core, "compile_model", lambda *given: compiled.append(compile_model(*given)) or compiled[-1])
    device = wb.find_device("native")
    OPERATOR.baselines(make_kernel(device, 8, 16, 32, dtype="int8"), device)["OpenVINO, 7-bit y prepacked"]()
    layers = [node.get_rt_info() for node in compiled[0].get_runtime_model().get_ordered_ops()]
    (product,) = (each for each in layers if each["layerType"].astype(str) in ("FullyConnected", "MatMul"))
    assert product["runtimePrecision"].astype(str) in ("u8", "i8") or platform.machine() != "x86_64"


def nvidia_gpu(capability):
    limits = {"max_group_size": 1024, "local_bytes": 48 << 10, "max_buffer_bytes": 1 << 30}
    return wb.Device("a GPU", "gpu", "", "opencl", compute_units=132, compute_capability=capability, **limits)


@pytest.mark.parametrize(("dtype", "layers", "split"), [("float32", 2, 3), ("int8", 1, 16)])
def test_a_gpus_split_of_k_on_the_cpu(dtype, layers, split):
    """Sixteen parts of nine steps leave some empty."""
    kernel = make_kernel(nvidia_gpu((7, 5)), 37, 75, 131, 2, dtype)
    tile = {"TILE_M": 32, "TILE_N": 32, "TILE_K": 16, "ITEM_M": 4, "ITEM_N": 4, "LAYERS": layers, "SPLIT": split}
    vector = make_kernel(nvidia_gpu((7, 5)), 1, 76, 131, 2, dtype).variant(WG=16, SLICES=4, SPLIT=split)
    with closing(DeviceSession(wb.find_device("cpu"))) as session:
        session.check(Planner().job(kernel.variant(**tile)))
        session.check(Planner().job(vector))
        rows = make_kernel(nvidia_gpu((7, 5)), 3, 75, 132, 2, dtype, trans_y=True)
        session.check(Planner().job(rows.variant(WG=16, SLICES=4, SPLIT=split)))


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (9, 0), (12, 0)])
def test_an_nvidia_gpus_default_is_legal_and_uses_what_it_has(capability):
    gpu = nvidia_gpu(capability)
    for dtype, (m, k, n) in itertools.product(TYPES, [(4093, 4093, 4093), (1, 4096, 4096), (64, 100_000, 64)]):
        product = Product(m=m, n=n, k=k, dtype=np.dtype(dtype))
        default = spaces.default_for(gpu, product)
        assert default in spaces.space_for(gpu, product)
        assert ("MATH" in default) == (capability >= (8, 0) and dtype != "float32")
        assert default.get("MATH") != "wgmma" or capability == (9, 0)
        assert k < 100_000 or default["SPLIT"] >= 8


@pytest.mark.parametrize("units", [14, 132])
def test_hoppers_defaults_are_legal_on_drawn_shapes(units):
    gpu, random = replace(nvidia_gpu((9, 0)), compute_units=units), np.random.default_rng(0)
    for draw, _ in itertools.product(OPERATOR.draws, range(12)):
        shape = dict(draw.shape(random, gpu))
        product = Product(x_batch=(shape.pop("batch"),), **shape | {"dtype": np.dtype(shape["dtype"])})
        assert spaces.default_for(gpu, product) in spaces.space_for(gpu, product)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_work_groups_that_wait_for_each_other_fit_the_gpu_at_once(dtype):
    """Otherwise hopper_split.h would hang. A partition of a GPU has few compute units."""
    gpu = replace(nvidia_gpu((9, 0)), compute_units=14)
    kernel = make_kernel(gpu, 300, 200, 64, 3, dtype).where(lambda TILE_M, SPLIT: TILE_M == 64 and SPLIT > 1)
    configs = [config for config in kernel.space if hopper.runs(config)]
    assert max(config["SPLIT"] for config in configs) == 14
    for config in configs[:: len(configs) // 40]:
        call = Planner(checking=False).job(kernel.variant(**config)).plan.calls[-1]
        at_once, split, waves = np.floor_divide(call.global_size, call.local_size)
        assert at_once * split <= 14
        assert at_once * waves >= 3 * 5 * -(-200 // config["TILE_N"]) > at_once * (waves - 1)


@pytest.mark.parametrize(("units", "m", "k", "n"), [(132, 60, 4, 60), (132, 700, 76, 700), (14, 2000, 204, 1900)])
def test_a_stream_of_k_has_a_step_and_scratch_memory_for_each_work_group(units, m, k, n):
    """The owner of a tile would wait for ever for a work-group with no step."""
    gpu, product = replace(nvidia_gpu((9, 0)), compute_units=units), Product(m=m, n=n, k=k, dtype=np.dtype("float32"))
    for tile in hopper_f32.tiles():
        config = tile | {"STREAM_K": True, "SPLIT": 1}
        groups, _, _ = hopper.groups(gpu, product, config)
        assert groups <= min(product.tiles(tile["TILE_M"], tile["TILE_N"]) * -(-k // 32), 2 * units)
        assert hopper.scratch_bytes(gpu, product, config) > groups * 4 * tile["TILE_M"] * tile["TILE_N"]


def test_the_studys_grid_of_tiles_is_legal_on_hopper(monkeypatch):
    """The default there is no configuration of the portable kernel."""
    monkeypatch.setattr(wb, "tune", lambda grid, **_: SimpleNamespace(frame=list(grid.space)))
    configs = tile_grid(nvidia_gpu((9, 0)), None, 128, 768, 3072, ["64x64", "128x128"], ["8x4", "8x8"])
    assert [config["COPY_ENGINE"] for config in configs] == [False] * 4


def test_a_held_directive_moves_to_its_own_kernels_heading():
    ptx = b".target sm_90\n.entry a()\n{\nret;\n}\n.entry b()\n%s{\n\t%s\nret;\n}\n"
    expected = ptx.replace(b"sm_90", b"sm_90a") % (b".minnctapersm 2\n", b"")
    assert released(ptx % (b"", b"//sm_90a .minnctapersm 2")) == expected


@pytest.mark.parametrize(
    ("dtype", "wanted"),
    [
        ("float32", {"TILE_K": 16}),
        ("float32", {"TILE_M": 64, "TILE_N": 64, "TILE_K": 8, "ITEM_M": 4, "ITEM_N": 4, "VEC": 1, "PAD": False}),
        ("float32", {"TILE_M": 96}),
        ("float32", {"SPLIT": 2}),
        ("float32", {"PACK": "x"}),
        ("float16", {"MATH": "mma"}),
        ("int8", {"TILE_N": 48}),
    ],
)
def test_hoppers_default_suits_the_values_that_a_config_names(dtype, wanted):
    gpu, product = nvidia_gpu((9, 0)), Product(m=2000, n=3000, k=1024, dtype=np.dtype(dtype))
    assert spaces.default_for(gpu, product, wanted) | wanted in spaces.space_for(gpu, product)
