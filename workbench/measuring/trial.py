"""What measuring a configuration gives."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of
from workbench.kernel.plan import Plan

Status = Literal["ok", "wrong", "build_error", "launch_error", "unsupported", "crashed", "timeout"]
Timing = Literal["warm", "cold"]
"""The state of the caches in a timing: "warm" from a launch on the same buffers, or "cold" after an eviction."""
Clock = Literal["device", "host"]

# Kernels and the functions that they are compared with are timed under the same conditions.
# Short calls are repeated for this long, so that reading the clock costs under a thousandth.
BATCH_MS = 0.1
# Drivers report the size of some inner cache; the outermost holds up to about 100 MB.
GPU_EVICTION_BYTES = 256 << 20

# Raise this when checking or confirming changes: stored trials are then checked and confirmed again.
METHOD_VERSION = 2
# Raise this when stored times can't be compared with new ones: every trial is then measured again.
TIMING_VERSION = 1

# The metrics that are measured only when an objective or `energy=True` asks for them.
ENERGY_COLUMNS = ("energy_j", "power_w")

WORKER_ERROR = "The worker itself failed, which may be no fault of the kernel's:"
AFTER_TIMING = "After repeated launches, "


@dataclass(frozen=True)
class Accuracy:
    """The largest errors over a kernel's outputs; None if it has no reference."""

    max_error: float | None = None
    rms_error: float | None = None


@dataclass(frozen=True)
class Screening:
    """What the worker reports of a job that passed its checks."""

    accuracy: Accuracy
    samples_ms: tuple[float, ...] = ()
    answer: str = ""
    """A hash of the outputs, where some have no reference."""
    to_verify: Sequence[tuple[str, np.ndarray]] = ()
    """Each distinct value that an output with a `verify=` took, with the output's name."""


@dataclass(frozen=True)
class Clocks:
    """A device's clock rates, and the reasons for which it was throttled, if it was."""

    core_mhz: float
    memory_mhz: float | None = None
    throttled: tuple[str, ...] = ()

    @classmethod
    def worst(cls, readings: Sequence["Clocks"]) -> "Clocks | None":
        """The lowest rates among the readings, and every reason."""
        if not readings:
            return None
        memory_mhz = min(filter(None, (each.memory_mhz for each in readings)), default=None)
        reasons = dict.fromkeys(reason for each in readings for reason in each.throttled)
        return cls(min(each.core_mhz for each in readings), memory_mhz, tuple(reasons))

    @property
    def cells(self) -> dict[str, Any]:
        rates = {"clock_mhz": self.core_mhz} | ({"memory_clock_mhz": self.memory_mhz} if self.memory_mhz else {})
        return rates | {"throttled": bool(self.throttled), "throttle_reasons": ", ".join(self.throttled)}


@dataclass(frozen=True)
class Readings:
    """Measured values by column, and the reason for each thing that couldn't be measured."""

    values: dict[str, Any] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)

    def add(self, other: "Readings") -> None:
        self.values.update(other.values)
        self.absent.update(other.absent)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Takes a `WorkbenchError` in the block as the reason why `what` is absent."""
        try:
            yield
        except WorkbenchError as error:
            self.absent[what] = str(error)


@dataclass(frozen=True)
class Mismatch:
    """How one result differs from another: in words from its own side, in words from the other's, and as a map."""

    text: str
    reverse_text: str = ""
    wrong_map: dict[str, Any] | None = None

    def swapped(self) -> "Mismatch":
        return Mismatch(self.reverse_text, self.text, self.wrong_map)


class Failure(Exception):
    """A configuration's fault, which becomes a row of the results.

    Args:
        damaging: The worker's memory can't be trusted any more.
        bad_arguments: The arguments don't fit the entry point. If that holds for every configuration, the request
            itself is refused.
    """

    def __init__(
        self, status: Status, message: str, *, phase: str = "", damaging: bool = False, bad_arguments: bool = False
    ) -> None:
        super().__init__()
        self.status = status
        self.message = message
        self.phase = phase
        self.damaging = damaging
        self.bad_arguments = bad_arguments
        self.build_log = ""
        self.accuracy = Accuracy()
        self.wrong_map: dict[str, Any] | None = None

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        return Failure, (self.status, self.message), self.__dict__


@dataclass(frozen=True, kw_only=True)
class Trial:
    key: str
    work: str = ""
    """Equal for configurations that come to the very same code, sizes and data."""
    config: dict[str, Any]
    status: Status
    phase: str = ""
    message: str = ""
    samples_ms: tuple[float, ...] = ()
    outpaced: bool = False
    """It was clearly slower than the fastest configuration so far, which was timed again right after it."""
    checked: bool = False
    cross_checked: bool = False
    """It was also tried on derived inputs, and set against other configurations."""
    answer: str = ""
    """A hash of its outputs, where some have no reference."""
    wrong_map: dict[str, Any] | None = None
    max_error: float | None = None
    rms_error: float | None = None
    bytes_moved: float | None = None
    flops: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """Energy and counters, by column, where they were asked for."""
    build_log: str = ""
    reference_key: str = ""
    limit_s: float = 0.0
    """The time limit that a time-out ran into."""
    run_id: str = ""
    """Screenings compare directly only within one run."""
    measured_at: str = ""

    @property
    def id(self) -> str:
        """Tells this measurement from others of the same configuration."""
        return f"{self.key}:{self.run_id}"

    @property
    def time_ms(self) -> float | None:
        return statistics.median(self.samples_ms) if self.samples_ms else None


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """The result of timing the finalists again in interleaved rounds. Trials are named by their ids."""

    key: str
    best: str
    ties: tuple[str, ...]
    """Those that were not shown to be slower than the best, which comes first."""
    unresolved: tuple[str, ...] = ()
    """The ties that were not shown to be as fast as the best either."""
    samples_ms: dict[str, tuple[float, ...]] = field(repr=False)
    stand_ins: dict[str, str] = field(default_factory=dict)
    """For a trial that wasn't timed again, the one of the same work that was."""
    no_effect: tuple[str, ...] = ()
    """The parameters that change nothing about the code, sizes or data."""
    clocks: Clocks | None = None
    """The lowest that the device was seen to run at, where it says."""
    energies: dict[str, tuple[dict[str, float], ...]] = field(default_factory=dict, repr=False)
    """Each finalist's `ENERGY_COLUMNS` in each round, where the objective needs them."""

    def samples_of(self, trial_id: str) -> tuple[float, ...]:
        return self.samples_ms.get(self.stand_ins.get(trial_id, trial_id), ())

    def is_tie(self, trial_id: str) -> bool:
        return self.stand_ins.get(trial_id, trial_id) in self.ties

    def is_unresolved(self, trial_id: str) -> bool:
        return self.stand_ins.get(trial_id, trial_id) in self.unresolved

    @cached_property
    def noise(self) -> float:
        """The spread of the winner's samples, from the 10th to the 90th percentile, over their median."""
        low, median, high = np.quantile(self.samples_ms[self.best], [0.1, 0.5, 0.9])
        return float((high - low) / median)


def require_timing(timing: object) -> None:
    if timing not in ("warm", "cold"):
        raise WorkbenchError(f'timing is {timing!r}; it must be "warm" or "cold".')


def trial_key(plan: Plan, config: dict[str, Any], device: Device, timing: Timing) -> str:
    # Version 0.1.0's times of these include an event after each launch, so they are measured again.
    eventless = ["eventless"] if device.compute_capability[0] and len(plan.calls) > 1 else []
    return key_of(TIMING_VERSION, plan.key, config, device.key, timing, *eventless)
