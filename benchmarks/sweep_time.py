"""A cold, checked sweep of 48 OpenCL configurations, beside Kernel Tuner's, and then the same call again.

    python benchmarks/sweep_time.py --device cpu

Each run has a process of its own and empty driver caches. Imports are not timed; finding devices is.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_name("blur.cl")
SIZE = 2048
PARAMETERS = {"block_size_x": [16, 32, 64, 128], "block_size_y": [1, 2, 4], "rows_per_item": [1, 2, 4, 8]}


def image_and_blur() -> tuple[np.ndarray, np.ndarray]:
    image = np.random.default_rng(0).random((SIZE + 2, SIZE + 2), np.float32)
    return image, sum(image[dy:, dx:][:SIZE, :SIZE] for dy in range(3) for dx in range(3)) / np.float32(9)


def time_workbench(device: str, store: str) -> float:
    from workbench import Kernel, Out, Space, tune

    image, blurred = image_and_blur()
    start = time.perf_counter()
    kernel = Kernel(
        SOURCE,
        "blur",
        args={"out": Out(blurred), "image": image, "size": np.int32(SIZE)},
        space=Space(**PARAMETERS),
        global_size=lambda rows_per_item: (SIZE, SIZE // rows_per_item),
        local_size=lambda block_size_x, block_size_y: (block_size_x, block_size_y),
    )
    run = tune(kernel, device=device, store=store)
    elapsed = time.perf_counter() - start
    assert list(run.frame["status"]) == ["ok"] * 48
    return elapsed


def time_kernel_tuner(address: str) -> float:
    from kernel_tuner import tune_kernel

    from workbench.backends.opencl.devices import platforms

    platform, device = map(int, address.split(","))
    image, blurred = image_and_blur()
    start = time.perf_counter()
    platforms()  # makes the `cpu` extra's runtime visible
    results, _ = tune_kernel(
        "blur",
        SOURCE.read_text(),
        (SIZE, SIZE),
        [np.zeros_like(blurred), image, np.int32(SIZE)],
        PARAMETERS,
        grid_div_y=["block_size_y", "rows_per_item"],
        answer=[blurred, None, None],
        lang="OpenCL",
        platform=platform,
        device=device,
        quiet=True,
    )
    elapsed = time.perf_counter() - start
    assert len(results) == 48
    return elapsed


def in_new_process(*arguments: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(["XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"], cache)
        command = [sys.executable, __file__, "--child", *arguments]
        return float(subprocess.check_output(command, env=os.environ | caches, text=True).split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        name, *arguments = options.child
        print({"workbench": time_workbench, "kernel-tuner": time_kernel_tuner}[name](*arguments))
        return

    import workbench as wb

    device = wb.find_device(options.device, "opencl")
    ratios = []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as store:
            theirs = in_new_process("kernel-tuner", ",".join(map(str, device.address)))
            ours, again = (in_new_process("workbench", device.name, store) for _ in range(2))
        ratios.append(ours / theirs)
        print(f"Kernel Tuner {theirs:.2f} s, workbench {ours:.2f} s, the same call in a new process {again:.2f} s")
    print(f"{device.name}: {statistics.median(ratios):.2f} of Kernel Tuner's time")


if __name__ == "__main__":
    main()
