"""Times PyTorch's work on an NVIDIA GPU by device events, under the same conditions as a kernel."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from workbench.measuring.trial import GPU_EVICTION_BYTES, Timing

# The GPU waits about half a millisecond while the host queues the call, so that Python's time is not measured.
_DELAY_CYCLES = 1_000_000
# Waiting for an idle GPU takes less than this.
_IDLE_WAIT_S = 20e-6
_PROBES = 3


def cuda_timer(call: Callable[[], Any], timing: Timing, restore: Callable[[], None] = lambda: None) -> float:
    """Returns the milliseconds that one call takes between CUDA events, with warm or evicted caches."""
    torch = sys.modules["torch"]
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    if timing == "cold":
        _ballast(torch.cuda.current_device()).sum()
    else:
        call()
        restore()
    torch.cuda._sleep(_DELAY_CYCLES)
    start.record()
    call()
    end.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(end))


def events_enclose(call: Callable[[], Any], results: Sequence[Any]) -> bool:
    """Whether a call gives PyTorch tensors on the current GPU, and leaves no work on other streams."""
    torch = sys.modules.get("torch")
    if not (torch and results and all(isinstance(each, torch.Tensor) and each.is_cuda for each in results)):
        return False
    if {each.device.index for each in results} != {torch.cuda.current_device()}:
        return False

    def wait_for_other_streams_s() -> float:
        call()
        torch.cuda.current_stream().synchronize()
        start = time.perf_counter()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return any(wait_for_other_streams_s() < _IDLE_WAIT_S for _ in range(_PROBES))


@cache
def _ballast(device_index: int) -> Any:
    return sys.modules["torch"].ones(GPU_EVICTION_BYTES // 4, device=f"cuda:{device_index}")
