import platform
import runpy

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import workbench as wb
from workbench.kernel.inspection import registers_and_spills

X = np.arange(64, dtype=np.float32)
ARGS = {"y": wb.Out(2 * X), "x": X}


def test_the_command_takes_a_file_to_results_and_a_rule(write, command):
    write("mine/include/factor.h", "#define FACTOR (HALF_OF_IT * 2)")
    write(
        "mine/twice.c",
        """
        #include <omp.h>
        #include "factor.h"
        void twice(float *y, const float *x, int n) {
            #pragma omp parallel for num_threads(2) if (PARALLEL) schedule(SCHEDULE)
            for (int i = 0; i < n; i++) y[i] = x[i] * FACTOR * (omp_in_parallel() == PARALLEL);
        }
        """,
    )
    write(
        "mine/my_kernel.py",
        """
        import numpy as np
        import workbench as wb

        def twice(n):
            x = np.arange(n, dtype=np.float32)
            return wb.Kernel(
                "twice.c", "twice", args={"y": wb.Out(2 * x), "x": x, "n": np.int32(n)},
                space=wb.Space(PARALLEL=[False, True], SCHEDULE=["static"]),
                flags="-fopenmp -DHALF_OF_IT=1", include_dirs="include",
            )
        """,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "gcc")
        arguments = "--shape n=8 --shape 999 --seconds 60 --export t4.json --dispatch rule.py"
        status, printed = command("tune", "mine/my_kernel.py", *arguments.split())
    assert status == 0, printed
    assert list(wb.load("t4.json")["status"]) == ["ok"] * 4
    assert runpy.run_path("rule.py")["twice_dispatch"](100)["SCHEDULE"] == "static"


def test_a_cell_defines_a_source_and_keeps_the_version_before(write):
    write("headers/two.h", "#define TWO 2")
    shell = InteractiveShell()
    shell.run_line_magic("load_ext", "workbench")
    cell = '#include "two.h"\nvoid f(float *y, float *x) {{ for (int i = 0; i < 64; i++) y[i] = {}; }}'
    for body in ("x[i] + x[i]", "TWO * x[i]", "TWO * x[i]"):
        shell.run_cell_magic("c", "mine headers", cell.format(body))
    before, after = (wb.Kernel(shell.user_ns[name], "f", args=ARGS) for name in ("mine_before", "mine"))
    assert "x[i] + x[i]" in before.source.text and "TWO * x[i]" in after.source.text
    np.testing.assert_array_equal(wb.execute(after.variant())["y"], 2 * X)

    shell.run_cell_magic("opencl", "", "__kernel void f(__global float *y, __global float *x) {\n  *y = nothing;\n}")
    with pytest.raises(wb.WorkbenchError, match=r"source\.cl:3:.*nothing"):
        wb.Kernel(shell.user_ns["source"], "f", args=ARGS, global_size=1).variant().inspect("cpu")


@pytest.mark.parametrize("use", ["run = wb.tune(make())", "wb.execute(make())", "kernel = make()"])
def test_the_version_before_is_the_last_that_built(use):
    shell = InteractiveShell(user_ns={"wb": wb, "ARGS": ARGS})
    shell.run_cell("%load_ext workbench\ndef make(): return wb.Kernel(mine, 'f', args=ARGS)")
    cell = "%%c mine  {}\nvoid f(float *y, float *x) {{ for (int i = 0; i < 64; i++) y[i] = {}; }}"
    for comment, body in (("# it's mine", "x[i] + x[i]"), ("// a typo", "2 * z[i]"), ("", "2 * x[i]")):
        shell.run_cell(cell.format(comment, body)).raise_error()
        if comment:
            shell.run_cell(use)
    assert "x[i] + x[i]" in shell.user_ns["mine_before"].text


def test_inspecting_opencl(each_opencl):
    text = """
        #warning look here
        __kernel void turn(__global float *y, __global float *x) {
            __local float tile[SIZE];
            tile[get_local_id(0)] = x[get_global_id(0)];
            barrier(CLK_LOCAL_MEM_FENCE);
            y[get_global_id(0)] = tile[SIZE - 1 - get_local_id(0)];
        }
    """
    kernel = wb.Kernel(wb.Source.from_text(text, "opencl"), "turn", args=ARGS, space=wb.Space(SIZE=64), global_size=64)
    inspection = kernel.variant().on(each_opencl).inspect()
    assert inspection.resources["turn"].local_bytes == 256
    assert "look here" in inspection.build_log
    assert "turn" in inspection.code and "ret" in inspection.code


def test_inspecting_c():
    source = wb.Source.from_text("void f(float *y, float *x) { *y = *x * x[1]; }", "c")
    code = wb.Kernel(source, "f", args=ARGS).variant().inspect().code
    assert ("mulss" if platform.machine() == "x86_64" else "fmul") in code


def test_registers_and_spills_are_read_for_each_entry_point():
    log = "".join(
        f"ptxas info    : Compiling entry function '{entry}' for 'sm_90'\n"
        f"ptxas info    : Function properties for {entry}\n"
        f"ptxas         .     16 bytes stack frame, {spill} bytes spill stores, 4 bytes spill loads\n"
        f"ptxas info    : Used {registers} registers, used 1 barriers, 256 bytes smem\n"
        for entry, registers, spill in [("scale_rows", 255, 48), ("scale", 12, 0)]
    )
    found = [registers_and_spills(log, entry) for entry in ("scale", "scale_rows", "other")]
    assert found == [(12, 0), (255, 48), (None, None)]
