"""Where trials are measured: on this machine, or on a cluster behind the same two interfaces."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from workbench.model.device import Device
from workbench.model.plan import Job
from workbench.model.source import Language
from workbench.model.trial import Timing
from workbench.services.builders import builders_for
from workbench.services.devices import discovered, find_device
from workbench.services.examiner import Examiner, Final, Outcome, Result, Task
from workbench.services.rig import Rig, Rigs
from workbench.services.store import environment

Wanted = tuple[str | Device | None, Language | None]
"""A device as a user names it, and the language that it must run, if any."""

# Configurations built together, for each builder, when their order doesn't depend on results.
_BATCH_PER_BUILDER = 8


class Station(Protocol):
    """One or more identical devices, at work on one problem."""

    device: Device
    label: str
    """The device's name, told apart from the other stations'."""
    environment: dict[str, Any]
    in_order: bool
    """Whether outcomes come in the order of their tasks, so that a seeded search repeats itself."""

    @property
    def busy(self) -> bool: ...

    def room(self, remaining: int, *, adaptive: bool) -> int:
        """How many tasks to submit now. It is few if they are `adaptive`: chosen by the outcomes so far."""

    def submit(self, tasks: Sequence[Task]) -> None: ...

    def outcomes(self) -> Iterator[Outcome]:
        """Some of those still owed, as they arrive."""

    def hold_final(self, finalists: Sequence[Task], final: Final[Result]) -> Result:
        """On a single device. Tasks that are still owed are dropped."""


class Venue(AbstractContextManager["Venue"], Protocol):
    def stations(self, wanted: Wanted, timing: Timing, configurations: int = 0) -> Sequence[Station]:
        """One for each different device that matches. It may get ready for this many configurations."""

    def run_on(self, wanted: Sequence[Wanted], work: Callable[[list[Rig]], Result], jobs: Sequence[Job]) -> Result:
        """Calls `work` with a rig for each of `wanted`, all on one machine. `jobs` are those that it holds."""


class LocalStation:
    in_order = True

    def __init__(self, rig: Rig, timing: Timing) -> None:
        self.device = rig.device
        self.label = rig.device.model
        self.environment = environment()
        self._examiner = Examiner(rig, timing)
        self._waiting: deque[Task] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def room(self, remaining: int, *, adaptive: bool) -> int:
        return self._examiner.rig.builders.most * (1 if adaptive else _BATCH_PER_BUILDER)

    def submit(self, tasks: Sequence[Task]) -> None:
        self._examiner.rig.build_ahead([task.job.build for task in tasks])
        self._waiting += tasks

    def outcomes(self) -> Iterator[Outcome]:
        while self._waiting:
            yield self._examiner.examine(self._waiting.popleft())

    def hold_final(self, finalists: Sequence[Task], final: Final[Result]) -> Result:
        return self._examiner.hold_final(finalists, final)


class ThisMachine(Rigs):
    def stations(self, wanted: Wanted, timing: Timing, configurations: int = 0) -> Sequence[Station]:
        device, language = wanted
        if configurations and language and not isinstance(device, Device) and not discovered(language):
            # Only on cores that the search for devices leaves idle: the store may turn out to have everything.
            self._spares.start(language, min(1 + builders_for(configurations), len(os.sched_getaffinity(0)) - 1))
        return [LocalStation(self.on(find_device(*wanted)), timing)]

    def run_on(self, wanted: Sequence[Wanted], work: Callable[[list[Rig]], Result], jobs: Sequence[Job]) -> Result:
        return work([self.on(find_device(*each)) for each in wanted])
