"""Draws many parameters at once, as parallel coordinates."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from workbench.present.figures import style
from workbench.present.figures.levels import levels_of
from workbench.present.figures.metrics import metric_for, ranking, why_empty
from workbench.present.figures.problems import assignments, problems_of, varying_parameters

_MOST_LINES = 200
_MOST_LEADING = 20
_MOST_VALUE_LABELS = 8


def parallel_coordinates(frame: pd.DataFrame, *, metric: str = "time_ms") -> style.Plot:
    """Draws each configuration as a line through its parameters' values, with the best tenth in colour.

    Where the coloured lines bunch together, that value matters. Of more than 200 lines, an even sample is drawn.

    Args:
        frame: Trials, such as `run.frame`. Each device, source and shape gets a panel.
        metric: The column that ranks the configurations.
    """
    panels = problems_of(frame)
    heights = [2.4 + 0.5 * len(varying_parameters(rows)) for _, rows in panels]
    return style.panel_plot(panels, lambda axes, rows: _draw(axes, rows, metric), height_inches=heights)


def _draw(axes: Axes, rows: pd.DataFrame, column: str) -> str:
    metric = metric_for(rows, column)
    order = ranking(rows, metric)
    if not len(order):
        return style.leave_empty(axes, why_empty(rows, metric))
    names = varying_parameters(rows)
    leading = int(np.clip(len(order) // 10, 1, _MOST_LEADING))
    others = np.linspace(leading, len(order) - 1, min(len(order) - leading, _MOST_LINES - leading)).astype(int)
    drawn = order[[*range(leading), *others]]
    places = np.column_stack(
        [
            *(_parameter_axis(axes, rows, name, height)[drawn] for height, name in enumerate(names)),
            _metric_axis(axes, metric.values(rows)[drawn], len(names)),
        ]
    )
    heights = np.broadcast_to(np.arange(len(names) + 1), places.shape)
    lines = list(np.stack([places, heights], axis=-1))
    axes.add_collection(LineCollection(lines[leading:], color="#BBBBBB", linewidth=0.6, alpha=0.6))
    colours = colormaps["viridis"](np.linspace(0.2, 0.8, leading))
    axes.add_collection(LineCollection(lines[:leading][::-1], colors=colours[::-1], linewidth=1.3))
    axes.plot(places[0], heights[0], "o-", color=style.COLOURS[5], linewidth=2.2, markersize=4, label="the best")
    if leading > 1:
        axes.plot([], [], color=colours[leading // 2], label=f"the best {leading}")
    axes.plot([], [], color="#BBBBBB", label="others" if len(drawn) == len(order) else "a sample of the others")
    axes.set_yticks(
        range(len(names) + 1), [*(style.literal(style.shortened(name, 16)) for name in names), metric.label]
    )
    axes.set(xlim=(-0.07, 1.07), ylim=(len(names) + 0.25, -0.45), xticks=[])
    axes.spines[:].set_visible(False)
    style.set_key(axes)
    style.mark(axes, places.T.ravel(), heights.T.ravel(), rows, np.tile(drawn, len(names) + 1))
    shared = [name for name in names if len(levels_of(rows.iloc[order[:leading]], name).labels) == 1]
    if not shared:
        return f"The best {leading} of {len(order):,} configurations have no value in common"
    return f"The best {leading} of {len(order):,} configurations {'all have' if leading > 1 else 'has'} " + assignments(
        rows.iloc[order[0]], shared
    )


def _parameter_axis(axes: Axes, rows: pd.DataFrame, name: str, height: int) -> np.ndarray:
    """Labels a parameter's axis, and returns each row's place on it, from 0 to 1."""
    levels = levels_of(rows, name)
    last = len(levels.labels) - 1
    for code in range(0, last + 1, 1 + last // _MOST_VALUE_LABELS):
        _label(axes, code / last, height, style.shortened(levels.labels[code], max(5, 40 // (last + 1))))
    return levels.codes / last


def _metric_axis(axes: Axes, values: np.ndarray, height: int) -> np.ndarray:
    low, high = values.min(), values.max()
    ticks = (np.geomspace if low > 0 else np.linspace)(low, high, 4 if high > low else 1)
    for place, tick in enumerate(ticks):
        _label(axes, place / 3, height, style.number(tick))
    scaled = np.log(values) if low > 0 else values
    return (scaled - scaled.min()) / (np.ptp(scaled) or 1)


def _label(axes: Axes, place: float, height: int, text: str) -> None:
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.5, "alpha": 0.8}
    axes.text(place, height - 0.1, style.literal(text), ha="center", size=9, bbox=backing, in_layout=False)
