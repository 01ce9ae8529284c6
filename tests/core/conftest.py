import time

import numpy as np
import pytest

import workbench as wb

N = 1003

OPENCL = """
    __kernel void twice(__global float *y, __global float *x, int n) {{
        int i = get_global_id(0);
        if (i >= n) return;
        {body}
    }}
"""
C = """
    {preamble}
    void twice(float *y, float *x, int n) {{
        for (int i = 0; i < n; i++) {{
            {body}
        }}
    }}
"""


@pytest.fixture
def twice(write):
    """Makes a kernel that should give y = 2 * x, from the code for element i, in either language."""

    def make(body="y[i] = 2 * x[i];", *, language="c", preamble="", n=N, x=None, y=None, name="twice", **options):
        x = np.random.default_rng(0).random(n, dtype=np.float32) + 1 if x is None else x
        args = {"y": y or wb.Out(expect=2 * x), "x": x, "n": np.int32(n)}
        if language == "c":
            return wb.Kernel(write(f"{name}.c", C.format(body=body, preamble=preamble)), "twice", args=args, **options)
        options = {"global_size": n, "local_size": 16} | options
        return wb.Kernel(write(f"{name}.cl", OPENCL.format(body=body)), "twice", args=args, **options)

    return make


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, limit_s=60):
        deadline = time.monotonic() + limit_s
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture
def requests(monkeypatch):
    """The name of every request that is sent to a worker."""
    from workbench.services.worker_process import WorkerProcess

    names = []
    send = WorkerProcess.request

    def recording(self, name, *arguments, **options):
        names.append(name)
        return send(self, name, *arguments, **options)

    monkeypatch.setattr(WorkerProcess, "request", recording)
    return names
