"""PyTorch on an NVIDIA GPU, timed by device events just as OpenCL kernels are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.comparing.function import Function
from workbench.comparing.torch_timer import cuda_timer


def import_torch() -> Any:
    """Imports and returns the module `torch`. Raises ImportError if it is missing or sees no GPU."""
    import torch

    if not torch.cuda.is_available():
        raise ImportError("PyTorch sees no GPU")
    return torch


def on_gpu(array: np.ndarray) -> Any:
    """Copies an array to the GPU, as a PyTorch tensor of the same type."""
    torch = import_torch()
    if array.dtype.name == "bfloat16":  # PyTorch doesn't know NumPy's
        return torch.tensor(array.view(np.int16), device="cuda").view(torch.bfloat16)
    return torch.tensor(array, device="cuda")


def torch_baseline(
    name: str,
    function: Callable[..., Any],
    *tensors: Any,
    expect: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    read: Callable[[Any], Any] | None = None,
) -> Function:
    """Makes a baseline that calls a PyTorch function on the GPU, timed by CUDA events.

    Args:
        name: Its label.
        function: Returns a tensor.
        tensors: The function's arguments, already on the GPU.
        expect: The right answer, where it differs from the kernel's.
        rtol: Replaces the kernel's relative tolerance.
        atol: Replaces the kernel's absolute tolerance.
        read: Turns the result into what is checked, outside the timing.
    """
    return Function(
        lambda: function(*tensors), name=name, timer=cuda_timer, expect=expect, rtol=rtol, atol=atol, read=read
    )


def torch_baselines(
    function: Callable[..., Any],
    *arrays: np.ndarray,
    expect: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    read: Callable[[Any], Any] | None = None,
) -> dict[str, Callable[[], Function]]:
    """Returns a PyTorch function as an operator's `Baselines`: eager, and compiled for these shapes with autotuning.

    Args:
        function: Takes a tensor for each array, and returns a tensor.
        arrays: They are copied to the GPU when a baseline is made.
        expect: The right answer, where it differs from the kernel's.
        rtol: Replaces the kernel's relative tolerance.
        atol: Replaces the kernel's absolute tolerance.
        read: Turns the result into what is checked, outside the timing.
    """

    def compiled() -> Callable[..., Any]:
        torch = import_torch()
        torch.compiler.reset()  # after a few shapes it would fall back to eager
        return torch.compile(function, dynamic=False, mode="max-autotune-no-cudagraphs")

    def baseline(name: str, call: Callable[..., Any]) -> Function:
        return torch_baseline(name, call, *map(on_gpu, arrays), expect=expect, rtol=rtol, atol=atol, read=read)

    return {
        "PyTorch eager": lambda: baseline("PyTorch eager", function),
        "torch.compile": lambda: baseline("torch.compile", compiled()),
    }
