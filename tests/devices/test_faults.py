import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.devices import discovery, session
from workbench.devices.worker_process import WorkerProcess


def outcomes(run):
    return run.frame[["status", "phase"]].values.tolist()


def test_faults_of_c_kernels_are_rows(twice):
    body = """
        y[i] = 2 * x[i];
        if (FAULT == 1) *(volatile int *)16 = 0;
        if (FAULT == 2) for (volatile int spin = 1; spin;) {}
        if (FAULT == 3) abort();
        if (FAULT == 4) exit(0);
        if (FAULT == 5 && i == 0) printf("hello from %d\\n", FAULT);
        if (FAULT == 6) y[i + 100000] = 0;
        #if FAULT == 7
        not C
        #elif FAULT == 8
        #error unsupported: needs a bigger machine
        #endif
    """
    preamble = "#include <stdio.h>\n#include <stdlib.h>"
    run = wb.tune(twice(body, preamble=preamble, space=wb.Space(FAULT=[1, 2, 3, 4, 5, 6, 7, 8, 0])), timeout=1)
    assert outcomes(run) == [
        ["crashed", "check"],
        ["timeout", "check"],
        ["crashed", "check"],
        ["crashed", "check"],
        ["ok", ""],
        ["crashed", "check"],
        ["build_error", "build"],
        ["unsupported", "build"],
        ["ok", ""],
    ]
    causes = ["Segmentation", "within 1 s", "Aborted", "status 0", "hello from 5", "Segmentation", "twice.c:", "bigger"]
    assert all(cause in message for cause, message in zip(causes, run.frame["message"], strict=False))
    assert run.frame["message"].iloc[-1] == ""


def test_faults_of_opencl_kernels_are_rows(twice, each_opencl):
    body = """
        y[i] = 2 * x[i];
        #if FAULT == 1
        y[i + ((size_t)1 << 40)] = 0;
        #elif FAULT == 2
        for (volatile int spin = 1; spin;) {}
        #elif FAULT == 3
        __local volatile float huge[1 << 24];
        huge[i * 999] = x[i];
        y[i] = 2 * huge[i * 999];
        #elif FAULT == 5
        if (i == 0) printf("hello\\n");
        #elif FAULT == 6
        #error unsupported: needs a bigger machine
        #endif
    """
    space = wb.Space(FAULT=[1, 2, 3, 4, 5, 6, 0])
    kernel = twice(body, language="opencl", space=space, local_size=lambda FAULT: 1 << 20 if FAULT == 4 else 16)
    run = wb.tune(kernel, device=each_opencl, timeout=1)
    statuses = ["crashed", "timeout", "launch_error", "launch_error", "ok", "unsupported", "ok"]
    assert run.frame["status"].tolist() == statuses, run.frame["message"].tolist()
    causes = ["Segmentation", "within 1 s", "local memory", "work-group size", "hello", "bigger"]
    assert all(cause in message for cause, message in zip(causes, run.frame["message"], strict=False))


def test_a_failed_allocation_is_a_row(write, each_backend):
    opencl = each_backend.language == "opencl"
    text = "__kernel void k(__global int *y, __global int *s)" if opencl else "void k(int *y, int *s)"
    kernel = wb.Kernel(
        write("k.cl" if opencl else "k.c", text + " { y[0] = 1; }"),
        "k",
        args={"y": wb.Out(np.int32([1])), "s": wb.Scratch(lambda BYTES: BYTES)},
        space=wb.Space(BYTES=[1 << 50, 4]),
        global_size=1 if opencl else None,
    )
    assert outcomes(wb.tune(kernel)) == [["launch_error", "allocate"], ["ok", ""]]


