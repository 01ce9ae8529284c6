"""What lives in a Dask worker: rigs on its devices, and the locks that keep timings apart."""

import fcntl
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.trial import Timing
from workbench.services.devices import devices_for, find_device
from workbench.services.examiner import Examiner
from workbench.services.rig import Rig
from workbench.services.stations import Wanted
from workbench.services.store import environment

# Not TMPDIR, which batch systems set apart for each job.
_LOCK_FOLDER = Path("/tmp")
_PROCESSOR = "processor"
# A client that died says nothing, and Dask may hold on to what it left.
IDLE_S = 10.0


@dataclass(frozen=True)
class Offer:
    device: Device
    hardware: str
    """Equal for the same physical device, whichever worker or runtime sees it. It is never stored."""
    environment: dict[str, Any]


class Machine:
    """Dask holds it for the client. Its child processes end when it is freed, or has had no work for a while."""

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._rigs: dict[Device, Rig] = {}
        self._examiners: dict[Device, tuple[str, Examiner]] = {}
        self._state = threading.Lock()
        self._at_work = 0
        self._rest_timer: threading.Timer | None = None

    def offers(self, wanted: Wanted) -> list[Offer]:
        name, language = wanted
        with _locked(_PROCESSOR, fcntl.LOCK_SH):  # opening the drivers would disturb a timing
            match = find_device(name, language)
            available = devices_for(match.language)
        any_gpu = match.kind == "gpu" and name in (None, "gpu")
        found = [each for each in available if each.key == match.key or (any_gpu and each.kind == "gpu")]
        if not found:
            raise WorkbenchError(f"It has no {match.name}.")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return [Offer(device, f"{boot} {_hardware(device)}", environment()) for device in found]

    def rig(self, device: Device) -> Rig:
        if device not in self._rigs:
            self._rigs[device] = Rig(device, self.timeout_s)
        return self._rigs[device]

    def examiner(self, device: Device, station: str, timing: Timing) -> Examiner:
        if self._examiners.get(device, ("",))[0] != station:
            self._examiners[device] = (station, Examiner(self.rig(device), timing))
        return self._examiners[device][1]

    @contextmanager
    def reserved(self, devices: Sequence[Device]) -> Iterator[None]:
        """Work for a GPU compiles on the processor: it shares that with other such work, but not with a timing."""
        wanted = set(map(_hardware, devices))
        with self._awake(), ExitStack() as locks:
            locks.enter_context(_locked(_PROCESSOR, fcntl.LOCK_EX if _PROCESSOR in wanted else fcntl.LOCK_SH))
            for gpu in sorted(wanted - {_PROCESSOR}):
                locks.enter_context(_locked(gpu, fcntl.LOCK_EX))
            yield

    @contextmanager
    def _awake(self) -> Iterator[None]:
        with self._state:
            self._at_work += 1
            if self._rest_timer:
                self._rest_timer.cancel()
        try:
            yield
        finally:
            with self._state:
                self._at_work -= 1
                if not self._at_work:
                    self._rest_timer = threading.Timer(IDLE_S, _rest, [weakref.ref(self)])
                    self._rest_timer.daemon = True
                    self._rest_timer.start()

    def rest(self) -> None:
        with self._state:
            while self._rigs and not self._at_work:
                self._examiners.clear()
                self._rigs.popitem()[1].close()


def _rest(reference: "weakref.ref[Machine]") -> None:
    if machine := reference():
        machine.rest()


def _hardware(device: Device) -> str:
    return f"gpu-{device.uuid or '-'.join(map(str, device.address))}" if device.kind == "gpu" else _PROCESSOR


@contextmanager
def _locked(hardware: str, mode: int) -> Iterator[None]:
    """Holds across workers, clients and users, and ends with the process, however that dies."""
    path = _LOCK_FOLDER / f"workbench-{hardware}.lock"
    # Asking to create another user's file is refused in /tmp, even when it exists.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | (0 if path.exists() else os.O_CREAT), 0o444)
    try:
        if os.fstat(descriptor).st_uid == os.geteuid():
            os.fchmod(descriptor, 0o444)  # whatever the umask
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
