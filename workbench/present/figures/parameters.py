"""Draws a metric against one parameter's values."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.levels import Levels, combined, levels_of
from workbench.present.figures.metrics import (
    TIME,
    Metric,
    claim,
    interval_ms,
    interval_name,
    leaders,
    metric_for,
    ranking,
    why_empty,
)
from workbench.present.figures.problems import problems_of

_MOST_LINES = len(style.MARKERS)
_MOST_INTERVALS = 400
_LOG_FROM_RATIO = 20


def time_against(
    frame: pd.DataFrame, parameter: str, *, lines: str | None = None, metric: str = "time_ms"
) -> style.Plot:
    """Draws the best configuration at each value of a parameter, with the 95 % interval of its median.

    Args:
        frame: Trials, such as `run.frame`. Each device, source and shape gets a panel.
        parameter: The parameter across.
        lines: A column whose values each get a line. The best eight are drawn.
        metric: The column to show, such as "time_ms", "gb_per_s" or "max_error".
    """
    panels = problems_of(frame, shown=[parameter, lines])
    return style.panel_plot(
        panels, lambda axes, rows: draw_time_against(axes, rows, parameter, lines, metric), height_inches=4.4
    )


def draw_time_against(
    axes: Axes, rows: pd.DataFrame, parameter: str, lines: str | None, column: str = "time_ms"
) -> str:
    """Draws one panel, with the timed values evenly spaced, and returns its finding."""
    metric = metric_for(rows, column)
    timed = rows.iloc[np.sort(ranking(rows, metric))]
    if timed.empty:
        return style.leave_empty(axes, why_empty(rows, metric))
    across = levels_of(timed, parameter)
    series = levels_of(timed, lines) if lines else Levels(np.zeros(len(timed), int), [""])
    values, order = metric.values(timed), ranking(timed, metric)
    points = leaders(timed, combined(series.codes, across.codes), metric)
    drawn = np.sort(pd.unique(series.codes[order])[:_MOST_LINES])
    points = points[np.isin(series.codes[points], drawn)]
    bounds = _intervals(timed.iloc[points], metric)
    for number, code in enumerate(drawn):
        mine = series.codes[points] == code
        x, colour = across.codes[points[mine]], style.COLOURS[number]
        label = style.literal(f"{lines}={series.labels[code]}") if lines else None
        marker = style.MARKERS[number] if len(across.labels) <= 64 else None
        axes.plot(x, values[points[mine]], marker=marker, markersize=5, color=colour, label=label)
        axes.vlines(x, *bounds[mine].T, color=colour, linewidth=1.2)
    style.set_levels(axes.xaxis, parameter, across.labels)
    axes.set_ylabel(metric.label)
    if values[points].max() > _LOG_FROM_RATIO * values[points].min() > 0:
        style.set_log(axes, "y")
    elif values[points].min() > 0:
        axes.set_ylim(0, np.nanmax([*values[points], *bounds.flat]) * 1.1)
    if not np.isnan(bounds).all():
        kinds = sorted(set(map(interval_name, timed["samples_ms"].iloc[points])))
        axes.plot([], [], "|", color=style.GREY, markersize=9, label=" or ".join(kinds))
    if len(drawn) < len(series.labels):
        axes.plot([], [], " ", label=f"best {len(drawn)} of {len(series.labels)}")
    style.set_key(axes)
    style.mark(axes, across.codes[points], values[points], timed, points)
    # Only points on one line differ in this parameter alone.
    line = series.codes[order[0]]
    best = values[points[series.codes[points] == line]]
    spread = ""
    if metric.follows_time and 0 < best.min() < best.max():
        where = f"with {lines}={series.labels[line]}, " if len(series.labels) > 1 else ""
        spread = f"; {where}the slowest point takes {style.ratio(best.max() / best.min())} as long as the fastest"
    leader = f"{parameter}={across.labels[across.codes[order[0]]]}"
    return claim(timed, across.codes, order[0], leader, metric) + spread


def _intervals(points: pd.DataFrame, metric: Metric) -> np.ndarray:
    if not metric.follows_time or "samples_ms" not in points or len(points) > _MOST_INTERVALS:
        return np.full((len(points), 2), np.nan)
    shares = np.array(list(map(interval_ms, points["samples_ms"]))) / TIME.values(points)[:, None]
    return metric.values(points)[:, None] * (shares if metric.better == "low" else 1 / shares)
