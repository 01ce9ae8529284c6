import os
import platform
import shutil
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import workbench as wb
from workbench.kernel import registry

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# CI installs these, so there a missing one is a failure. Elsewhere the tests run on whichever exist.
RUNTIMES = {"intel": "(Intel OpenCL)", "pocl": "(PoCL)"}
if platform.machine() != "x86_64":
    del RUNTIMES["intel"]


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="Run the tests that need a GPU, in place of all others.")


def pytest_collection_modifyitems(config, items):
    def needs_gpu(item):
        return "gpu" in item.fixturenames or item.get_closest_marker("gpu") is not None

    left_out = [item for item in items if needs_gpu(item) != config.getoption("gpu")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def gpu():
    """For what no processor can stand in for, such as inline PTX. Nothing that may hang belongs on it."""
    return wb.find_device("gpu")


@pytest.fixture
def hopper_gpu(gpu):
    if gpu.compute_capability != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return gpu


def _missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def _program(name):
    return shutil.which(name) or _missing(f"the program {name}")


@pytest.fixture
def program():
    """Gives the path of a system program that a test needs."""
    return _program


@pytest.fixture(autouse=True)
def sanitize_needs_oclgrind(monkeypatch, request):
    if not shutil.which("oclgrind") and not request.config.getoption("gpu"):
        monkeypatch.setattr(wb, "sanitize", lambda *_, **__: _program("oclgrind"))


def _runtime(name):
    found = [device for device in wb.devices() if RUNTIMES[name] in device.name and device.kind == "cpu"]
    if not found:
        _missing(f"the OpenCL runtime '{name}'")
    return found[0]


@pytest.fixture(params=list(RUNTIMES))
def each_opencl(request):
    """Each OpenCL runtime for the processor."""
    return _runtime(request.param)


@pytest.fixture(params=[*RUNTIMES, "native"])
def each_device(request):
    """Each OpenCL runtime for the processor, and compiled C."""
    return wb.find_device("native") if request.param == "native" else _runtime(request.param)


@pytest.fixture(params=["cpu", "native"])
def each_backend(request):
    """One OpenCL runtime, and compiled C."""
    return wb.find_device(request.param)


@pytest.fixture(params=["qemu-neon", "qemu-sve128", "qemu-sve256", "qemu-sve512"])
def each_arm(request):
    """Each emulated Arm processor."""
    _program("qemu-aarch64")
    return wb.find_device(request.param)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """The default store is relative to the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write_file


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `workbench ARGUMENTS` in this process, and returns its status and all that it printed."""
    from workbench.present.commands.app import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["workbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, "".join(capsys.readouterr())

    return run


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
    from workbench.devices.worker_process import WorkerProcess

    names = []
    send = WorkerProcess.request

    def recording(self, name, *arguments, **options):
        names.append(name)
        return send(self, name, *arguments, **options)

    monkeypatch.setattr(WorkerProcess, "request", recording)
    return names


@pytest.fixture
def fake(monkeypatch):
    """Registers the back end in fake_backend.py, and gives its device."""
    folder = str(Path(__file__).parent)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
    monkeypatch.setattr(registry, "BACKEND_MODULES", [*registry.BACKEND_MODULES, "fake_backend"])
    return wb.find_device("fake")


# Every kernel takes half as long again while the file "busy" exists.
SCRIPTED = """
import os

def copy(y, value, time_ms):
    y[0] = value
    return time_ms * (1.5 if os.path.exists("busy") else 1)
"""


@pytest.fixture
def scripted(fake):
    """Makes a kernel that is really built and checked, but whose time is `time_ms`, a function of parameters."""

    def make(space, time_ms, *, error=lambda **_: 0, **options):
        args = {
            "y": wb.Out(np.ones(1, np.float32), atol=0.1),
            "value": lambda **config: np.float32(1 + error(**config)),
            "time_ms": lambda **config: np.float64(time_ms(**config)),
        }
        return wb.Kernel(wb.Source.from_text(SCRIPTED, "fake"), "copy", args=args, space=space, **options)

    return make
