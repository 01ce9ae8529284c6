"""Draws the course of a search, and the samples of one configuration."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.present.figures import style
from workbench.present.figures.levels import require_columns
from workbench.present.figures.metrics import interval_ms, interval_name, metric_for, samples_ms, why_empty
from workbench.present.figures.problems import assignments, parameters_of, problems_of

_NEAR = 0.05
_MOST_FAILURE_MARKS = 500


def progress(frame: pd.DataFrame, *, metric: str = "time_ms") -> style.Plot:
    """Draws each configuration in the order tried, and the best so far.

    Args:
        frame: Trials, such as `run.frame`. Each device, source and shape gets a panel.
        metric: The column to show, such as "time_ms", "gb_per_s" or "max_error".
    """
    return style.panel_plot(problems_of(frame), lambda axes, rows: _draw_progress(axes, rows, metric))


def _draw_progress(axes: Axes, rows: pd.DataFrame, column: str) -> str:
    metric = metric_for(rows, column)
    values, tried = metric.values(rows), np.arange(1, len(rows) + 1)
    known = ~np.isnan(values)
    if not known.any():
        return style.leave_empty(axes, why_empty(rows, metric))
    style.draw_crowd(axes, tried[known], values[known], rows[known], "tried")
    failed = tried[(rows["status"] != "ok").to_numpy(bool)]
    if len(failed):
        marks = failed[:: 1 + len(failed) // _MOST_FAILURE_MARKS]
        at_top: dict = {"transform": axes.get_xaxis_transform(), "label": f"failed ({len(failed):,})"}
        axes.plot(marks, np.full(len(marks), 0.98), "|", color=style.COLOURS[5], **at_top)
    finding = f"{metric.name} of {len(rows):,} configurations, in the order tried"
    if metric.better:
        so_far = (np.fmin if metric.better == "low" else np.fmax).accumulate(values)
        steps = [*np.flatnonzero(known & (values == so_far)), len(rows) - 1]
        axes.step(tried[steps], so_far[steps], where="post", linewidth=2, label="best so far")
        near = 1 + np.argmax(np.abs(so_far - so_far[-1]) <= _NEAR * abs(so_far[-1]))
        finding = (
            f"The search came within {_NEAR * 100:g} % of its best, {metric.text(so_far[-1])}, "
            f"after {near:,} of {len(rows):,} configurations"
        )
    axes.set(xlabel="configurations tried", ylabel=metric.label, xlim=(0, len(rows) * 1.01 + 1))
    axes.margins(y=0.1)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if np.nanmin(values) > 0:
        style.set_log(axes, "y")
    style.set_key(axes)
    return finding


def samples(frame: pd.DataFrame) -> style.Plot:
    """Draws one configuration's timing samples, or for a wrong one, where its output is wrong.

    Args:
        frame: Trials, of which the first is drawn.
    """
    require_columns(frame, "status")
    return style.panel_plot(problems_of(frame.head(1)), _draw_samples, height_inches=3.4)


def _draw_wrong_map(axes: Axes, wrong: dict[str, Any]) -> str:
    """Draws where an output is wrong, as its rows by its last axis."""
    *outer, columns = wrong["shape"] or [1]
    extent = (0, columns, math.prod(outer), 0)
    colours = colormaps["YlOrRd"].with_extremes(under="#E4E4E4")
    image = axes.imshow(wrong["grid"], colours, vmin=0.5, vmax=100, extent=extent, aspect="auto", interpolation="none")
    axes.figure.colorbar(image, ax=axes, extend="min", label="wrong (%); grey is right")
    axes.set(xlabel="index on the last axis", ylabel="row (the other axes)")
    axes.locator_params(integer=True)
    axes.grid(visible=False)
    count = f"{wrong['wrong']:,} of {math.prod(wrong['shape']):,} elements of {wrong['output']} are wrong"
    return ", ".join(filter(None, [count, wrong["where"]]))


def _draw_samples(axes: Axes, rows: pd.DataFrame) -> str:
    if rows.empty:
        return style.leave_empty(axes, why_empty(rows))
    row, metric = rows.iloc[0], metric_for(rows, "time_ms")
    name = assignments(row, parameters_of(rows)) or "The only configuration"
    times = np.array(samples_ms(row.get("samples_ms"))) * metric.scale
    if isinstance(row.get("wrong_map"), dict):
        return f"{name}: {_draw_wrong_map(axes, row['wrong_map'])}"
    if row["status"] != "ok" or pd.isna(row["time_ms"]):
        return style.leave_empty(axes, f"{name}: {row['status']}, not timed")
    if not len(times):
        return style.leave_empty(axes, f"{name}: {style.duration(row['time_ms'])}; its samples weren't kept")
    axes.plot(range(1, len(times) + 1), times, "o", markersize=4, label="sample")
    axes.axhline(row["time_ms"] * metric.scale, color="#333333", linewidth=1, label="median")
    if len(times) > 1:
        low, high = (bound * metric.scale for bound in interval_ms(row["samples_ms"]))
        axes.axhspan(low, high, color="#DDDDDD", zorder=0, label=interval_name(times))
    axes.set(xlabel="sample", ylabel=metric.label, xlim=(0, len(times) + 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.set_key(axes)
    return f"{name}: {style.duration(row['time_ms'])} from {len(times)} sample{'s' * (len(times) > 1)}"
