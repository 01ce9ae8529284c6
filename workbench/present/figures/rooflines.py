"""Draws how near trials come to their device's bandwidth and arithmetic rate."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.levels import combined, levels_of, require_columns
from workbench.present.figures.metrics import leaders, metric_for, ranking, why_empty
from workbench.present.figures.problems import settings_of, shapes_of
from workbench.scoreboard.ceilings import CEILING_COLUMNS, Ceilings, with_ceilings

_MOST_NAMED = len(style.MARKERS)
_MOST_BARS = 16
_NOT_AT_HAND = "No roof: this device is not on this machine, and its ceilings weren't recorded"
_ABOVE_THE_ROOF = ", which is for main memory and f32: caches and narrower types can pass it"


def roofline(
    frame: pd.DataFrame, *, label: str | None = None, ceilings: Mapping[str, Ceilings] | None = None
) -> style.Plot:
    """Draws every timed configuration under its device's measured ceilings, and names the best at each shape.

    A kernel that states only `bytes_moved` or only `flops` is drawn against that one ceiling.

    Args:
        frame: Trials, such as `sweep.frame`. Each device and source gets a panel.
        label: A column whose values each get their own best point.
        ceilings: By device name, the ceilings of devices that are not on this machine.
    """
    require_columns(frame, "status", "time_ms", "gb_per_s", "gflop_per_s")
    panels = settings_of(frame, shown=[label])
    return style.panel_plot(panels, lambda axes, rows: _draw(axes, rows, label, ceilings), height_inches=4.8)


def _draw(axes: Axes, rows: pd.DataFrame, label: str | None, given: Mapping[str, Ceilings] | None) -> str:
    if not len(ranking(rows)):
        return style.leave_empty(axes, why_empty(rows))
    rows = rows[rows["status"] == "ok"]
    has_bytes, has_flops = rows["gb_per_s"] > 0, rows["gflop_per_s"] > 0
    if not (has_bytes | has_flops).any():
        return style.leave_empty(axes, "The kernel states no work: give it bytes_moved= and flops=")
    column = "gflop_per_s" if has_flops.any() else "gb_per_s"
    both = has_bytes & has_flops
    rows = rows[both if both.any() else rows[column] > 0]
    codes, names = _named_groups(rows, label)
    shown = leaders(rows, codes)
    best = rows.iloc[shown].assign(point_name=names[shown])
    known = with_ceilings(best, given)[list(CEILING_COLUMNS)].dropna()
    roof = Ceilings(*known.iloc[0]) if len(known) else None
    shares = _draw_plane(axes, rows, best, roof) if both.any() else _draw_bars(axes, best, column, roof)
    if shares is None:
        return _NOT_AT_HAND
    span = " to ".join(dict.fromkeys(f"{share * 100:.0f}" for share in (shares.min(), shares.max())))
    above = _ABOVE_THE_ROOF if shares.max() > 1.05 else ""
    return f"The best {'reaches' if len(shares) == 1 else 'reach'} {span} % of the roof{above}"


def _named_groups(rows: pd.DataFrame, label: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's group, as a code and as a name."""
    shapes, shape_names = shapes_of(rows)
    names = np.array(shape_names, object)[shapes]
    if label is None:
        return shapes, names
    levels = levels_of(rows, label)
    codes, texts = combined(levels.codes, shapes), np.array(levels.labels, object)[levels.codes]
    return codes, texts if codes.max() < len(levels.labels) else texts + ", " + names


def _draw_plane(axes: Axes, rows: pd.DataFrame, best: pd.DataFrame, roof: Ceilings | None) -> np.ndarray | None:
    """Draws rate against intensity, and returns each best row's share of the roof."""
    intensity = rows["gflop_per_s"] / rows["gb_per_s"]
    style.draw_crowd(axes, intensity.to_numpy(), rows["gflop_per_s"].to_numpy(), rows, "other configurations")
    across, up = (best["gflop_per_s"] / best["gb_per_s"]).to_numpy(), best["gflop_per_s"].to_numpy()
    shares = up / np.minimum(roof.gflop_per_s, across * roof.gb_per_s) if roof else None
    style.mark(axes, across, up, best)
    if len(best) > _MOST_NAMED:
        axes.plot(across, up, "o", label="the best at each shape")
    else:
        for number, name in enumerate(best["point_name"]):
            share = "" if shares is None else f": {shares[number] * 100:.0f} %"
            text = style.literal(style.shortened(name, 44) + share)
            axes.plot(across[number], up[number], style.MARKERS[number], markersize=7, label=text)
    if roof:
        ridge = roof.gflop_per_s / roof.gb_per_s
        corners = np.array([min(intensity.min(), ridge) / 3, ridge, max(intensity.max(), ridge) * 3])
        text = f"roof: {style.number(roof.gb_per_s)} GB/s, {style.number(roof.gflop_per_s)} f32 GFLOP/s"
        axes.plot(corners, np.minimum(roof.gflop_per_s, corners * roof.gb_per_s), color="#333333", label=text, zorder=1)
    else:
        axes.set_xlim(intensity.min() / 3, intensity.max() * 3)
    axes.set(xlabel="arithmetic intensity (FLOP/byte)", ylabel="arithmetic rate (GFLOP/s)")
    style.set_log(axes, "x")
    style.set_log(axes, "y")
    style.set_key(axes)
    return shares


def _draw_bars(axes: Axes, best: pd.DataFrame, column: str, roof: Ceilings | None) -> np.ndarray | None:
    metric = metric_for(best, column)
    values = metric.values(best)
    bars = axes.barh(range(len(best)), values, height=0.6)
    style.mark(axes, values, range(len(best)), best)
    if len(best) <= _MOST_BARS:
        axes.bar_label(bars, [style.number(value) for value in values], padding=3, fontsize=9)
    style.set_levels(axes.yaxis, "", list(best["point_name"]))
    axes.set(xlabel=metric.label, ylim=(max(len(best), 3) - 0.5, -0.5))
    axes.margins(x=0.12)
    axes.grid(axis="y", visible=False)
    if roof is None:
        return None
    ceiling = getattr(roof, column)
    axes.axvline(ceiling, color="#333333", label=f"roof: {metric.text(ceiling)}")
    style.set_key(axes)
    return values / ceiling
