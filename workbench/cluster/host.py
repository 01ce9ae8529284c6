"""The part that runs inside a Dask worker: sessions on its devices, and locks that keep timings apart."""

import fcntl
import os
import re
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.backends.backend import backend_for
from workbench.devices.discovery import devices_of, find_device
from workbench.devices.environment import environment
from workbench.devices.pool import DevicePool, Wanted
from workbench.devices.screener import Screener
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of

# Not TMPDIR, which batch systems set apart for each job.
_LOCK_FOLDER = Path("/tmp")
_CPU = "processor"
_MASK = re.compile("VISIBLE|ORDINAL|MASK")
# Workers end after this long without work, since Dask may keep a dead client's objects alive.
IDLE_S = 10.0


@dataclass(frozen=True)
class Offer:
    device: Device
    hardware: str
    """Equal for the same physical device, whichever worker or runtime sees it. It is never stored."""
    environment: dict[str, Any]


class Host:
    """One client's devices in one Dask worker. Its child processes end when it is freed, or has been idle a while."""

    def __init__(self) -> None:
        self.pool = DevicePool()
        self._screeners: dict[Device, tuple[str, Screener]] = {}
        self._state = threading.Lock()
        self._at_work = 0
        self._rest_timer: threading.Timer | None = None

    def offers(self, wanted: Wanted) -> list[Offer]:
        name, language = wanted
        with _locked(_CPU, fcntl.LOCK_SH):  # opening the drivers would disturb a timing
            match = find_device(name, language)
            available = devices_of(backend_for(match.language))
        any_gpu = match.is_gpu and name in (None, "gpu")
        found = [each for each in available if each.key == match.key or (any_gpu and each.is_gpu)]
        if not found:
            raise WorkbenchError(f"It has no {match.name}.")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return [Offer(device, f"{boot} {_hardware(device)}", environment()) for device in found]

    def screener(self, device: Device, timeout_s: float, queue_id: str) -> Screener:
        """The device's screener for this queue, which remembers the queue's fastest trial so far."""
        if self._screeners.get(device, ("",))[0] != queue_id:
            self._screeners[device] = (queue_id, Screener(self.pool.session(device, timeout_s)))
        return self._screeners[device][1]

    @contextmanager
    def reserved(self, devices: Sequence[Device]) -> Iterator[None]:
        """Locks the devices. Work for GPUs compiles on the CPU, so it also keeps out any timing of the CPU."""
        wanted = set(map(_hardware, devices))
        with self._awake(), ExitStack() as locks:
            locks.enter_context(_locked(_CPU, fcntl.LOCK_EX if _CPU in wanted else fcntl.LOCK_SH))
            for gpu in sorted(wanted - {_CPU}):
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
            if not self._at_work:
                self._screeners.clear()
                self.pool.close()


def _rest(reference: "weakref.ref[Host]") -> None:
    if host := reference():
        host.rest()


def _hardware(device: Device) -> str:
    """Names the physical device within this machine."""
    if not device.is_gpu:
        return _CPU
    # A batch system shows each job its own card as the first, so a bare position means nothing without the mask.
    masks = [os.environ.get(name) for name in backend_for(device.language).discovery_variables if _MASK.search(name)]
    return f"gpu-{device.uuid or key_of(device.address, masks)[:16]}"


@contextmanager
def _locked(hardware: str, mode: int) -> Iterator[None]:
    """Takes a file lock, which holds across workers, clients and users, and is released if the process dies."""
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
