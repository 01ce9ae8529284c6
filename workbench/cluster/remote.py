"""Calling functions on one Dask worker, to which each source and array travels only once."""

import io
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any

from workbench.cluster.connection import living_workers
from workbench.cluster.host import Host
from workbench.devices.screener import FinalistFailed
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import bytes_of
from workbench.kernel.plan import Job
from workbench.kernel.source import Source

# Dask would wait for ever for a dead worker to return, so a wait stops this often to see if it lives.
POLL_S = 0.25
_SCATTER_TIMEOUT_S = 2


class WorkerLost(Exception):
    pass


class DaskWorker:
    def __init__(self, client: Any, address: str, make_host: Callable[[], Host]) -> None:
        self.address = address
        self._client = client
        self._host = self._submit(make_host)
        self._sent: dict[str, Any] = {}
        self._sent_earlier: dict[str, Any] = {}

    def start(self, work: Callable[[Host], Any], jobs: Sequence[Job] = ()) -> Any:
        """Returns a future for `finish`. `work` may hold `jobs`, whose sources and arrays are sent apart."""
        bulk: dict[str, Any] = {}
        digests: dict[int, str] = {}
        for job in jobs:
            for digest, value in (*job.arrays.items(), (job.build.source.digest, job.build.source)):
                digests[id(value)] = digest
                bulk[digest] = self._send(digest, value)
        payload = io.BytesIO()
        _Pickler(payload, digests).dump(work)
        return self._submit(_run, self._host, payload.getvalue(), bulk)

    def finish(self, future: Any) -> Any:
        """Waits, and returns or raises what the work did."""
        from distributed import KilledWorker

        # Not future.result(timeout=): its time-out can cancel a transfer that the client shares with other futures.
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(POLL_S):
            self._require_alive()
        if future.status in ("cancelled", "lost"):
            living_workers(self._client)  # raises if it is the scheduler that has gone
            raise WorkerLost
        try:
            answer = future.result()
        except KilledWorker:
            raise WorkerLost from None
        except Exception as error:
            self._require_alive()
            raise WorkbenchError(
                f"The task for {self.address} failed: {error!r}. Do the scheduler and the worker both have "
                "this version of kernel-workbench?"
            ) from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def next_problem(self) -> None:
        """Lets the worker free what neither of the last two problems used."""
        self._sent_earlier, self._sent = self._sent, {}

    def release(self) -> None:
        for future in (self._host, *self._sent.values(), *self._sent_earlier.values()):
            future.release()

    def _send(self, digest: str, value: Any) -> Any:
        if digest in self._sent_earlier:
            self._sent[digest] = self._sent_earlier[digest]
        if digest not in self._sent:
            data = value if isinstance(value, Source) else bytes_of(value)
            try:
                self._sent[digest] = self._client.scatter(
                    data, workers=[self.address], hash=False, timeout=_SCATTER_TIMEOUT_S
                )
            except (OSError, KeyError):
                raise WorkerLost from None
        return self._sent[digest]

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from distributed.client import FutureCancelledError

        try:
            return self._client.submit(function, *arguments, workers=[self.address], pure=False)
        except FutureCancelledError:
            raise WorkerLost from None

    def _require_alive(self) -> None:
        if self.address not in living_workers(self._client):
            raise WorkerLost


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, digests: dict[int, str]) -> None:
        super().__init__(file)
        self._digests = digests

    def persistent_id(self, value: object) -> str | None:
        return self._digests.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, bulk: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(payload))
        self._bulk = bulk

    def persistent_load(self, digest: str) -> Any:
        return self._bulk[digest]


def _run(host: Host, payload: bytes, bulk: dict[str, Any]) -> Any:
    try:
        return _Unpickler(payload, bulk).load()(host)
    except (WorkbenchError, FinalistFailed) as error:
        return error.with_traceback(None)  # an answer, not a failure for Dask to log
