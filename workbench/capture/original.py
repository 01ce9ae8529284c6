"""The application's own launch, run again on other data to learn what its recorded data can't show."""

import inspect
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from workbench.capture.arguments import Memory
from workbench.devices.executor import Executor
from workbench.devices.session import DEFAULT_TIMEOUT_S, DeviceSession
from workbench.kernel.arguments import InOut
from workbench.kernel.device import Device
from workbench.kernel.floats import float_info
from workbench.kernel.kernel import Kernel
from workbench.kernel.keys import bytes_of
from workbench.kernel.structs import fields, without_padding
from workbench.measuring.trial import Failure

Arrays = Mapping[str, np.ndarray]

# Room for a slower device, and for a work-group size that suits the kernel badly.
_TIMEOUT_FACTOR = 30


def timeout_for(captured_ms: float) -> float:
    """The seconds to allow one launch. They take few values, so that launches share a worker."""
    timeout_s = DEFAULT_TIMEOUT_S
    while timeout_s < _TIMEOUT_FACTOR * captured_ms / 1000:
        timeout_s *= 2
    return timeout_s


@cache
def executor_for(device: Device, timeout_s: float) -> Executor:
    return Executor(DeviceSession(device, timeout_s))


os.register_at_fork(after_in_child=executor_for.cache_clear)


def differing(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which elements have other bits, so that a NaN equals itself."""
    word = f"u{math.gcd(first.itemsize, 8)}"
    one, other = (bytes_of(without_padding(each)).view(word).reshape(first.size, -1) for each in (first, second))
    differs = one != other
    return (differs.any(axis=1) if differs.shape[1] > 1 else differs).reshape(first.shape)


def varied(array: np.ndarray, *, everywhere: bool) -> np.ndarray:
    """Returns other values, mild enough to serve as indices or counts if the kernel reads them.

    With `everywhere`, each element differs from the given one. Otherwise the integers differ at random.
    """
    other, random = bytes_of(array).copy().view(array.dtype).reshape(array.shape), np.random.default_rng(array.size)
    for values in fields(other).values():
        if float_info(values.dtype):
            with np.errstate(invalid="ignore"):
                values[...] = 0.25 + random.random(values.shape, np.float32) / 2 + 2 * (np.abs(values) < 1.5)
        else:
            values ^= 1 if everywhere else random.integers(2, size=values.shape, dtype=values.dtype)
    return other


class Original:
    """A captured launch on one device. As a function of its inputs, it is the kernel's `reference=`.

    Attributes:
        memory: The buffers and images, by name.
    """

    def __init__(self, kernel: Kernel, arguments: Mapping[str, Any], executor: Executor) -> None:
        self.memory = {name: each for name, each in arguments.items() if isinstance(each, Memory)}
        self._kernel, self._arguments, self._executor = kernel, arguments, executor
        # C allows names such as `in`, which Python takes only for positional parameters.
        named = (inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY, default=None) for name in self.memory)
        self.__signature__ = inspect.Signature(list(named))

    def __call__(self, /, **inputs: Any) -> dict[str, np.ndarray]:
        """Returns what the application got or, for other inputs, what its own launch makes of them."""
        other = {name: array for name, array in inputs.items() if not _equal(array, self.memory[name].before)}
        results = self.run(other) if other else {name: each.after for name, each in self.memory.items()}
        return {name: results[name] for name, each in self.memory.items() if each.is_result}

    def run(self, inputs: Arrays, **config: int) -> dict[str, np.ndarray]:
        """Launches with some inputs replaced, and returns all the memory that the kernel could write."""
        args = {name: self._kernel.args[name] for name in self._arguments}
        for name, each in self.memory.items():
            content = inputs.get(name, each.before)
            args[name] = each.argument(InOut(content) if each.is_writable else content)
        return self._executor.run(self._executor.job(self._kernel.replace(args=args).variant(**config)))

    def uncover_writes(self) -> None:
        """Finds the elements that the launch wrote though they already held their values, and gives them others.

        Otherwise a kernel that skips them, as one that never writes a zero does, would pass.
        """
        nothing_changed = not any(differing(each.before, each.after).any() for each in self.memory.values())
        own: Arrays = {}
        for name, each in self.memory.items():
            # An array of integers that didn't change may hold locks or links, on which other values would hang.
            worth_trying = each.is_writable and (each.is_result or nothing_changed or float_info(each.before.dtype))
            if not worth_trying or not (unchanged := ~differing(each.before, each.after)).any():
                continue
            probe = _mixed(unchanged, varied(each.before, everywhere=True), each.before)
            try:
                own = own or self.run({})
                results = self.run({name: probe})
            except Failure:
                if not own:
                    return  # checking the kernel will say why it doesn't run here
                continue
            moved = differing(results[name], own[name])
            was_read = (moved & (~unchanged | differing(results[name], probe))).any() or any(
                not _equal(results[other], own[other]) for other in own.keys() & self.memory.keys() - {name}
            )
            if not was_read and (written := unchanged & ~moved).any():
                self.memory[name] = replace(each, before=_mixed(written, probe, each.before), is_result=True)


def _mixed(chosen: np.ndarray, these: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `np.where`, but a struct keeps its layout."""
    raw = f"{'u' if others.itemsize in (1, 2, 4, 8) else 'V'}{others.itemsize}"
    return np.where(chosen, these.view(raw), others.view(raw)).view(others.dtype)


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and first.dtype == second.dtype and not differing(first, second).any()
