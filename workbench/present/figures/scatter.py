"""The scatter study's figures and conclusions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from workbench.present.figures import style
from workbench.present.figures.answers import (
    MEASURE_AGAIN,
    Summary,
    advice_for,
    capital,
    grouped_answer,
    place,
)
from workbench.present.figures.speedups import speedups_plot, tallies
from workbench.present.findings import Findings, findings

_STATE_COLOURS = {"right": "#DDDDDD", "wrong": style.COLOURS[5], "never written": style.COLOURS[0]}
_MOST_LAUNCHES = 1e8


def wrong_elements(elements: pd.DataFrame) -> style.Plot:
    """Draws which elements each faulty kernel gets wrong, as a 7x7 square for each of the first boxes and channels."""
    panels = [(f"Fault: {name}", rows) for name, rows in elements.groupby("exhibit", sort=False)]
    return style.panel_plot(panels, _draw_elements, height_inches=4.8)


def _draw_elements(axes: Axes, rows: pd.DataFrame) -> str:
    pitch = rows["row"].max() + 2  # with a blank line between squares
    down, across = rows["box"] * pitch + rows["row"], rows["channel"] * pitch + rows["column"]
    picture = np.full((down.max() + 1, across.max() + 1), np.nan)
    picture[down, across] = rows["state"].map(list(_STATE_COLOURS).index)
    axes.imshow(picture, cmap=ListedColormap(list(_STATE_COLOURS.values())), vmin=0, vmax=2, aspect="auto")
    for axis, column in ((axes.xaxis, "channel"), (axes.yaxis, "box")):
        numbers = rows[column].unique()
        axis.set_ticks(numbers * pitch + pitch / 2 - 1, list(map(str, numbers)))
        axis.set_label_text(column)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    style.set_key(axes, [Patch(color=colour, label=state) for state, colour in _STATE_COLOURS.items()])
    return f"{rows['wrong_share'].iloc[0]:.0%} of the whole output is wrong"


def costs(frame: pd.DataFrame) -> style.Plot:
    """Draws the speed with one feature against the speed without it, so that a cost lies to the left of 1."""
    finding = f"A launch with {frame['topic'].iloc[0]}, against one without\n{tallies(frame)}"
    return speedups_plot(frame, "case", finding, "speed with the feature over speed without")


def break_even(frame: pd.DataFrame) -> style.Plot:
    """Draws a dynamic build's total time over a static one's, against the number of launches of one shape."""
    panels = [(f"{name}\n{rows['case'].iloc[0]}", rows) for name, rows in style.panels_of(frame)]
    return style.panel_plot(panels, _draw_break_even)


def _draw_break_even(axes: Axes, rows: pd.DataFrame) -> str:
    row, launches = rows.iloc[0], np.geomspace(1, _MOST_LAUNCHES)
    static_ms = row["build_ms"] / launches + row["a_ms"]
    ratio, *bounds = (row["a_ms"] / row[column] / static_ms for column in ("speedup", "speedup_low", "speedup_high"))
    axes.semilogx(launches, ratio, label="dynamic / static")
    axes.fill_between(launches, *bounds, alpha=0.2, linewidth=0, label="95 % interval")
    axes.axhline(1, color=style.GREY, linewidth=0.8)
    if row["verdict"] == "slower":
        axes.axvline(_launches_to_repay(row), color=style.GREY, linestyle=":", label="break-even")
    axes.set(xlabel="launches of one shape", ylabel="ratio of total times, builds included")
    style.set_key(axes)
    return capital(_repayment(row))


def fault_conclusions(faults: pd.DataFrame) -> Findings:
    """Counts the faults that the check caught, and lists what it said of each kernel."""
    sentences = []
    for origin, rows in style.panels_of(faults):
        fixed = rows["FAULT"] == "none"
        caught, passed = (rows["status"][~fixed] == "wrong").sum(), (rows["status"][fixed] == "ok").sum()
        sentences.append(
            f"On {place(origin)}, the check caught {caught} of {(~fixed).sum()} faults, "
            f"and passed {passed} of {fixed.sum()} fixed kernels."
        )
    names = {"origin": "Device", "exhibit": "Kernel", "FAULT": "Fault", "status": "Status", "message": "Message"}
    return Findings(tuple(sentences), table=faults[list(names)].rename(columns=names))


def conclusions(frame: pd.DataFrame) -> Findings:
    """Says on each device what a launch loses to each feature, from the study's `costs`."""
    advice = {}
    for origin, rows in style.panels_of(frame):
        outcomes = {str(topic): Summary.of(each).outcome for topic, each in rows.groupby("topic", sort=False)}
        advice[origin] = MEASURE_AGAIN if "noisy" in outcomes.values() else "Keep the one general kernel."
        if costly := [topic for topic, outcome in outcomes.items() if outcome == "slower"]:
            advice[origin] = f"Keep a fast path for calls without {' or '.join(costly)}."
    answer = grouped_answer(frame, "topic", "Feature", "the speed relative to a launch without the feature", "with {}")
    return findings(answer, advice=advice_for(advice))


def break_even_conclusions(frame: pd.DataFrame) -> list[str]:
    """Says for each case how many launches repay a static build."""
    return [f"On {place(row['origin'])}, with {row['case']}, {_repayment(row)}." for _, row in frame.iterrows()]


def _launches_to_repay(row: pd.Series) -> float:
    return row["build_ms"] / (row["a_ms"] / row["speedup"] - row["a_ms"])


def _repayment(row: pd.Series) -> str:
    build = f"a static build takes {style.duration(row['build_ms'])}"
    if row["verdict"] != "slower":
        return f"{build}, and its launches were not shown to be faster"
    return f"{build}, and repays that after about {float(f'{_launches_to_repay(row):.2g}'):,.0f} launches of its shape"
