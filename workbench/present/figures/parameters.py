"""Time against one parameter."""

import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style


def time_against(frame: pd.DataFrame, parameter: str, *, lines: str | None = None) -> style.Plot:
    """The best time at each value of `parameter`, with a line for each value of the column `lines`."""
    panels = list(style.panels_of(frame))
    figure, axes = style.new_plot(len(panels))
    findings = []
    for each, (name, rows) in zip(axes, panels, strict=True):
        findings.append(draw_time_against(each, rows, parameter, lines))
        style.set_panel_title(each, name)
    style.set_finding(figure, "; ".join(findings))
    return figure


def draw_time_against(axes: Axes, rows: pd.DataFrame, parameter: str, lines: str | None) -> str:
    """Returns the finding. Values are evenly spaced, in order."""
    timed = rows.dropna(subset=["time_ms", parameter])
    if timed.empty:
        return "No configuration was timed"
    values = list(timed[parameter].drop_duplicates().sort_values())
    unit, scale = style.time_unit(timed["time_ms"].min())
    for number, (line, group) in enumerate(timed.groupby(lines) if lines else [("", timed)]):
        best = group.groupby(parameter)["time_ms"].min()
        marker = style.MARKERS[number % len(style.MARKERS)]
        axes.plot(
            list(map(values.index, best.index)),
            best * scale,
            marker=marker,
            label=style.literal(f"{lines}={line}"),
        )
    axes.set_xticks(range(len(values)), [style.literal(value) for value in values])
    axes.set(xlabel=parameter, ylabel=f"time ({unit})")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    if lines:
        axes.legend(frameon=False, fontsize=9)
    best = timed.groupby(parameter)["time_ms"].min()
    return f"{parameter}={best.idxmin()} has the lowest time; the highest is {best.max() / best.min():.2f}x that"
