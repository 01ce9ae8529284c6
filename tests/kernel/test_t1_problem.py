import json
from pathlib import Path

import jsonschema
import kernel_tuner
import numpy as np
import pytest

import workbench as wb
from workbench.kernel.planning import Planner
from workbench.kernel.t1_problem import T1Problem

N = 1003
SOURCE = """
    __kernel void axpy(__global float *y, __global const float *x, float a, int n, __local float *tile) {
        int l = get_local_id(0);
        for (int i = get_global_id(0) * WPT, end = min(n, i + WPT); i < end; i++) {
            tile[l] = a * x[i];
            y[i] += tile[l] + (WG == 16 && WPT == 2) * 0.01f;
        }
    }
"""


def vector(name, **fields):
    return {"Name": name, "Type": "float", "MemoryType": "Vector", "Size": N, **fields}


@pytest.fixture
def problem(write):
    def make(*, budget=(), x=None, reference=None, **changes):
        write("problem/axpy.cl", SOURCE)
        parameters = [
            {"Name": "WG", "Type": "int", "Values": "[8, 16]", "Default": 16},
            {"Name": "WPT", "Type": "uint", "Values": "range(1, 4)", "Default": 99},
        ]
        expected = {"Name": "right", "TargetName": "y", "FillType": "Generator", "DataSource": "1 + 3 * (i % 7)"}
        kernel = {
            "Language": "OpenCL",
            "KernelName": "axpy",
            "KernelFile": "axpy.cl",
            "CompilerOptions": ["", "-cl-mad-enable"],
            "GlobalSize": {"X": f"{N} / WPT"},
            "LocalSize": {"X": "WG"},
            "Arguments": [
                vector("y", AccessType="ReadWrite", FillType="Constant", FillValue=1),
                vector("x", **{"FillType": "Generator", "DataSource": "i % 7"} | (x or {})),
                {"Type": "float", "MemoryType": "Scalar", "FillValue": 3},
                {"Type": "int32", "MemoryType": "Scalar", "FillValue": N},
                {"Type": "float", "MemoryType": "Local", "Size": "WG"},
            ],
            "ReferenceArguments": [expected | (reference or {})],
        }
        conditions = [{"Parameters": ["WG", "WPT"], "Expression": "WG * WPT <= 32"}]
        document = {
            "ConfigurationSpace": {"TuningParameters": parameters, "Conditions": conditions},
            "KernelSpecification": kernel | changes,
            "Budget": [{"Type": kind, "BudgetValue": value} for kind, value in budget],
        }
        return write("problem/axpy.json", json.dumps(document))

    return make


def test_a_problem_that_meets_the_schema_is_tuned_and_checked(problem):
    path = problem()
    (schema,) = Path(kernel_tuner.__file__).parent.glob("schema/T1/1.0.0/*.json")
    jsonschema.validate(json.loads(path.read_text()), json.loads(schema.read_text()))
    kernel = wb.Kernel.from_t1(path)
    frame = wb.tune(kernel, device="cpu").frame
    assert kernel.default == {"WG": 16}
    assert frame["status"].tolist() == ["ok", "ok", "ok", "ok", "wrong"]
    assert frame["checked"].all()


def test_the_command_keeps_to_the_files_budget(problem, command):
    path = problem(budget=[("ConfigurationCount", 4), ("ConfigurationFraction", 0.4), ("TuningDuration", 600)])
    assert T1Problem(path).budget() == (2, 600)
    status, printed = command("tune", path, "--device", "cpu")
    assert (status, "Best:" in printed, len(wb.load())) == (0, True, 2)


