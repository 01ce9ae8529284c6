"""The bundled C kernels build with GCC 11, which on x86 has neither _Float16 nor clang's shuffle."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

# Another process, since a process looks for its compiler only once.
PROGRAM = """
import workbench as wb
from workbench.operators.catalog import find_operator

device = wb.find_device("native")
for name, shape in [
    ("matmul", {"m": 13, "n": 37, "k": 43}),
    ("fully_connected", {"m": 9, "k": 256, "n": 75, "dynamic_group": 32, "layout": "os_iyx_osv16"}),
    ("max_pool", {"channels": 3, "height": 13, "width": 37, "window": 3, "stride": 2, "padding": 1}),
    ("scatter", {"shape": (11, 5, 7), "reduction": "sum"}),
    ("softmax", {"rows": 7, "cols": 197}),
    ("softmax", {"rows": 7, "cols": 197, "dtype": "float16"}),
]:
    row = wb.tune(find_operator(name).make_kernel(device, **shape), device=device, budget=1, store=None).frame.iloc[0]
    print(row["status"], row["message"])
"""


@pytest.mark.skipif(not shutil.which("gcc-11"), reason="gcc-11 is not installed")
def test_gcc_11_builds_f32_and_says_why_it_cannot_build_f16():
    environment = os.environ | {"CC": "gcc-11"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True)
    *floats, halves = done.stdout.splitlines()
    assert [line.split()[0] for line in floats] == ["ok"] * 5, done.stdout
    assert halves.startswith("unsupported float16 needs" if platform.machine() == "x86_64" else "ok")
