"""Shares one problem's trials among identical devices across a cluster."""

import queue
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from workbench.cluster.host import Host, Offer
from workbench.cluster.remote import POLL_S, DaskWorker, WorkerLost
from workbench.devices.pool import Result, TrialQueue, Wanted
from workbench.devices.screener import Outcome, Screener, Task
from workbench.kernel.device import Device
from workbench.kernel.plan import Build, Job

if TYPE_CHECKING:
    from workbench.cluster.pool import ClusterPool

# If this many workers die while they have the same trial, the trial is taken to be the cause.
MAX_LOSSES = 3
_MAX_BATCH = 16


@dataclass(eq=False)
class _Lane:
    """A physical device at work. The first of `tasks` is in flight; the rest were built along with it."""

    node: DaskWorker
    device: Device
    tasks: deque[Task]
    future: Any = field(init=False)


class ClusterQueue(TrialQueue):
    in_order = False

    def __init__(self, cluster: "ClusterPool", wanted: Wanted, example: Offer, label: str, timeout_s: float) -> None:
        self.device = example.device
        self.label = label
        self.environment = example.environment
        self._cluster = cluster
        self._wanted = wanted
        self._timeout_s = timeout_s
        self._id = secrets.token_hex(8)
        self._waiting: deque[Task] = deque()
        self._lanes: dict[str, _Lane] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._losses: Counter[str] = Counter()
        self._given_up: list[Outcome] = []
        self._batch = 1
        self._refresh_workers()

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
            self._refresh_workers()
        while self._given_up:
            yield self._given_up.pop()

    def on_one_device(self, work: Callable[[Screener], Result], jobs: Sequence[Job]) -> Result:
        for lane in self._lanes.values():
            with suppress(WorkerLost):
                lane.node.finish(lane.future)
        self._lanes.clear()
        self._waiting.clear()

        def attempt() -> Result:
            self._refresh_workers()
            node, offer = next(iter(self._places.values()))
            return self._cluster.call(node, partial(_on_device, offer.device, self._timeout_s, self._id, work), jobs)

        return self._cluster.despite_losses(attempt)

    def _refresh_workers(self) -> None:
        """Takes in workers that have joined, and takes back the tasks of those that have gone."""
        offers = self._cluster.offers_like(self._wanted, self.device)
        self._looked_at = time.monotonic()
        # Of workers that see the same physical device, the first uses it and the others stand by.
        self._places: dict[str, tuple[DaskWorker, Offer]] = {}
        for node, offer in offers:
            self._places.setdefault(offer.hardware, (node, offer))
        for hardware, lane in list(self._lanes.items()):
            if all(node is not lane.node for node, _ in offers):
                self._lose(hardware)

    def _start(self, hardware: str, prebuild: Sequence[Task] = ()) -> None:
        lane = self._lanes[hardware]
        builds = [task.job.build for task in prebuild]
        work = partial(_on_device, lane.device, self._timeout_s, self._id, partial(_screen, builds, lane.tasks[0]))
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


def _screen(builds: list[Build], task: Task, screener: Screener) -> Outcome:
    screener.session.prebuild(builds)
    return screener.screen(task)


def _on_device(
    device: Device, timeout_s: float, queue_id: str, work: Callable[[Screener], Result], host: Host
) -> Result:
    with host.reserved([device]):
        return work(host.screener(device, timeout_s, queue_id))
