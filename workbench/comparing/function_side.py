"""A `Function` as one side of a comparison: calling it fairly, and reading what it returns."""

import copy
import inspect
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from workbench.comparing.function import Function
from workbench.comparing.sides import Answer, KernelSide, burst, require_close
from workbench.comparing.torch_timer import cuda_timer, events_enclose
from workbench.devices.idleness import wait_until_idle
from workbench.devices.session import DeviceSession
from workbench.kernel.keys import digest_of
from workbench.kernel.lambdas import named_parameters
from workbench.measuring.trial import BATCH_MS, Clock, Timing

_MAX_REPEATS = 10_000


class FunctionSide:
    where = "Python"

    def __init__(self, function: Function, other: KernelSide | None, evictor: Callable[[], DeviceSession]) -> None:
        self.label = function.label
        self.function = function
        known = [slot.name for slot in other.job.plan.slots] if other else []
        names = named_parameters(function.fn, known, f"The function {self.label}")
        self._call = partial(function.fn, **other.inputs(names)) if other and names else function.fn
        self._evictor = evictor
        self._repeats = 1
        self._in_place = _updated_in_place(self._call)
        returned = self._call()
        self._wait = _waiting_for(returned)
        self._answers = self._read(returned)
        self._timer = function.timer
        if not self._timer and events_enclose(self._call, _listed(returned)):
            self._timer = partial(cuda_timer, restore=self._restore)
        self.has_device_clock = self._timer is not None

    @property
    def has_reference(self) -> bool:
        return self.function.expect is not None

    def check(self, *, after_timing: bool = False) -> None:
        if after_timing:
            self._restore()
            self._answers = self._read(self._call())
            self._restore()
        if self.has_reference:
            require_close(self.label, self._answers, _as_answers(self.function.expect), "its expect", self.function)

    def answers(self) -> list[Answer]:
        return self._answers

    def turn(self, timing: Timing, clock: Clock) -> float:
        def sample(first: bool) -> float:
            if first:
                self._restore()
                self._time_calls(1)
            self._restore()
            if clock == "device" and self._timer:
                return self._timer(self._call, timing)
            if timing == "cold":
                self._evictor().request("time", "evict")
                wait_until_idle(self._evictor().worker.pid)
            return self._time_calls(self._repeats if timing == "warm" and not self._in_place else 1)

        elapsed_ms = burst(sample)
        wait_until_idle(os.getpid())
        return elapsed_ms

    def _restore(self) -> None:
        for array, original in self._in_place:
            array[...] = original
        if self._wait:
            self._wait(None)

    def _time_calls(self, repeats: int) -> float:
        call, wait = self._call, self._wait
        start_ns = time.perf_counter_ns()
        for _ in range(repeats):
            returned = call()
            if wait:
                wait(returned)
        elapsed_ms = (time.perf_counter_ns() - start_ns) / 1e6 / repeats
        self._repeats = math.ceil(BATCH_MS / max(elapsed_ms, BATCH_MS / _MAX_REPEATS))
        return elapsed_ms

    def _read(self, returned: Any) -> list[Answer]:
        return _as_answers(self.function.read(returned) if self.function.read else returned)


def _listed(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, list | tuple) else [returned]


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _waiting_for(example: Any) -> Callable[[Any], None] | None:
    """Returns what waits for a call's work to end, if its library only queues it. `example` is what a call returned."""
    values = _listed(example)
    if all(isinstance(each, np.ndarray | np.generic) or getattr(each, "is_cpu", False) for each in values):
        return None
    torch, cupy, jax = map(sys.modules.get, ("torch", "cupy", "jax"))
    waits: list[Callable[[], Any]] = [each.queue.finish for each in values if _library(each) == "pyopencl"]
    for gpus in (getattr(torch, name, None) for name in ("cuda", "xpu")):
        if gpus and gpus.is_initialized():
            devices = {each.device for each in values if _library(each) == "torch" and not each.is_cpu} or {None}
            waits += (partial(gpus.synchronize, each) for each in devices)
    if cupy and cupy.cuda.is_available():
        waits.append(cupy.cuda.runtime.deviceSynchronize)

    def wait(returned: Any) -> None:
        if jax:
            jax.block_until_ready(returned)
        for each in waits:
            each()

    return wait if waits or jax else None


def _on_host(value: Any) -> np.ndarray | None:
    if _library(value) == "torch":
        import ml_dtypes

        tensor = value.detach().cpu()
        return tensor.float().numpy().astype(ml_dtypes.bfloat16) if "bfloat16" in str(tensor.dtype) else tensor.numpy()
    if _library(value) in ("cupy", "pyopencl") and hasattr(value, "get"):
        return value.get()
    return np.asarray(value) if hasattr(value, "__array__") else None


def _as_answers(returned: Any) -> list[Answer]:
    arrays = (array for array in map(_on_host, _listed(returned)) if array is not None)
    return [Answer("result", array.copy(), array.dtype) for array in arrays]


def _updated_in_place(call: Callable[[], Any]) -> list[tuple[Any, Any]]:
    """Finds the arrays that a function both reads and writes, and returns each with a copy of its first values."""
    arrays = {id(each): each for each in _held_by(call) if _is_writable_array(each)}.values()
    originals = [(array, array.clone() if _library(array) == "torch" else copy.copy(array)) for array in arrays]
    if not originals:
        return []
    call()
    changed = [(array, original) for array, original in originals if _digest(array) != _digest(original)]
    results = [_digest(array) for array, _ in changed]
    in_place = []
    # An array that ends up the same whatever it held is a plain output, which needs no restoring.
    for (array, original), result in zip(changed, results, strict=True):
        for each, values in changed:
            each[...] = 0 if each is array else values
        with suppress(Exception), np.errstate(all="ignore"):
            call()
        in_place += [(array, original)] * (_digest(array) != result)
    for array, original in changed:
        array[...] = original
    return in_place


def _held_by(function: Any) -> list[Any]:
    """The values that a function is bound to, closes over, or names in its module."""
    if isinstance(function, partial):
        return [*function.args, *function.keywords.values(), *_held_by(function.func)]
    if not inspect.isfunction(function):
        return [getattr(function, "__self__", None)]
    variables = inspect.getclosurevars(function)
    return [*variables.nonlocals.values(), *variables.globals.values(), *(function.__defaults__ or ())]


def _is_writable_array(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.flags.writeable and not value.dtype.hasobject
    return (
        _library(value) in ("torch", "cupy") and hasattr(value, "shape") and not getattr(value, "requires_grad", False)
    )


def _digest(array: Any) -> str:
    return digest_of(np.asarray(_on_host(array)))
