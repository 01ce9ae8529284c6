"""The max pooling study's figures and conclusions."""

import numpy as np
import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.speedups import speedups, tally


def methods(trials: pd.DataFrame) -> style.Plot:
    """For one kind of work: each method's best bandwidth at each shape."""
    panels = list(style.panels_of(trials[trials["best"]]))
    figure, axes = style.new_plot(len(panels))
    leads = []
    for each, (name, rows) in zip(axes, panels, strict=True):
        cases, names = list(rows["case"].unique()), list(rows["method"].unique())
        width = 0.84 / len(names)
        for number, (method, bars) in enumerate(rows.groupby("method", sort=False)):
            places = bars["case"].map(cases.index) + (number - (len(names) - 1) / 2) * width
            drawn = each.bar(places, bars["gb_per_s"], width, label=method)
            each.bar_label(drawn, list(map(style.duration, bars["time_ms"])), size=7, rotation=90, padding=3)
        each.set_xticks(range(len(cases)), rows.drop_duplicates("case").apply(_shape, axis="columns"), size=8)
        each.set(ylabel="GB/s, input and output counted once", ylim=(0, 1.45 * rows["gb_per_s"].max()))
        each.grid(axis="x", visible=False)
        each.legend(frameon=False, fontsize=8, ncols=len(names), loc="upper center", columnspacing=0.8, handlelength=1)
        style.set_panel_title(each, name)
        typical_ms = rows.groupby("method")["time_ms"].agg(_geometric_mean)
        leads.append(
            f"{typical_ms.idxmin()} is {typical_ms['general'] / typical_ms.min():.1f}x the general path's speed"
        )
    style.set_finding(figure, f"{trials['work'].iloc[0]}: {'; '.join(leads)}")
    return figure


def gains(frame: pd.DataFrame) -> style.Plot:
    """For one kind of work: each method against the general path."""
    labelled = frame.assign(label=frame["method"] + ", " + frame.apply(_shape, axis="columns"))
    return speedups(labelled.sort_values("method", kind="stable"), "label", subject="Against the general path")


def conclusions(frame: pd.DataFrame) -> list[str]:
    """A sentence for each device and kind of work, from the study's `gains`."""
    sentences = []
    for origin, on_device in style.panels_of(frame):
        for work, rows in on_device.groupby("work", sort=False):
            means = rows.groupby("method", sort=False)["speedup"].agg(_geometric_mean)
            listed = ", ".join(f"{method} {speedup:.2f}x" for method, speedup in means.items())
            sentences.append(f"{work}, {origin}: against the general path, {listed}; {tally(rows)}.")
    return sentences


def _shape(row: pd.Series) -> str:
    return f"[{row['images']}, {row['channels']}, {row['height']}, {row['width']}]"


def _geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
