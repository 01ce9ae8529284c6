"""Measures how long the explorer takes from a control's change to a new PNG, on made-up rows.

As a floor, it also times a bare matplotlib line plot of the same size.
"""

import argparse
import io
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import workbench as wb
from workbench.store.frames import frame_of

VALUES = {"WG": 2 ** np.arange(10), "TILE": [f"{n}x8" for n in range(1, 11)]} | dict.fromkeys("ABCD", np.arange(8))
REPEATS = 3


def made_up(count: int, shapes: int) -> pd.DataFrame:
    """Makes rows of one kernel on one device, so that only the shape narrows what a view must handle."""
    rng = np.random.default_rng(0)
    sizes = [len(values) for values in VALUES.values()]
    points = np.unravel_index(np.tile(rng.choice(np.prod(sizes), count // shapes, replace=False), shapes), sizes)
    n = np.repeat(1024 * 2 ** np.arange(shapes), count // shapes)
    failed = rng.random(count) < 0.05
    time_ms = np.where(failed, np.nan, n / 1e4 * (1 + abs(points[0] - 6)) * rng.lognormal(points[1] / 9, 0.1))
    frame = pd.DataFrame(
        {"n": n}
        | {name: np.array(values)[point] for (name, values), point in zip(VALUES.items(), points, strict=True)}
        | dict.fromkeys(frame_of([]), "")
        | dict.fromkeys(["best", "tie", "confirmed", "checked"], False)
        | dict.fromkeys(["max_error", "rms_error"], 0.0)
        | {"status": np.where(failed, "wrong", "ok"), "time_ms": time_ms, "kernel": "made_up", "device": "none"}
        | {"gb_per_s": n / time_ms / 1e3, "gflop_per_s": n / time_ms / 1e2}
        | {"samples_ms": [(each * 0.99, each, each * 1.01) * 3 for each in time_ms]}
    )
    frame.attrs = {"parameters": list(VALUES), "shape_keys": ["n"]}
    return frame


def seconds(act: Callable[[], object]) -> float:
    start = time.perf_counter()
    act()
    return time.perf_counter() - start


def bare_plot() -> None:
    figure = Figure(figsize=(8, 4), layout="constrained")
    figure.subplots().plot([1, 2])
    figure.savefig(io.BytesIO(), dpi=110)


def redraw_seconds(frame: pd.DataFrame) -> dict[str, float]:
    """Returns the median time to redraw each view with no filter, to set a filter, and to select a point."""
    opening = partial(wb.explore, ceilings={"none": wb.Ceilings(20, 100)})
    times = {"(opening)": seconds(partial(opening, frame))}
    explorer = opening(frame)
    choice = explorer.selectors.filters["A"]
    times["a filter"] = statistics.median(seconds(partial(setattr, choice, "index", each)) for each in (1, 2, 3))
    choice.index = 0
    clicks = (partial(explorer.selection.toggle, explorer.canvas.row_at(point)) for point in range(REPEATS))
    times["a click"] = statistics.median(map(seconds, clicks))
    explorer.selection.clear()
    for name in explorer.views:
        if name != "Side by side":
            explorer.tabs.value = name
            times[name] = statistics.median(seconds(explorer.redraw) for _ in range(REPEATS))
    explorer = opening([frame[::2].assign(source="before"), frame[1::2].assign(source="after")])
    for name in ("Heat map", "Side by side"):
        explorer.tabs.value = name
        times[f"{name}, two sources"] = statistics.median(seconds(explorer.redraw) for _ in range(REPEATS))
    return times


def main(counts: list[int], shapes: list[int]) -> None:
    wb.explore(made_up(100, 1))  # loads fonts and modules
    cases = [(count, each) for count in counts for each in shapes]
    table = pd.DataFrame(
        {f"{count:,} rows, {each} shapes": redraw_seconds(made_up(count, each)) for count, each in cases}
    )
    print(table.round(2).to_string())
    print(f"seconds; a bare line plot takes {statistics.median(seconds(bare_plot) for _ in range(5)):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--shapes", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    main(arguments.rows, arguments.shapes)
