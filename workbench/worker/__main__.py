"""The request loop: `python -m workbench.worker DESCRIPTOR BACKEND_MODULE`, where the module may be empty."""

import ctypes
import importlib
import os
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from workbench.backends.watchdog import time_limit

# For all that has no limit of its own. Only a worker with damaged memory takes this long.
REQUEST_LIMIT_S = 600


def import_numpy_quietly() -> None:
    """Imports NumPy without OpenBLAS's threads, which would spin during the first timings."""
    environment = dict(os.environ)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy  # noqa: F401

    del os.environ["OPENBLAS_NUM_THREADS"]
    os.environ.update(environment)


def serve(channel: Connection, backend_module: str) -> None:
    from workbench.kernel.errors import WorkbenchError
    from workbench.measuring.trial import WORKER_ERROR, Failure
    from workbench.worker.requests import Requests

    if backend_module:
        with time_limit(REQUEST_LIMIT_S):
            importlib.import_module("numpy.random")
            importlib.import_module(backend_module).BACKEND.preload()
    requests = Requests(lambda: recv_handle(channel))
    libc = ctypes.CDLL(None)
    while True:
        name, arguments = channel.recv()
        with time_limit(REQUEST_LIMIT_S):
            try:
                reply = getattr(requests, name)(*arguments)
            except (Failure, WorkbenchError) as error:
                reply = error
            except Exception:
                reply = Failure("crashed", f"{WORKER_ERROR} {traceback.format_exc(-2)}", damaging=True)
            libc.fflush(None)  # what a kernel printed belongs to this request
        channel.send(reply)


def main() -> None:
    # Both are inherited, and either would silence the watchdog.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    import_numpy_quietly()
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)  # a compiler that held it would hide this process's death
    try:
        serve(Connection(descriptor), sys.argv[2])
    except (EOFError, ConnectionError):
        os._exit(0)


if __name__ == "__main__":
    main()
