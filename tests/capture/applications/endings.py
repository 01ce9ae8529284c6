"""Launches three times, then ends in the way that its second argument names."""

import ctypes
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np


def work(count=3, n=1024):
    from common import buffer, kernels, queue, read

    (twice,) = kernels("kernel void twice(global float *y) { y[get_global_id(0)] *= 2; }").values()
    y = buffer(np.arange(n, dtype=np.float32))
    for _ in range(count):
        twice(queue, (n,), (16,), y)
    print(read(y)[1], flush=True)


if __name__ == "__main__":
    how = sys.argv[2]
    if how == "children":
        for method in ("fork", "spawn"):
            child = multiprocessing.get_context(method).Process(target=work)
            child.start()
            child.join()
    work()
    if how == "children" and not os.fork():
        sys.exit()
    elif how == "children":
        os.wait()
    elif how == "status":
        os._exit(7)
    elif how == "crash":
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        ctypes.string_at(0)
    elif how == "wait":
        Path("waiting").touch()
        time.sleep(100)
    elif how == "steps":
        from common import buffer, kernels, queue

        (step,) = kernels("kernel void step_by(global int *y, int n) { *y += n; }").values()
        y = buffer(np.zeros(1, np.int32))
        for number in range(2300):
            step(queue, (1,), None, y, np.int32(number))
        queue.finish()
    elif how == "large":
        for n in (1 << 19, 1 << 20, 16):
            work(1, n)
