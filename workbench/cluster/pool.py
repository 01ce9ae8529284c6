"""Tracks a Dask cluster's workers and the devices that they offer."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from operator import methodcaller
from typing import Any

from workbench.cluster.connection import connected, living_workers, require_same_code
from workbench.cluster.host import Host, Offer
from workbench.cluster.queue import MAX_LOSSES, ClusterQueue
from workbench.cluster.remote import POLL_S, DaskWorker, WorkerLost
from workbench.devices.pool import DevicePool, Result, TrialQueue, Wanted
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Job

# How long to wait when the last suitable worker has died: long enough for Dask to restart one.
REPLACEMENT_S = 20.0


class ClusterPool(DevicePool):
    """The devices of a Dask cluster. The queues of different devices use it from threads of their own."""

    remote = True

    def __init__(self, client: Any, make_host: Callable[[], Host] = Host) -> None:
        super().__init__()
        self._connection = ExitStack()
        self._client = self._connection.enter_context(connected(client))
        self._make_host = make_host
        self._nodes: dict[str, DaskWorker] = {}
        self._answers: dict[tuple[DaskWorker, Wanted], list[Offer] | WorkbenchError] = {}
        self._lock = threading.RLock()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        with self._connection:
            for node in list(self._nodes.values()):
                node.release()

    def queues(self, wanted: Wanted, timeout_s: float, configurations: int = 0) -> Sequence[TrialQueue]:
        examples: dict[str, Offer] = {}
        for _, offer in self.offers(wanted):
            examples.setdefault(offer.device.key, offer)
        for node in self._nodes.values():
            node.next_problem()
        labels = _labels([offer.device for offer in examples.values()])
        return [
            ClusterQueue(self, wanted, offer, label, timeout_s)
            for offer, label in zip(examples.values(), labels, strict=True)
        ]

    def run_on(
        self, wanted: Sequence[Wanted], timeout_s: float, work: Callable[..., Result], jobs: Sequence[Job]
    ) -> Result:
        def attempt() -> Result:
            choices = [{node: offer.device for node, offer in reversed(self.offers(each))} for each in wanted]
            node = next((node for node in self._nodes.values() if all(node in each for each in choices)), None)
            if node is None:
                raise WorkbenchError("No single worker has the devices of both sides.")
            node.next_problem()
            return self.call(node, partial(_with_sessions, [each[node] for each in choices], timeout_s, work), jobs)

        return self.despite_losses(attempt)

    def offers(self, wanted: Wanted) -> list[tuple[DaskWorker, Offer]]:
        """Returns every matching device of every worker. Raises if there are none."""
        if offers := self._current_offers(wanted):
            return offers
        if not self._nodes:
            raise WorkbenchError("The cluster has no workers. Start one with `dask worker ADDRESS`, and wait for it.")
        node = next(iter(self._nodes.values()))
        raise WorkbenchError(f"No worker has a matching device. {node.address} says: {self._answers[node, wanted]}")

    def offers_like(self, wanted: Wanted, device: Device) -> list[tuple[DaskWorker, Offer]]:
        deadline = time.monotonic() + REPLACEMENT_S
        while not (offers := [each for each in self._current_offers(wanted) if each[1].device.key == device.key]):
            if time.monotonic() > deadline:
                raise WorkbenchError(
                    f"No worker with {device.model} is left. What was measured is stored: the same call resumes."
                )
            time.sleep(POLL_S)
        return offers

    def call(self, node: DaskWorker, work: Callable[[Host], Result], jobs: Sequence[Job]) -> Result:
        try:
            return node.finish(node.start(work, jobs))
        except WorkerLost:
            self.forget(node)
            raise

    def despite_losses(self, attempt: Callable[[], Result]) -> Result:
        for _ in range(MAX_LOSSES):
            with suppress(WorkerLost):
                return attempt()
        raise WorkbenchError(f"{MAX_LOSSES} workers died in turn on the same timing. What was measured is stored.")

    def forget(self, node: DaskWorker) -> None:
        with self._lock:
            if self._nodes.get(node.address) is node:
                del self._nodes[node.address]
            self._answers = {key: answer for key, answer in self._answers.items() if key[0] is not node}

    def _current_offers(self, wanted: Wanted) -> list[tuple[DaskWorker, Offer]]:
        with self._lock:
            if self._closed:
                raise WorkbenchError("The run was stopped.")
            self._refresh_workers()
            unasked = [node for node in self._nodes.values() if (node, wanted) not in self._answers]
            for node, future in [(node, node.start(methodcaller("offers", wanted))) for node in unasked]:
                try:
                    self._answers[node, wanted] = node.finish(future)
                except WorkbenchError as refusal:
                    self._answers[node, wanted] = refusal.with_traceback(None)
                except WorkerLost:
                    self.forget(node)
            answers = ((node, self._answers[node, wanted]) for node in self._nodes.values())
            return [(node, offer) for node, answer in answers if isinstance(answer, list) for offer in answer]

    def _refresh_workers(self) -> None:
        living = living_workers(self._client)
        for node in [node for node in self._nodes.values() if node.address not in living]:
            self.forget(node)
        if joined := [address for address in living if address not in self._nodes]:
            require_same_code(self._client, joined)
            self._nodes |= {address: DaskWorker(self._client, address, self._make_host) for address in joined}


def _with_sessions(devices: list[Device], timeout_s: float, work: Callable[..., Result], host: Host) -> Result:
    with host.reserved(devices):
        return work([host.pool.session(device, timeout_s) for device in devices])


def _labels(devices: list[Device]) -> list[str]:
    """A distinct label for each device. Those of one name can differ in their driver, cores or features."""
    names = Counter(device.model for device in devices)
    return [
        device.model if names[device.model] == 1 else f"{device.model} [{device.compute_units} units, {device.key[:6]}]"
        for device in devices
    ]