@pytest.fixture
def moody_compiler(write, monkeypatch, program):
    program("cc")
    script = write("cc", '#!/bin/sh\ncase "$*" in *MOOD=1*) kill -ABRT $$;; *MOOD=2*) sleep 987;; esac\nexec cc "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))


def test_a_compiler_that_dies_or_hangs_gives_a_row(twice, moody_compiler, monkeypatch, wait_for):
    monkeypatch.setattr(session, "MIN_BUILD_LIMIT_S", 0)
    run = wb.tune(twice("y[i] = 2 * x[i] + 0 * MOOD;", space=wb.Space(MOOD=[1, 2, 0])), timeout=4)
    assert outcomes(run) == [["crashed", "build"], ["timeout", "build"], ["ok", ""]]
    wait_for(lambda: not processes_with(b"sleep\x00987", "cmdline"))


def test_a_crash_is_blamed_only_on_a_fresh_worker(twice):
    body = 'if (STEP == 0) setenv("DAMAGED", "1", 1); else if (getenv("DAMAGED")) abort(); y[i] = 2 * x[i];'
    kernel = twice(body, preamble="#include <stdlib.h>", n=1, space=wb.Space(STEP=[0, 1]))
    assert wb.tune(kernel).frame["status"].tolist() == ["ok", "ok"]


def test_a_finalist_that_fails_later_cannot_win(twice):
    body = 'if (FLAKY && !access("broken", F_OK)) abort(); y[i] = 2 * x[i];'
    kernel = twice(body, preamble="#include <stdlib.h>\n#include <unistd.h>", n=1, space=wb.Space(FLAKY=[1, 0]))
    assert wb.tune(kernel.where(lambda FLAKY: FLAKY)).best == {"FLAKY": 1}
    Path("broken").touch()
    run = wb.tune(kernel)
    assert (outcomes(run), run.best) == ([["crashed", "time"], ["ok", ""]], {"FLAKY": 0})
    assert wb.load()["status"].tolist() == ["crashed", "ok"]


def test_with_no_pass_best_names_the_commonest_failure(twice):
    run = wb.tune(twice("y[i] = A ? 0 : *(volatile float *)16;", space=wb.Space(A=[0, 1, 2])))
    with pytest.raises(wb.WorkbenchError, match=r"commonest failure, in 2 of 3, is wrong: y\[0\] is 0.0"):
        _ = run.best


def test_a_launch_that_the_clock_cannot_see_never_wins(write):
    source = write("k.cl", "__kernel void k(__global int *y) { y[0] = y[0]; }")
    args = {"y": wb.InOut(np.int32([1]))}
    run = wb.tune(wb.Kernel(source, "k", args=args, space=wb.Space(ITEMS=[0, 1]), global_size=lambda ITEMS: ITEMS))
    assert (run.frame["status"].tolist(), run.best) == (["launch_error", "ok"], {"ITEMS": 1})


# No main guard. Configuration 2 hangs while the file "hang" exists, and says so in the file "hanging".
SCRIPT = """
    import numpy as np
    import workbench as wb

    text = '''
    #include <stdio.h>
    void k(int *y) {
        if (STEP == 2 && fopen("hang", "r") && fopen("hanging", "w")) for (volatile int spin = 1; spin;) {}
        y[0] = 1;
    }'''
    args = {"y": wb.Out(np.int32([1]))}
    kernel = wb.Kernel(wb.Source.from_text(text, "c"), "k", args=args, space=wb.Space(STEP=[0, 1, 2, 3]))
    print(wb.tune(kernel, timeout=100).frame["cached"].tolist())
"""


def processes_with(text, part):
    found = []
    for file in Path("/proc").glob(f"[0-9]*/{part}"):
        with suppress(OSError):
            found += [file.parent.name] * (text in file.read_bytes())
    return found


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_nothing_behind_and_resumes(write, tmp_path, ending, wait_for):
    script, hang, scratch = write("script.py", SCRIPT), write("hang", ""), tmp_path / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    child = subprocess.Popen(
        [sys.executable, script],
        env=environment,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(Path("hanging").exists)
    assert processes_with(str(scratch).encode(), "environ") != [str(child.pid)]
    child.send_signal(ending)
    child.wait()
    wait_for(lambda: not processes_with(str(scratch).encode(), "environ") and not any(scratch.iterdir()), 10)

    hang.unlink()
    with next(Path("results").iterdir()).open("a") as file:
        file.write('{"type":"trial","key":"to')
    from_stdin = subprocess.run([sys.executable, "-"], input=script.read_text(), capture_output=True, text=True)
    assert from_stdin.stdout.strip() == "[True, True, False, False]", from_stdin.stderr


def test_workers_started_early_are_used_and_none_stays_when_the_store_has_everything(twice, monkeypatch):
    kernel = twice("y[i] = 2 * x[i] + 0 * A;", space=wb.Space(A=range(6)))
    workers, start = [], WorkerProcess.__init__
    monkeypatch.setattr(
        WorkerProcess, "__init__", lambda *args, **more: workers.append(args[0]) or start(*args, **more)
    )
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    for cached in (False, True):
        monkeypatch.setattr(discovery, "_found", {})
        workers.clear()
        assert wb.tune(kernel).frame[["status", "cached"]].values.tolist() == [["ok", cached]] * 6
        assert len(workers) == 3  # one finds the devices and then measures; two build
        assert not any(Path(f"/proc/{worker.pid}").exists() for worker in workers)


def test_tuning_works_beside_an_opencl_context_and_without_jupyter(write):
    script = """
        import sys
        import numpy as np
        import workbench as wb
        from workbench.backends.opencl.devices import cl, platforms

        context = cl.Context(platforms()[0].get_devices())
        cl.Program(context, "__kernel void other() {}").build()
        source = wb.Source.from_text("__kernel void k(__global int *y) { y[0] = 1; }", "opencl")
        run = wb.tune(wb.Kernel(source, "k", args={"y": wb.Out(np.int32([1]))}, global_size=1))
        print(run.frame["status"][0], [name for name in ("IPython", "ipywidgets", "matplotlib") if name in sys.modules])
    """
    done = subprocess.run([sys.executable, write("script.py", script)], capture_output=True, text=True)
    assert done.stdout.strip() == "ok []", done.stderr
