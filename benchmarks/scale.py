"""Memory over a long run, the time to load a large store, and the cost of a small `ops` call.

python benchmarks/scale.py [--only calls] [--device cpu] [--configurations 2000] [--trials 100000]
"""

import argparse
import tempfile
import threading
import time
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.operators.calibration import steady_kernel
from workbench.store.store import Journal, Store, read_all


def memory_mb() -> float:
    """Of this process and its workers, with shared pages counted once."""
    import psutil  # late, so that `--only calls` runs without the dev extra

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


def small_calls(devices: list[wb.Device]) -> None:
    random = np.random.default_rng(0)
    x, y, image = (random.random(shape, np.float32) for shape in ((8, 128), (128, 32), (1, 4, 20, 20)))
    weights = wb.ops.Int4Weights.quantize(y.T)
    indices = random.integers(8, size=(4, 128))
    calls = {
        "softmax [8, 128]": partial(wb.ops.softmax, x),
        "fully_connected [8, 128] -> 32": partial(wb.ops.fully_connected, x, weights),
        "matmul [8, 128] x [128, 32]": partial(wb.ops.matmul, x, y),
        "max_pool2d [1, 4, 20, 20]": partial(wb.ops.max_pool2d, image),
        "scatter_elements_update [8, 128]": partial(wb.ops.scatter_elements_update, x, indices, x[:4]),
    }
    for device in devices:
        print(f"A repeated call on {device.name}: the median, and the 90th percentile")
        for name, call in calls.items():
            call(device=device)
            times_ms = 1000 * np.array(timeit.repeat(partial(call, device=device), "gc.enable()", number=1, repeat=500))
            print(f"  {name:34}{np.median(times_ms):.2f} ms, {np.quantile(times_ms, 0.9):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["runs", "calls"])
    parser.add_argument("--device")
    parser.add_argument("--configurations", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=100_000)
    options = parser.parse_args()
    if options.only != "calls":
        with tempfile.TemporaryDirectory() as folder:
            long_run(wb.find_device(options.device, "opencl"), options.configurations, Path(folder, "run"))
            large_store(options.trials, Path(folder, "run"), Path(folder, "large"))
    if options.only != "runs":
        real = [wb.find_device(options.device)] if options.device else [d for d in wb.devices() if not d.emulated]
        small_calls(real)


if __name__ == "__main__":
    main()
