"""Draws the best at each shape, and what it costs to use one configuration for all."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.levels import combined, count_of
from workbench.present.figures.metrics import TIME, leaders, metric_for, ranking, why_empty
from workbench.present.figures.problems import (
    assignments,
    configurations_of,
    settings_of,
    shape_keys_of,
    shapes_of,
    varying_parameters,
)


def scaling(frame: pd.DataFrame, *, metric: str = "time_ms") -> style.Plot:
    """Draws the best at each shape, beside the one configuration that does best over all shapes.

    Args:
        frame: Trials, such as `sweep.frame`. Each device and source gets a panel.
        metric: The column to show, such as "time_ms", "gb_per_s" or "max_error".
    """
    return style.panel_plot(settings_of(frame), lambda axes, rows: _draw(axes, rows, metric), height_inches=4.4)


def _draw(axes: Axes, rows: pd.DataFrame, column: str) -> str:
    metric = metric_for(rows, column)
    if not len(ranking(rows, metric)):
        return style.leave_empty(axes, why_empty(rows, metric))
    shapes, labels = shapes_of(rows)
    values, best = metric.values(rows), leaders(rows, shapes, metric)
    single = _one_for_all(rows, shapes) if metric.follows_time and len(best) > 1 else None
    key = _size_key(rows.iloc[best])
    places = rows[key].to_numpy(float) if key else shapes

    def draw(points: np.ndarray, marker: str, **look: Any) -> None:
        x, y = (places[points], values[points]) if key else (values[points], places[points])
        axes.plot(x, y, marker=marker, **look)
        style.mark(axes, x, y, rows, points)

    draw(best, "o", label="the best at each shape", linestyle="-" if key else "none")
    if single is not None:
        draw(
            single,
            "s",
            label="one configuration for all",
            markerfacecolor="none",
            markersize=9,
            linestyle="--" if key else "none",
        )
    if key:
        axes.set(xlabel=style.literal(key), ylabel=metric.label)
        style.set_log(axes, "x")
    else:
        style.set_levels(axes.yaxis, "", labels)
        axes.set(xlabel=metric.label, ylim=(len(labels) - 0.5, -0.5))
    if values[best].max() > 10 * values[best].min() > 0:
        style.set_log(axes, "y" if key else "x")
    elif values[best].min() > 0:
        axes.set(**{"ylim" if key else "xlim": (0, 1.15 * axes.dataLim.max[1 if key else 0])})
    style.set_key(axes)

    low, high = metric.text(values[best].min()), metric.text(values[best].max())
    if len(best) == 1:
        return f"Only one shape was timed: {low}. wb.sweep tunes at several"
    if single is None:
        return f"The best {metric.name} goes from {low} to {high} over {len(best)} shapes"
    name = assignments(rows.iloc[single[0]], varying_parameters(rows)) or "The only configuration"
    loss = max(0.0, (TIME.values(rows)[single] / TIME.values(rows)[best]).max() - 1)
    standing = f"within {math.ceil(loss * 100):,} % of the best" if loss else "the best"
    return f"{style.shortened(name, 90)} is {standing} at each of {len(best)} shapes"


def _one_for_all(rows: pd.DataFrame, shapes: np.ndarray) -> np.ndarray | None:
    """Returns the rows of the configuration with the lowest geometric mean, among those timed at every shape."""
    configs = configurations_of(rows)
    timed = leaders(rows, combined(shapes, configs))
    everywhere = np.bincount(configs[timed], minlength=count_of(configs)) == len(np.unique(shapes[timed]))
    if not everywhere.any():
        return None
    totals = np.bincount(configs[timed], np.log(TIME.values(rows)[timed]), count_of(configs))
    return timed[configs[timed] == np.argmin(np.where(everywhere, totals, np.inf))]


def _size_key(best: pd.DataFrame) -> str | None:
    """Returns the one shape key that varies, if it is a size and differs for all these shapes."""
    varying = [name for name in shape_keys_of(best) if best[name].astype(str).nunique(dropna=False) > 1]
    if len(varying) != 1:
        return None
    sizes = best[varying[0]]
    return varying[0] if sizes.dtype.kind in "iuf" and (sizes > 0).all() and sizes.is_unique else None
