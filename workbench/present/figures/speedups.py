"""Comparisons, each with its interval."""

from collections import Counter

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.lettering import width_inches
from workbench.present.figures.levels import require_columns

_ROW_INCHES = 0.3
_UNLABELLED_INCHES = 3.8  # a panel and its verdicts


def speedups(frame: pd.DataFrame, label: str = "b", *, subject: str = "b") -> style.Plot:
    """A row for each comparison, named by the column `label`. The title says how `subject` fared."""
    require_columns(frame, "speedup", "speedup_low", "speedup_high", "verdict", label)
    panels = list(style.panels_of(frame))
    most = max(len(rows) for _, rows in panels)
    figure, axes = style.new_plot(len(panels), height_inches=1.7 + 0.2 * len(panels) + _ROW_INCHES * max(most, 2))
    labels_inches = sum(max((width_inches(str(name), 9) for name in rows[label]), default=0) for _, rows in panels)
    figure.set_figwidth(max(figure.get_figwidth(), labels_inches + _UNLABELLED_INCHES * len(panels)))
    for each, (name, rows) in zip(axes, panels, strict=True):
        draw_speedups(each, rows, label)
        style.set_panel_title(each, name)
    finding = f"{subject}, on each device\n{tallies(frame)}" if len(panels) > 1 else f"{subject}: {tally(frame)}"
    style.set_finding(figure, finding if len(frame) else "There are no comparisons to show")
    return figure


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


def tally(frame: pd.DataFrame) -> str:
    counts = Counter(frame["verdict"]).most_common()
    return (
        ", ".join(f"{verdict} in {count}" for verdict, count in counts)
        + f" of {len(frame)} comparison{'s' * (len(frame) != 1)}"
    )


def tallies(frame: pd.DataFrame) -> str:
    """A line for each device, since their counts are never added up."""
    return "\n".join(f"{origin}: {tally(rows)}" for origin, rows in style.panels_of(frame))


def draw_speedups(axes: Axes, rows: pd.DataFrame, label: str) -> None:
    margin = rows["margin"].max() if "margin" in rows and len(rows) else 0.02
    axes.axvspan(1 / (1 + margin), 1 + margin, color="#EEEEEE", linewidth=0)
    axes.axvline(1, color=style.GREY, linewidth=0.8)
    for position, row in enumerate(rows.to_dict("records")):
        colour = style.VERDICT_COLOURS.get(row["verdict"], style.GREY)
        axes.plot([row["speedup_low"], row["speedup_high"]], [position] * 2, color=colour, linewidth=2)
        axes.plot(row["speedup"], position, "o", color=colour, markersize=5)
        figure = "" if pd.isna(row["speedup"]) else f"{row['speedup']:.2f} "
        note = style.literal(figure + row["verdict"])
        axes.text(1.02, position, note, transform=axes.get_yaxis_transform(), va="center", size=8)
    axes.set_yticks(range(len(rows)), [style.literal(name) for name in rows[label]])
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    style.set_log(axes, "x", "x")
    axes.set_xlabel(f"speed-up, 95 % interval; band: ±{margin * 100:g} %", fontsize=9)
