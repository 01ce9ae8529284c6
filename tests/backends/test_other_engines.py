"""The examples of docs/other-engines.md, on each device that can run them."""

import re
from pathlib import Path

import pytest

import workbench as wb

PAGE = Path(__file__).parents[2] / "docs" / "other-engines.md"


@pytest.fixture
def examples(monkeypatch):
    """Each example's kernel, by its name."""
    kernels = {}
    with monkeypatch.context() as patch:
        patch.setattr(wb, "tune", lambda kernel: type("Run", (), {"best": kernels.setdefault(kernel.name, kernel)}))
        exec("".join(re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)), {})
    return kernels


def assert_all_pass(kernel, device):
    frame = wb.tune(kernel, device=device).frame
    assert frame["status"].tolist() == ["ok"] * len(kernel.space), frame["message"].tolist()
    assert frame["checked"].all()


@pytest.mark.parametrize("name", ["depthwise3x3", "add_row", "activation_0"])
def test_the_opencl_examples_tune(examples, name, each_opencl):
    assert_all_pass(examples[name], each_opencl)


@pytest.mark.parametrize("name", ["depthwise3x3", "add_row", "activation_0"])
def test_the_opencl_examples_tune_on_a_gpu(examples, name, gpu):
    assert_all_pass(examples[name], gpu)


def test_the_cpp_example_is_right_on_arm(examples, program):
    program("qemu-aarch64")
    assert_all_pass(examples["gemv"], "qemu-neon")
