"""What measuring a configuration gives."""

import statistics
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.keys import key_of
from workbench.model.plan import Plan

Status = Literal["ok", "wrong", "build_error", "launch_error", "unsupported", "crashed", "timeout"]
Timing = Literal["warm", "cold"]
Clock = Literal["device", "host"]

# Kernels and the functions that they are compared with are timed under the same conditions.
# Short calls are repeated for this long, so that reading the clock costs under a thousandth.
BATCH_MS = 0.1
# Drivers report the size of some inner cache; the outermost holds up to about 100 MB.
GPU_EVICTION_BYTES = 256 << 20

# Part of every key: raise it when a change to checking or timing makes stored trials incomparable.
METHOD_VERSION = 1


@dataclass(frozen=True)
class Accuracy:
    """The largest errors over a kernel's outputs; None if it has no reference."""

    max_error: float | None = None
    rms_error: float | None = None


class Failure(Exception):
    """A configuration's fault, which becomes a row.

    damaging: the worker's memory can't be trusted any more.
    misfit: the arguments don't fit the entry point, which is the request's fault if it holds for all.
    """

    def __init__(
        self, status: Status, message: str, *, phase: str = "", damaging: bool = False, misfit: bool = False
    ) -> None:
        super().__init__()
        self.status = status
        self.message = message
        self.phase = phase
        self.damaging = damaging
        self.misfit = misfit
        self.build_log = ""
        self.accuracy = Accuracy()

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
    """It clearly lost to the leader of the moment, timed right after it."""
    checked: bool = False
    max_error: float | None = None
    rms_error: float | None = None
    bytes_moved: float | None = None
    flops: float | None = None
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
    """Finalists timed again, interleaved. Trials go by their ids."""

    key: str
    best: str
    ties: tuple[str, ...]
    samples_ms: dict[str, tuple[float, ...]] = field(repr=False)
    stand_ins: dict[str, str] = field(default_factory=dict)
    """For a trial that wasn't timed again, the one of the same work that was."""

    def samples_of(self, trial_id: str) -> tuple[float, ...]:
        return self.samples_ms.get(self.stand_ins.get(trial_id, trial_id), ())

    def is_tie(self, trial_id: str) -> bool:
        return self.stand_ins.get(trial_id, trial_id) in self.ties


def require_timing(timing: object) -> None:
    if timing not in ("warm", "cold"):
        raise WorkbenchError(f'timing is {timing!r}; it must be "warm" or "cold".')


def trial_key(plan: Plan, config: dict[str, Any], device: Device, timing: Timing) -> str:
    return key_of(METHOD_VERSION, plan.key, config, device.key, timing)
