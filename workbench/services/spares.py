"""Workers that are started before they are needed."""

from collections import deque

from workbench.model.source import Language
from workbench.services.worker_process import WorkerProcess


class Spares:
    """A worker takes half a second to load its libraries, which it can do before anyone knows its device."""

    def __init__(self) -> None:
        self._waiting: deque[WorkerProcess] = deque()

    def start(self, language: Language, count: int) -> None:
        self._waiting += (WorkerProcess(preload=language) for _ in range(count - len(self._waiting)))

    def take(self) -> WorkerProcess:
        """From any thread. A new worker, if no spare is left."""
        try:
            return self._waiting.popleft()
        except IndexError:
            return WorkerProcess()

    def close(self) -> None:
        for worker in self._waiting:
            worker.interrupt()
        while self._waiting:
            self._waiting.popleft().stop()
