"""PyTorch on an NVIDIA GPU, timed by device events just as OpenCL kernels are."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from workbench.comparing.function import Function
from workbench.measuring.trial import GPU_EVICTION_BYTES, Timing

# About half a millisecond, in which the host queues the call: PyTorch's Python is not what is being timed.
_DELAY_CYCLES = 1_000_000


def import_torch() -> Any:
    import torch

    if not torch.cuda.is_available():
        raise ImportError("PyTorch sees no GPU")
    return torch


def on_gpu(array: np.ndarray) -> Any:
    return import_torch().tensor(array, device="cuda")


@cache
def _ballast() -> Any:
    return import_torch().ones(GPU_EVICTION_BYTES // 4, device="cuda")


def cuda_timer(call: Callable[[], Any], timing: Timing) -> float:
    torch = import_torch()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    if timing == "cold":
        _ballast().sum()
    else:
        call()
    torch.cuda._sleep(_DELAY_CYCLES)
    start.record()
    call()
    end.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(end))


def torch_baseline(name: str, function: Callable[..., Any], *tensors: Any, **checking: Any) -> Function:
    return Function(lambda: function(*tensors), name=name, timer=cuda_timer, **checking)


def torch_baselines(
    function: Callable[..., Any], *arrays: np.ndarray, **checking: Any
) -> dict[str, Callable[[], Function]]:
    """`function` of the arrays as tensors, eager and compiled for these very shapes with autotuning."""

    def compiled() -> Callable[..., Any]:
        torch = import_torch()
        torch.compiler.reset()  # after a few shapes it would fall back to eager
        return torch.compile(function, dynamic=False, mode="max-autotune-no-cudagraphs")

    return {
        "PyTorch eager": lambda: torch_baseline("PyTorch eager", function, *map(on_gpu, arrays), **checking),
        "torch.compile": lambda: torch_baseline("torch.compile", compiled(), *map(on_gpu, arrays), **checking),
    }
