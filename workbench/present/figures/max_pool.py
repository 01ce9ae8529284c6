"""The max pooling study's figures and conclusions."""

import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.speedups import geometric_mean, speedups, tally


def methods(trials: pd.DataFrame) -> style.Plot:
    """For one kind of work: each method's best bandwidth at each shape."""
    return style.panel_plot(list(style.panels_of(trials[trials["best"]])), _draw_methods)


def _draw_methods(axes: Axes, rows: pd.DataFrame) -> str:
    cases, count = list(rows["case"].unique()), rows["method"].nunique()
    width = 0.84 / count
    for number, (method, bars) in enumerate(rows.groupby("method", sort=False)):
        places = bars["case"].map(cases.index) + (number - (count - 1) / 2) * width
        drawn = axes.bar(places, bars["gb_per_s"], width, label=method)
        axes.bar_label(drawn, list(map(style.duration, bars["time_ms"])), size=7, rotation=90, padding=3)
    axes.set_xticks(range(len(cases)), rows.drop_duplicates("case").apply(_shape, axis="columns"), size=8)
    axes.set(ylabel="GB/s of input and output", ylim=(0, 1.45 * rows["gb_per_s"].max()))
    axes.grid(axis="x", visible=False)
    axes.legend(frameon=False, fontsize=8, ncols=count, loc="upper center", columnspacing=0.8, handlelength=1)
    typical_ms = rows.groupby("method")["time_ms"].agg(geometric_mean)
    lead = typical_ms["general"] / typical_ms.min()
    return f"{rows['work'].iloc[0]}, {typical_ms.idxmin()} has {lead:.1f}x the general path's speed"


def gains(frame: pd.DataFrame) -> style.Plot:
    """For one kind of work: each method against the general path."""
    labelled = frame.assign(label=frame["method"] + ", " + frame.apply(_shape, axis="columns"))
    return speedups(labelled.sort_values("method", kind="stable"), "label", subject="Against the general path")


def conclusions(frame: pd.DataFrame) -> list[str]:
    """A sentence for each device and kind of work, from the study's `gains`."""
    sentences = []
    for origin, on_device in style.panels_of(frame):
        for work, rows in on_device.groupby("work", sort=False):
            means = rows.groupby("method", sort=False)["speedup"].agg(geometric_mean)
            listed = ", ".join(f"{method} {speedup:.2f}x" for method, speedup in means.items())
            sentences.append(f"{origin}, {work}: the speed-ups over the general path are {listed}; {tally(rows)}.")
    return sentences


def _shape(row: pd.Series) -> str:
    return f"[{row['images']}, {row['channels']}, {row['height']}, {row['width']}]"
