"""`compare --rev` builds its first side from the revision's Python as well as its sources."""

import subprocess
import sys

import pytest

KERNEL = """
import numpy as np
import workbench as wb
from revised_settings import SCALE

def make(n=1):
    args = {{"y": wb.Out(np.ones(1, np.float32)), "scale": np.float64(SCALE)}}
    return wb.Kernel("k.fake", "k", args=args, space=wb.Space({space}), default={{"REPS": {default}}})
"""


@pytest.fixture
def repository(write, program, fake, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    write("k.fake", "def k(y, scale):\n    y[0] = 1\n    return REPS * scale\n")
    write("revised_settings.py", "SCALE = 1")
    write("k.py", KERNEL.format(space="REPS=[1, 50]", default=1))
    for arguments in ("init -q", "add .", "-c user.name=u -c user.email=u@example.org commit -qm base"):
        subprocess.run([program("git"), *arguments.split()], check=True)
    yield
    sys.modules.pop("revised_settings", None)


@pytest.mark.parametrize("tuned", [False, True])
def test_a_new_default_is_compared_with_the_old_one(repository, write, command, tuned):
    assert not tuned or command("tune", "k.py")[0] == 0
    write("k.py", KERNEL.format(space="REPS=[1, 50], NEW=[7]", default=50))
    status, printed = command("compare", "k.py", "--rev", "HEAD", "--config", "NEW=7")
    assert status == 1, printed
    assert "a: k(REPS=1) at HEAD" in printed and "b: k(REPS=50, NEW=7)" in printed


def test_a_change_in_an_imported_module_is_seen(repository, write, command):
    write("revised_settings.py", "SCALE = 3")
    status, printed = command("compare", "k.py", "--rev", "HEAD")
    assert status == 1 and "0.333" in printed, printed


def test_an_uncommitted_python_file_gets_the_old_source(repository, write, command):
    write("new.py", KERNEL.format(space="REPS=[1]", default=1))
    write("k.fake", "def k(y, scale):\n    y[0] = 1\n    return 0.5\n")
    status, printed = command("compare", "new.py", "--rev", "HEAD")
    assert status == 0 and "2.000" in printed, printed