@pytest.mark.parametrize(
    ("method", "threshold", "passes"),
    [
        ("SideBySideComparison", 0.02, True),
        ("SideBySideComparison", 0.005, False),
        ("SideBySideRelativeComparison", 0.02, True),
        ("SideBySideRelativeComparison", 0.005, False),
        ("AbsoluteDifference", 11, True),
        ("AbsoluteDifference", 9, False),
    ],
)
def test_validation_methods_judge_an_error_of_a_hundredth_in_each_element(problem, method, threshold, passes):
    kernel = wb.Kernel.from_t1(problem(reference={"ValidationMethod": method, "ValidationThreshold": threshold}))
    run = wb.tune(kernel.where(lambda WG, WPT: (WG, WPT) == (16, 2)), device="cpu", store=None)
    assert run.frame["status"].tolist() == ["ok" if passes else "wrong"]


@pytest.mark.parametrize(
    ("changes", "sizes"),
    [
        ({}, ((336,), (8,))),
        ({"GlobalSizeType": "CUDA", "GlobalSize": {"X": "40 // WPT", "Y": 5}}, ((104, 5), (8, 1))),
        ({"ProblemSize": [100, 7], "GridDivX": ["WG", "WPT"], "LocalSize": {"X": "WG", "Y": "2"}}, ((40, 8), (8, 2))),
        ({"ProblemSize": [100], "GlobalSize": {"X": "ProblemSize[0] + max(WG)"}}, ((120,), (8,))),
    ],
)
def test_launch_sizes(problem, changes, sizes):
    (call,) = Planner().job(wb.Kernel.from_t1(problem(**changes)).variant(WG=8, WPT=3)).plan.calls
    assert (call.global_size, call.local_size) == sizes


def test_fills(problem, tmp_path):
    def filled(**fields):
        return wb.Kernel.from_t1(problem(x=fields)).args["x"]

    random = filled(FillType="Random", FillValue=40, Type="half4")
    assert (random.shape, random.dtype) == ((N, 4), np.float16)
    assert 0 <= random.min() < 1 < 39 < random.max() <= 40
    np.testing.assert_array_equal(random, filled(FillType="Random", FillValue=40, Type="half4"))
    assert set(filled(FillType="Random", FillValue=3, Type="uint8").tolist()) == {0, 1, 2}
    assert filled(Type="float2", Size=70_000, DataSource="2 * i")[-1].tolist() == [139_998, 139_998]
    np.arange(N, dtype=np.int16).tofile(tmp_path / "x.bin")
    assert filled(FillType="BinaryRaw", DataSource="x.bin", Type="int16").tolist() == list(range(N))
    with pytest.raises(wb.WorkbenchError, match="has 2,006 bytes, but 'x' in Arguments has 4,012"):
        filled(FillType="BinaryRaw", DataSource="x.bin")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Language": "Vulkan"}, "in Vulkan, which the workbench can't run"),
        ({"KernelFile": "gone.cl"}, "KernelFile 'gone.cl' is not in"),
        ({"GlobalSize": {"X": "open('ran', 'w').fileno()"}}, "not allowed"),
        ({"GlobalSize": {"X": "ROWS"}}, "names 'ROWS', which is not a parameter"),
        ({"LocalSize": {}}, "LocalSize has no usable 'X'"),
        ({"x": {"Size": "open('ran', 'w').fileno()"}}, "not allowed"),
        ({"x": {"DataSource": "open('ran', 'w').fileno()"}}, "not allowed"),
        ({"x": {"FillType": "Script", "DataSource": "open('ran', 'w')"}}, "FillType 'Script'"),
        ({"x": {"Size": 10**12}}, "limit of 4 GiB"),
        ({"x": {"Size": -1}}, "comes to -1"),
        ({"x": {"Type": "int8", "FillType": "Constant", "FillValue": 300}}, "don't fit its type"),
        ({"x": {"Type": "quad"}}, "Type 'quad'"),
        ({"x": {"Name": "y"}}, "two arguments are called 'y'"),
        ({"reference": {"TargetName": "z"}}, "TargetName is 'z'"),
    ],
)
def test_bad_problems_are_refused_and_nothing_is_run(problem, changes, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Kernel.from_t1(problem(**changes))
    assert not Path("ran").exists()
