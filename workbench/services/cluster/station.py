"""Identical devices across a cluster, sharing one problem."""

import queue
import secrets
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from workbench.model.device import Device
from workbench.model.plan import Build
from workbench.model.trial import Timing
from workbench.services.cluster.machine import Machine, Offer
from workbench.services.cluster.node import POLL_S, Node, WorkerLost
from workbench.services.examiner import Final, Outcome, Result, Task
from workbench.services.stations import Wanted

if TYPE_CHECKING:
    from workbench.services.cluster.venue import Cluster

# A trial that has seen this many workers die is likelier their cause than their victim.
MAX_LOSSES = 3
_MAX_BATCH = 16


@dataclass(eq=False)
class _Lane:
    """A physical device at work. The first of `tasks` is in flight; the rest were built along with it."""

    node: Node
    device: Device
    tasks: deque[Task]
    future: Any = field(init=False)


class ClusterStation:
    in_order = False

    def __init__(self, cluster: "Cluster", wanted: Wanted, example: Offer, label: str, timing: Timing) -> None:
        self.device = example.device
        self.label = label
        self.environment = example.environment
        self._cluster = cluster
        self._wanted = wanted
        self._timing = timing
        self._id = secrets.token_hex(8)
        self._waiting: deque[Task] = deque()
        self._lanes: dict[str, _Lane] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._losses: Counter[str] = Counter()
        self._given_up: list[Outcome] = []
        self._batch = 1
        self._look_round()

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._lanes or self._given_up)

    def room(self, remaining: int, *, adaptive: bool) -> int:
        # Batches shrink towards the end, so that all devices finish together.
        self._batch = 1 if adaptive else max(1, min(_MAX_BATCH, remaining // (2 * len(self._places))))
        return max(0, len(self._places.keys() - self._lanes.keys()) * self._batch - len(self._waiting))

    def submit(self, tasks: Sequence[Task]) -> None:
        self._waiting += tasks
        for hardware, (node, offer) in self._places.items():
            if self._waiting and hardware not in self._lanes:
                batch = deque(self._waiting.popleft() for _ in range(min(self._batch, len(self._waiting))))
                self._lanes[hardware] = _Lane(node, offer.device, batch)
                self._start(hardware, prebuild=batch)

    def outcomes(self) -> Iterator[Outcome]:
        with suppress(queue.Empty):
            future = self._finished.get(timeout=POLL_S if self._lanes else 0)
            for hardware in [each for each, lane in self._lanes.items() if lane.future is future]:
                yield from self._collect(hardware)
        if time.monotonic() - self._looked_at > POLL_S:
            self._look_round()
        while self._given_up:
            yield self._given_up.pop()

    def hold_final(self, finalists: Sequence[Task], final: Final[Result]) -> Result:
        for lane in self._lanes.values():
            with suppress(WorkerLost):
                lane.node.finish(lane.future)
        self._lanes.clear()
        self._waiting.clear()

        def attempt() -> Result:
            self._look_round()
            node, offer = next(iter(self._places.values()))
            work = partial(_hold_final, offer.device, self._id, self._timing, finalists, final)
            return self._cluster.call(node, work, [task.job for task in finalists])

        return self._cluster.despite_losses(attempt)

    def _look_round(self) -> None:
        """Takes in workers that have joined, and takes back the tasks of those that have gone."""
        offers = self._cluster.offers_like(self._wanted, self.device)
        self._looked_at = time.monotonic()
        # Of workers that see the same physical device, the first uses it and the others stand by.
        self._places: dict[str, tuple[Node, Offer]] = {}
        for node, offer in offers:
            self._places.setdefault(offer.hardware, (node, offer))
        for hardware, lane in list(self._lanes.items()):
            if all(node is not lane.node for node, _ in offers):
                self._lose(hardware)

    def _start(self, hardware: str, prebuild: Sequence[Task] = ()) -> None:
        lane = self._lanes[hardware]
        builds = [task.job.build for task in prebuild]
        work = partial(_examine, lane.device, self._id, self._timing, builds, lane.tasks[0])
        try:
            lane.future = lane.node.start(work, [lane.tasks[0].job])
            lane.future.add_done_callback(self._finished.put)
        except WorkerLost:
            self._lose(hardware)

    def _collect(self, hardware: str) -> Iterator[Outcome]:
        lane = self._lanes[hardware]
        try:
            outcome = lane.node.finish(lane.future)
        except WorkerLost:
            self._lose(hardware)
            return
        yield outcome
        lane.tasks.popleft()
        if lane.tasks:
            self._start(hardware)
        else:
            del self._lanes[hardware]

    def _lose(self, hardware: str) -> None:
        lane = self._lanes.pop(hardware)
        self._cluster.forget(lane.node)
        self._looked_at = 0.0
        trial = lane.tasks[0].trial
        self._losses[trial.key] += 1
        if self._losses[trial.key] >= MAX_LOSSES:
            lane.tasks.popleft()
            message = f"{MAX_LOSSES} workers died while they had this configuration."
            self._given_up.append(Outcome(replace(trial, status="crashed", message=message, samples_ms=())))
        self._waiting.extendleft(reversed(lane.tasks))


def _examine(
    device: Device, station: str, timing: Timing, builds: list[Build], task: Task, machine: Machine
) -> Outcome:
    with machine.reserved([device]):
        machine.rig(device).prebuild(builds)
        return machine.examiner(device, station, timing).examine(task)


def _hold_final(
    device: Device, station: str, timing: Timing, finalists: Sequence[Task], final: Final[Result], machine: Machine
) -> Result:
    with machine.reserved([device]):
        return machine.examiner(device, station, timing).hold_final(finalists, final)
