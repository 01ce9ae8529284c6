"""Waiting for a process's thread pools to stop spinning, since they take cores from whatever is timed next."""

import threading
import time
from contextlib import suppress
from pathlib import Path

# OpenMP's pools spin the longest, for 0.2 s. A thread that is still running then has work of its own.
PATIENCE_S = 0.25
_POLL_S = 0.0005


def wait_until_idle(pid: int) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while _others_running(pid) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _others_running(pid: int) -> bool:
    own = str(threading.get_native_id())
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            if thread.name != own and (thread / "stat").read_bytes().rpartition(b")")[2].split()[:1] == [b"R"]:
                return True
    return False
