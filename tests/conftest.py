import os
import platform
import shutil
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import workbench as wb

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
    left_out = [item for item in items if ("gpu" in item.fixturenames) != config.getoption("gpu")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def gpu():
    """For what no processor can stand in for, such as inline PTX. Nothing that may hang belongs on it."""
    return wb.find_device("gpu")


def _missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def _program(name):
    return shutil.which(name) or _missing(f"the program {name}")


@pytest.fixture
def program():
    """Gives the path of a system program that a test needs."""
    return _program


@pytest.fixture(autouse=True)
def sanitize_needs_oclgrind(monkeypatch):
    if not shutil.which("oclgrind"):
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
