"""Times the listing of a T1 file's search space against Kernel Tuner's.

python benchmarks/space.py hotspot_T1.json
"""

import argparse
import json
import math
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from kernel_tuner.searchspace import Searchspace

import workbench as wb


def fastest_of_five(count: Callable[[], int]) -> tuple[float, int]:
    results = []
    for _ in range(5):
        start = time.perf_counter()
        size = count()
        results.append((time.perf_counter() - start, size))
    return min(results)


def main(path: Path) -> None:
    values = {name: list(listed) for name, listed in wb.Space.from_t1(path).values.items()}
    rules = [rule["Expression"] for rule in json.loads(path.read_text())["ConfigurationSpace"]["Conditions"]]
    ours_s, size = fastest_of_five(lambda: len(wb.Space.from_t1(path)))
    theirs_s, their_size = fastest_of_five(lambda: Searchspace(values, list(rules), max_threads=1024).size)
    tracemalloc.start()
    len(wb.Space.from_t1(path))
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"grid of {math.prod(map(len, values.values())):,} points")
    print(f"workbench     {size:,} legal in {ours_s:.3f} s, {peak_mb:.0f} MB at the peak")
    print(f"Kernel Tuner  {their_size:,} legal in {theirs_s:.3f} s, {theirs_s / ours_s:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    main(parser.parse_args().path)
