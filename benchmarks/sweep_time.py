"""A cold, checked sweep of 48 configurations, beside Kernel Tuner's, and then the same call again.

    python benchmarks/sweep_time.py --device cpu
    python benchmarks/sweep_time.py --device gpu --language cuda --radius 8

Each run has a process of its own and empty driver caches. Imports are not timed; finding devices is.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SOURCES = {"opencl": Path(__file__).with_name("blur.cl"), "cuda": Path(__file__).with_name("blur.cu")}
SIZE = 2048
PARAMETERS = {"block_size_x": [16, 32, 64, 128], "block_size_y": [1, 2, 4], "rows_per_item": [1, 2, 4, 8]}

Sweep = tuple[float, dict[str, float]]
"""The seconds that a sweep took, and each configuration's median in milliseconds."""


def image_and_blur(radius: int) -> tuple[np.ndarray, np.ndarray]:
    side = 2 * radius + 1
    image = np.random.default_rng(0).random((SIZE + side - 1,) * 2, np.float32)
    total = sum(image[dy:, dx:][:SIZE, :SIZE] for dy in range(side) for dx in range(side))
    return image, total / np.float32(side * side)


def label(config: dict) -> str:
    return " ".join(str(config[name]) for name in PARAMETERS)


def time_workbench(language: str, radius: int, device: str, store: str) -> Sweep:
    from workbench import Kernel, Out, Space, tune

    image, blurred = image_and_blur(radius)
    start = time.perf_counter()
    kernel = Kernel(
        SOURCES[language],
        "blur",
        args={"out": Out(blurred), "image": image, "size": np.int32(SIZE)},
        space=Space(**PARAMETERS),
        defines={"RADIUS": radius},
        global_size=lambda rows_per_item: (SIZE, SIZE // rows_per_item),
        local_size=lambda block_size_x, block_size_y: (block_size_x, block_size_y),
    )
    run = tune(kernel, device=device, store=store)
    elapsed = time.perf_counter() - start
    assert list(run.frame["status"]) == ["ok"] * 48
    return elapsed, {label(row): row["time_ms"] for row in run.frame.to_dict("records")}


def time_kernel_tuner(language: str, radius: int, address: list[int]) -> Sweep:
    from kernel_tuner import tune_kernel

    from workbench.backends.opencl.devices import platforms

    image, blurred = image_and_blur(radius)
    start = time.perf_counter()
    if language == "opencl":
        platforms()  # makes the `cpu` extra's runtime visible
    results, _ = tune_kernel(
        "blur",
        f"#define RADIUS {radius}\n{SOURCES[language].read_text()}",
        (SIZE, SIZE),
        [np.zeros_like(blurred), image, np.int32(SIZE)],
        PARAMETERS,
        grid_div_y=["block_size_y", "rows_per_item"],
        answer=[blurred, None, None],
        lang={"opencl": "OpenCL", "cuda": "nvcuda"}[language],
        platform=address[0] if language == "opencl" else 0,
        device=address[-1],
        quiet=True,
    )
    elapsed = time.perf_counter() - start
    assert len(results) == 48
    return elapsed, {label(each): float(np.median(each["times"])) for each in results}


def in_new_process(*arguments: object) -> Sweep:
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(["XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"], cache)
        command = [sys.executable, __file__, "--child", json.dumps(arguments)]
        return json.loads(subprocess.check_output(command, env=os.environ | caches, text=True).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--language", choices=SOURCES, default="opencl")
    parser.add_argument("--radius", type=int, default=1, help="The blur's. A larger one makes a longer kernel.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        name, *arguments = options.child
        print(json.dumps({"workbench": time_workbench, "kernel-tuner": time_kernel_tuner}[name](*arguments)))
        return

    import workbench as wb

    # As pip does when it installs a package. In a clone, with PYTHONDONTWRITEBYTECODE, each worker would compile anew.
    compileall.compile_dir(Path(wb.__file__).parent, quiet=1)
    device, problem = wb.find_device(options.device, options.language), (options.language, options.radius)
    ratios, medians = [], []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as store:
            theirs, their_ms = in_new_process("kernel-tuner", *problem, device.address)
            (ours, our_ms), (again, _) = (in_new_process("workbench", *problem, device.name, store) for _ in range(2))
        ratios.append(ours / theirs)
        medians += [(our_ms[each], their_ms[each]) for each in our_ms]
        print(f"Kernel Tuner {theirs:.2f} s, workbench {ours:.2f} s, the same call in a new process {again:.2f} s")
    print(f"{device.name}: {statistics.median(ratios):.2f} of Kernel Tuner's time")
    our_ms, their_ms = np.transpose(medians)
    low, middle, high = np.quantile(our_ms / their_ms, [0, 0.5, 1])
    print(
        f"Our medians are {middle:.3f} of Kernel Tuner's ({low:.3f} to {high:.3f}), and "
        f"{np.mean(abs(our_ms / their_ms - 1) <= 0.02):.0%} are within 2 %. The kernels take {our_ms.min():.3g} to "
        f"{our_ms.max():.3g} ms, and Kernel Tuner reads {1000 * np.median(their_ms - our_ms):.1f} us more."
    )


if __name__ == "__main__":
    main()
