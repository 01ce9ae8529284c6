"""What each parameter does to the time."""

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
from workbench.present.figures.problems import problems_of, varying_parameters

_MOST_LINES = len(style.MARKERS)
_MOST_INTERVALS = 400
_LOG_FROM_RATIO = 20


def time_against(
    frame: pd.DataFrame, parameter: str, *, lines: str | None = None, metric: str = "time_ms"
) -> style.Plot:
    """The best at each value of `parameter`, with its interval, and a line for each value of the column `lines`."""
    panels = problems_of(frame, shown=[parameter, lines])
    return style.panel_plot(
        panels, lambda axes, rows: draw_time_against(axes, rows, parameter, lines, metric), height_inches=4.4
    )


def draw_time_against(
    axes: Axes, rows: pd.DataFrame, parameter: str, lines: str | None, column: str = "time_ms"
) -> str:
    """Returns the finding. The values that were timed are evenly spaced, in order."""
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
    best = values[leaders(timed, across.codes, metric)]
    varies = metric.follows_time and 0 < best.min() < best.max()
    spread = f"; the choice is worth up to {style.ratio(best.max() / best.min())}" if varies else ""
    leader = f"{parameter}={across.labels[across.codes[order[0]]]}"
    return claim(timed, across.codes, order[0], leader, metric) + spread


def _intervals(points: pd.DataFrame, metric: Metric) -> np.ndarray:
    if not metric.follows_time or "samples_ms" not in points or len(points) > _MOST_INTERVALS:
        return np.full((len(points), 2), np.nan)
    shares = np.array(list(map(interval_ms, points["samples_ms"]))) / TIME.values(points)[:, None]
    return metric.values(points)[:, None] * (shares if metric.better == "low" else 1 / shares)


def importance(frame: pd.DataFrame) -> style.Plot:
    """How much of the spread in time each parameter explains alone, and what its worst value costs."""
    panels = problems_of(frame)
    most = max(len(varying_parameters(rows)) for _, rows in panels)
    return style.panel_plot(panels, _draw_importance, height_inches=max(3.0, 1.9 + 0.32 * most))


def _draw_importance(axes: Axes, rows: pd.DataFrame) -> str:
    timed = rows[TIME.values(rows) > 0]
    if timed.empty:
        return style.leave_empty(axes, why_empty(rows))
    times_ms, order = TIME.values(timed), ranking(timed)
    effects = []
    for name in varying_parameters(timed):
        levels = levels_of(timed, name)
        best = order[np.unique(levels.codes[order], return_index=True)[1]]
        worst = int(np.argmax(times_ms[best]))
        cost = times_ms[best[worst]] / times_ms[best].min()
        note = f"{style.shortened(levels.labels[worst], 14)} costs {style.ratio(cost)}"
        effects.append((_explained(np.log(times_ms), levels.codes), name, note))
    if not effects:
        return style.leave_empty(axes, "No parameter varies among the timed configurations")
    shares, names, notes = zip(*sorted(effects, key=lambda effect: -effect[0]), strict=True)
    bars = axes.barh(range(len(names)), np.array(shares) * 100, height=0.6)
    axes.bar_label(bars, [style.literal(note) for note in notes], padding=4, fontsize=8, color="#444444")
    axes.set_yticks(range(len(names)), [style.literal(name) for name in names])
    axes.set(xlim=(0, max(max(shares) * 145, 10)), ylim=(max(len(names), 2) - 0.5, -0.5))
    axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(100, axes.get_xlim()[1])])
    axes.set_xlabel("variance of log time explained (%)\nlabels: the worst value, with the others tuned", fontsize=9)
    axes.grid(axis="y", visible=False)
    if shares[0] < 0.01:
        return "No parameter explains the time on its own"
    return f"{names[0]} matters most: it explains {shares[0] * 100:.0f} % of the variance in time"


def by_importance(rows: pd.DataFrame, names: list[str]) -> list[str]:
    times_ms = TIME.values(rows)
    timed = times_ms > 0
    levels = {name: levels_of(rows, name) for name in names}
    shares = {name: _explained(np.log(times_ms[timed]), each.codes[timed]) for name, each in levels.items()}
    return sorted(names, key=lambda name: (len(levels[name].labels) < 2, -shares[name]))


def _explained(values: np.ndarray, codes: np.ndarray) -> float:
    """Adjusted for the number of levels, since many levels explain noise too (Kelley's epsilon squared)."""
    if len(values) < 2 or not values.var():
        return 0.0
    codes = combined(codes)
    counts = np.bincount(codes)
    left = ((values - (np.bincount(codes, values) / counts)[codes]) ** 2).sum()
    return max(0.0, float(1 - left / max(len(values) - len(counts), 1) / values.var(ddof=1)))
