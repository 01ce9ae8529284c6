"""Draws paired comparisons, each with its interval and verdict."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.lettering import shortened, wrapped
from workbench.present.figures.levels import require_columns

_LINE_INCHES = 0.16
_MOST_LABEL_CHARACTERS = 110
_LABEL_INCHES = 4.4
_NOTE_INCHES = 1.5


def speedups(frame: pd.DataFrame, label: str = "b", *, subject: str = "b") -> style.Plot:
    """Draws each paired comparison as a point with its 95 % interval and its verdict.

    Args:
        frame: Rows from `compare`, such as `comparisons.frame`. Each device gets a panel.
        label: The column that names each row.
        subject: What the title calls side b.
    """
    require_columns(frame, "speedup", "speedup_low", "speedup_high", "verdict", label)
    finding = f"{subject}, on each device\n{tallies(frame)}"
    if len(list(style.panels_of(frame))) == 1:
        finding = f"{subject}: {tally(frame)}" if len(frame) else "There are no comparisons to show"
    return speedups_plot(frame, label, finding)


def speedups_plot(frame: pd.DataFrame, label: str, finding: str, axis_name: str = "speed-up") -> style.Plot:
    """As `speedups`, with a title of the caller's own."""
    panels = list(style.panels_of(frame))
    heights = [speedups_inches(list(rows[label])) for _, rows in panels]
    return style.panel_plot(
        panels, lambda axes, rows: draw_speedups(axes, rows, label, axis_name), height_inches=heights, finding=finding
    )


def speedups_inches(labels: Sequence[object]) -> float:
    """The height of a panel with these rows."""
    return 1.7 + _LINE_INCHES * max(_places(labels)[1][-1] if labels else 0, 3)


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values.astype(float)).mean()))


def tally(frame: pd.DataFrame) -> str:
    """Counts the verdicts, as in "faster in 3, too noisy to call in 1 of 4 comparisons"."""
    counts = Counter(frame["verdict"]).most_common()
    listed = ", ".join(f"{style.VERDICT_WORDS.get(verdict, verdict)} in {count}" for verdict, count in counts)
    return f"{listed} of {len(frame)} comparison{'s' * (len(frame) != 1)}"


def tallies(frame: pd.DataFrame) -> str:
    """Counts the verdicts on a line for each device, since devices' counts are never added up."""
    return "\n".join(f"{origin}: {tally(rows)}" for origin, rows in style.panels_of(frame))


def _places(labels: Sequence[object]) -> tuple[list[str], np.ndarray]:
    """Each label, broken into lines, and how many lines down its point stands."""
    texts = [wrapped(shortened(str(label), _MOST_LABEL_CHARACTERS), _LABEL_INCHES, 9) for label in labels]
    return texts, np.cumsum([text.count("\n") + 2.4 for text in texts])


def draw_speedups(axes: Axes, rows: pd.DataFrame, label: str, axis_name: str = "speed-up") -> str:
    """Each label stands above its point, so that long labels leave the panel its whole width."""
    if rows.empty:
        return style.leave_empty(axes, "")
    margin = rows["margin"].max() if "margin" in rows else 0.02
    texts, places = _places(list(rows[label]))
    axes.axvspan(1 / (1 + margin), 1 + margin, color="#EEEEEE", linewidth=0)
    axes.axvline(1, color=style.GREY, linewidth=0.8)
    at_row: dict = {"transform": axes.get_yaxis_transform(), "size": 9, "in_layout": False}
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.5, "alpha": 0.85}
    for place, text, row in zip(places, texts, rows.to_dict("records"), strict=True):
        colour = style.VERDICT_COLOURS.get(row["verdict"], style.GREY)
        axes.plot([row["speedup_low"], row["speedup_high"]], [place] * 2, color=colour, linewidth=2)
        axes.plot(row["speedup"], place, "o", color=colour, markersize=5)
        weight = "bold" if row.get(style.JUST_MEASURED) is True else "normal"
        axes.text(0, place - 0.45, style.literal(text), va="bottom", weight=weight, bbox=backing, **at_row)
        value = "" if pd.isna(row["speedup"]) else f"{style.ratio(row['speedup'])} "
        note = wrapped(value + style.VERDICT_WORDS.get(row["verdict"], row["verdict"]), _NOTE_INCHES, 9)
        axes.text(1.02, place, style.literal(note), va="center", weight=weight, transform=at_row["transform"], size=9)
    axes.set(ylim=(places[-1] + 0.8, 0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    style.set_log(axes, "x", "x")
    # On a busy machine one wide interval would squeeze all the points together. It runs off the edge instead.
    (low, high), points = axes.get_xlim(), rows["speedup"].dropna()
    if len(points):
        axes.set_xlim(max(low, min(1, points.min()) / 2), min(high, max(1, points.max()) * 2))
        style.set_log(axes, "x", "x")
    axes.set_xlabel(f"{axis_name}\nlines: 95 % intervals; grey band: ±{margin * 100:g} %", fontsize=9)
    style.mark(axes, rows["speedup"], places, rows)
    return ""
