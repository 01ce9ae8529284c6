"""Single launches for their results, with the worker, its builds and constant inputs kept between calls."""

import itertools
import threading
import weakref
from dataclasses import dataclass

import numpy as np

from workbench.devices.session import DeviceSession
from workbench.devices.shared_memory import MemoryFile
from workbench.devices.worker_process import WorkerProcess
from workbench.kernel.arguments import Constant
from workbench.kernel.kernel import Variant
from workbench.kernel.keys import bytes_of
from workbench.kernel.plan import Job, Plan, Role, Slot
from workbench.kernel.planning import Planner

_ALIGNMENT = 64
_SMALLEST_ARENA_BYTES = 1 << 20
_arena_numbers = itertools.count()


@dataclass(frozen=True)
class _Staged:
    """A plan that a worker has bound, so that repeating it only moves data. `places` are views of the arena."""

    plan: Plan
    worker: WorkerProcess
    places: list[tuple[Slot, np.ndarray]]


class Executor:
    """Launches jobs for their outputs. Arrays come and go through the arena, a file that both processes map."""

    def __init__(self, session: DeviceSession) -> None:
        self.session = session
        self._lock = threading.Lock()
        self._arena_name = f"arena {next(_arena_numbers)}"  # a session's worker may serve several executors
        self._arena_file = MemoryFile(_SMALLEST_ARENA_BYTES)
        self._arena = self._arena_file.mapped()
        self._watched: weakref.WeakSet[Constant] = weakref.WeakSet()
        self._unwanted: list[str] = []
        self._staged: _Staged | None = None

    def job(self, variant: Variant) -> Job:
        """Plans a variant. Each of its `Constant`s stays on the device for as long as that object lives."""
        planner = Planner(checking=False)
        job = planner.job(variant)
        with self._lock:
            for constant in planner.constants:
                if constant not in self._watched:
                    self._watched.add(constant)
                    weakref.finalize(constant, self._unwanted.append, constant.digest)
        return job

    def run(self, job: Job) -> dict[str, np.ndarray]:
        with self._lock:
            return self.session.with_retry(lambda: self._attempt(job))

    def _attempt(self, job: Job) -> dict[str, np.ndarray]:
        staged = self._staged
        if staged is None or self._unwanted or not staged.worker.stop.alive or staged.plan != job.plan:
            self._staged = None
            staged = self._staged = self._stage(job)
        for slot, place in staged.places:
            if slot.content:
                place[:] = bytes_of(job.arrays[slot.content.digest])
        self.session.request("launch", "execute")
        outputs = {slot.name: slot.tensor(place).copy() for slot, place in staged.places if slot.is_result}
        for slot in job.plan.slots:
            if slot.place and not slot.place.offset and (owner := job.plan.slots[slot.place.index]).is_result:
                outputs[slot.name] = outputs[owner.name]
        return outputs

    def _stage(self, job: Job) -> _Staged:
        session, slots = self.session, job.plan.slots
        self.session.load(job)
        while self._unwanted:
            digest = self._unwanted.pop()
            session.resident.discard(digest)
            session.request("launch", "release", digest)

        offsets, end = {}, 0
        for index, slot in enumerate(slots):
            if slot.is_result or (slot.role is Role.INPUT and not slot.resident):
                offsets[index] = end
                end += slot.nbytes + -slot.nbytes % _ALIGNMENT
        self._fit_arena(end)

        arriving = {slot.content.digest for slot in slots if slot.resident and slot.content} - session.resident
        try:
            for digest in arriving:
                session.map(digest, session.shared.share(digest, job.arrays[digest]))
            session.request("launch", "stage", job.plan, self._arena_name, offsets)
            session.resident |= arriving
        finally:
            # The device has its own copy now.
            for digest in arriving:
                session.shared.files.pop(digest, None)
                session.unmap(digest)
        places = [(slots[index], self._arena[offset:][: slots[index].nbytes]) for index, offset in offsets.items()]
        return _Staged(job.plan, session.worker, places)

    def _fit_arena(self, nbytes: int) -> None:
        if nbytes > self._arena.size:
            self.session.unmap(self._arena_name)
            self._arena_file = MemoryFile(max(nbytes, 2 * self._arena.size))
            self._arena = self._arena_file.mapped()
        self.session.map(self._arena_name, self._arena_file, writable=True)
