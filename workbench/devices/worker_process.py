"""One worker: starting it, asking it, and making sure that nothing of it stays behind."""

import os
import secrets
import select
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from workbench.backends.backend import Backend
from workbench.backends.host import require_linux
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Failure

KEPT_OUTPUT_BYTES = 64 << 10
_QUOTED_OUTPUT_CHARACTERS = 600
_TOOL_REPORT_S = 10

# Reads the worker's process group, then waits for its input to close, which happens however the caller
# ends. Unlike a parent-death signal, this also reaches a hung compiler and removes its files.
_GUARDIAN = 'read group; read rest; [ -z "$group" ] || kill -s KILL -- "-$group"; rm -rf "$1" || rm -rf "$1"'

_living: "weakref.WeakSet[WorkerProcess]" = weakref.WeakSet()


class WorkerDied(Failure):
    def __init__(self, returncode: int, output: str) -> None:
        if returncode == -signal.SIGALRM:
            super().__init__("timeout", "No answer within the time limit.", damaging=True)
            return
        cause = signal.strsignal(-returncode) if returncode < 0 else f"The process exited with status {returncode}"
        super().__init__("crashed", f"{cause}. {output[-_QUOTED_OUTPUT_CHARACTERS:]}".strip(), damaging=True)


class WorkerProcess:
    def __init__(
        self, environment: Mapping[str, str] | None = None, *, preload: Backend | None = None, under: Sequence[str] = ()
    ) -> None:
        """Starts a worker.

        Args:
            environment: More variables for it.
            preload: A back end whose libraries it loads at once.
            under: A tool and its options, such as a sanitizer, that starts the worker and watches it.
        """
        require_linux()
        backend_module = type(preload).__module__ if preload else ""
        folder = Path(tempfile.gettempdir(), f"workbench-{secrets.token_hex(8)}")
        # Sessions of their own keep both clear of the terminal's Ctrl-C.
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, "workbench-guardian", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            bufsize=0,
            start_new_session=True,
        )
        try:
            folder.mkdir(mode=0o700)
        except OSError as error:
            self._guardian.communicate()
            raise WorkbenchError(f"Can't make a folder in {folder.parent}: {error.strerror}. Set TMPDIR.") from None
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*under, sys.executable, "-P", "-m", "workbench.worker", str(theirs.fileno()), backend_module],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={
                    **os.environ,
                    "TMPDIR": str(folder),
                    "PYTHONPATH": _python_path(),
                    **(environment or {}),
                },
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        assert self._guardian.stdin and self._process.stdout
        self._guardian.stdin.write(f"{self._process.pid}\n".encode())
        self._channel = Connection(ours.detach())
        self._printed = self._process.stdout.fileno()
        self._output = b""
        self._poll = select.poll()
        for descriptor in (self._channel.fileno(), self._printed):
            self._poll.register(descriptor, select.POLLIN)
        self.stop = weakref.finalize(self, _stop, self._guardian, self._process, self._channel, bool(under))
        _living.add(self)

    @property
    def pid(self) -> int:
        return self._process.pid

    def request(self, name: str, *arguments: object, descriptor: int | None = None) -> Any:
        """Calls a method of `worker.requests.Requests`, and raises what it raised."""
        try:
            self._channel.send((name, arguments))
            if descriptor is not None:
                send_handle(self._channel, descriptor, self.pid)
            while self._channel.fileno() not in self._read_output(timeout_ms=None):
                pass
            reply = self._channel.recv()
        except (EOFError, OSError):
            self._read_output(timeout_ms=0)
            self.stop()
            raise WorkerDied(self._process.returncode, self.take_output()) from None
        except BaseException:
            self.stop()  # after Ctrl-C, its late reply would be taken for the next request's
            raise
        if isinstance(reply, Exception):
            try:
                raise reply
            finally:
                del reply  # its cycle with this frame would keep a dropped worker alive until a collection
        return reply

    def take_output(self) -> str:
        """The end of what the worker has printed since the last call."""
        output, self._output = self._output, b""
        return output.decode(errors="replace").strip()

    def interrupt(self) -> None:
        """From any thread: makes a request in flight fail."""
        self._process.kill()

    def _read_output(self, timeout_ms: int | None) -> list[int]:
        ready = [descriptor for descriptor, _ in self._poll.poll(timeout_ms)]
        if self._printed in ready:
            chunk = os.read(self._printed, KEPT_OUTPUT_BYTES)
            self._output = (self._output + chunk)[-KEPT_OUTPUT_BYTES:]
            if not chunk:
                self._poll.unregister(self._printed)
        return ready

    def _disown(self) -> None:
        if self.stop.detach():
            _close_pipes(self._guardian, self._process, self._channel)


def call_in_worker(function: Callable[[], Any], environment: Mapping[str, str] | None = None) -> Any:
    """Calls a function in a worker of its own, and returns its result."""
    worker = WorkerProcess(environment)
    try:
        return worker.request("call", function)
    finally:
        worker.stop()


def _python_path() -> str:
    """Lets the worker import this very copy of the package."""
    return os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])])


def _close_pipes(guardian: subprocess.Popen[bytes], process: subprocess.Popen[bytes], channel: Connection) -> None:
    for pipe in (guardian.stdin, process.stdout, channel):
        if pipe:
            with suppress(OSError):
                pipe.close()


def _stop(
    guardian: subprocess.Popen[bytes], process: subprocess.Popen[bytes], channel: Connection, under_tool: bool
) -> None:
    if under_tool:  # It writes its report once the worker has ended, which an idle one does when its channel closes.
        channel.close()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_TOOL_REPORT_S)
    _close_pipes(guardian, process, channel)
    guardian.wait()
    process.kill()
    process.wait()


def _disown_all() -> None:
    """A forked child must neither talk to its parent's workers nor keep them alive."""
    for worker in list(_living):
        worker._disown()


os.register_at_fork(after_in_child=_disown_all)
