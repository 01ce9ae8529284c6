import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

import pytest

import workbench as wb

APPLICATIONS = Path(__file__).with_name("applications")


@pytest.fixture(autouse=True)
def drivers(monkeypatch, tmp_path_factory):
    """Lets the applications find the `cpu` extra's runtime, and keeps the interposer out of the user's cache."""
    installed = importlib.metadata.distributions(name="intel-opencl-rt")
    found = [file.locate() for each in installed for file in each.files if file.name == "libintelocl.so"]
    if found and "OCL_ICD_FILENAMES" not in os.environ:
        monkeypatch.setenv("OCL_ICD_FILENAMES", os.path.normpath(found[0]))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def application():
    """Gives the command that runs one of the test applications on a device."""

    def command(name, *arguments, device="cpu"):
        return [sys.executable, str(APPLICATIONS / f"{name}.py"), wb.find_device(device).name, *arguments]

    return command


@pytest.fixture
def groups(application, tmp_path, tmp_path_factory):
    """A copy of one capture of groups.py, in the folder `captured`."""
    if not (original := tmp_path_factory.getbasetemp() / "groups").exists():
        wb.capture(application("groups"), out=original)
    return wb.Capture(shutil.copytree(original, tmp_path / "captured"))
