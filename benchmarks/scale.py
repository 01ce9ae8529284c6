"""Memory over a long run, the time to load a large store, and the cost of a small `ops` call.

python benchmarks/scale.py [--device cpu] [--configurations 2000] [--trials 100000]
"""

import argparse
import statistics
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

import workbench as wb
from workbench.operators.calibration import steady_kernel
from workbench.services.store import Journal, Store, read_all


def memory_mb() -> float:
    """Of this process and its workers, with shared pages counted once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        try:
            total += process.memory_full_info().pss
        except psutil.Error:
            continue
    return total / 1e6


def long_run(device: wb.Device, configurations: int, store: Path) -> None:
    readings: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            readings.append(memory_mb())

    threading.Thread(target=watch).start()
    start = time.monotonic()
    try:
        wb.tune(steady_kernel(device, copies=configurations), device=device, store=store)
    finally:
        done.set()
    peaks = ", ".join(f"{part.max():.0f}" for part in np.array_split(readings, min(4, len(readings))))
    print(f"{configurations:,} builds in {time.monotonic() - start:.0f} s; peak memory in each quarter: {peaks} MB")


def large_store(trials: int, model: Path, store: Path) -> None:
    """Filled with copies of real trials under new keys."""
    run = read_all(model)[0]
    journal = Journal(Store(store), run.problem)
    for number in range(trials):
        journal.append(replace(run.trials[number % len(run.trials)], key=f"{number:032x}", config={"COPY": number}))
    start = time.monotonic()
    print(f"{len(wb.load(store)):,} trials load in {time.monotonic() - start:.2f} s")


def small_calls() -> None:
    x = np.ones((8, 100), np.float32)
    for device in (each for each in wb.devices() if not each.emulated):
        times = []
        for _ in range(500):
            start = time.perf_counter()
            wb.ops.softmax(x, device=device)
            times.append(time.perf_counter() - start)
        print(f"ops.softmax of [8, 100] on {device.name}: {statistics.median(times) * 1000:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--configurations", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        long_run(wb.find_device(options.device, "opencl"), options.configurations, Path(folder, "run"))
        large_store(options.trials, Path(folder, "run"), Path(folder, "large"))
    small_calls()


if __name__ == "__main__":
    main()
