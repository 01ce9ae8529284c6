"""How often `compare` is right where the truth is known.

python benchmarks/calibration.py --device cpu [--loaded]
python benchmarks/calibration.py --device gpu --limit 0.3 --planted 4
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack

import workbench as wb
from workbench.operators.calibration import identical_copies, known_comparisons

# Takes a whole core, and its share of the caches and of memory's bandwidth.
LOAD = "data = bytearray(64 << 20)\nwhile True: bytes(data); sum(range(300_000))"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--loaded", action="store_true", help="another process keeps one core busy")
    parser.add_argument("--planted", type=int, nargs="*", default=[10], help="percentages of extra work")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--limit", type=float, default=2.5, help="seconds for each comparison")
    options = parser.parse_args()

    print(wb.find_device(options.device, "opencl").name, "loaded" if options.loaded else "idle")
    with ExitStack() as stack:
        if options.loaded:
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", LOAD])).kill)
        for percent in (0, *options.planted):
            start = time.monotonic()
            frame = known_comparisons(
                options.device, planted_percent=percent, repeats=options.repeats, limit_s=options.limit
            )
            print(
                f"planted {percent} %: {frame['verdict'].value_counts().to_dict()}; "
                f"speed-ups {frame['speedup'].min():.3f} to {frame['speedup'].max():.3f}; "
                f"kernel {frame['b_ms'].median():.2f} ms; {(time.monotonic() - start) / len(frame):.2f} s each",
                flush=True,
            )
        run = identical_copies(options.device)
        print(f"{len(run.ties)} of {len(run.frame)} identical configurations tie")


if __name__ == "__main__":
    main()
