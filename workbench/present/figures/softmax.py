"""The softmax study's figures and conclusions."""

import numpy as np
import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.parameters import draw_time_against
from workbench.present.figures.speedups import geometric_mean, speedups, tally

_CONTROL = "A/A control"


def group_sizes(frame: pd.DataFrame) -> style.Plot:
    """For one row length and type."""
    panels = list(style.panels_of(frame))
    figure, axes = style.new_plot(len(panels))
    losses = []
    for each, (name, rows) in zip(axes, panels, strict=True):
        draw_time_against(each, rows, "WG", "VEC")
        first = rows.iloc[0]
        style.set_panel_title(each, f"{name}\n{first['dtype']} [{first['rows']}, {first['cols']}]")
        each.set_xlabel("work-group size")
        timed = rows.dropna(subset="time_ms")
        upstream = timed.query("WG == upstream_wg and VEC == 1")
        if len(upstream):
            position = sorted(set(timed["WG"])).index(first["upstream_wg"])
            each.axvline(position, color=style.GREY, linestyle=":", label="upstream's rule")
            each.legend(frameon=False, fontsize=9)
            losses.append(f"{upstream['time_ms'].min() / timed['time_ms'].min():.2f}x")
    style.set_finding(figure, f"Upstream's group size takes {' and '.join(losses)} the lowest time shown")
    return figure


def gains(frame: pd.DataFrame) -> style.Plot:
    """For one change and type, at each shape."""
    return speedups(frame, "case", subject=frame["change"].iloc[0])


def attribute_beside_control(frame: pd.DataFrame) -> style.Plot:
    """For one type: the attribute's gain at each shape, above what comparing a kernel with itself gives."""
    rows = frame[frame["change"].isin(["reqd_work_group_size", _CONTROL])]
    is_control = rows["change"] == _CONTROL
    rows = rows.assign(label=rows["case"] + np.where(is_control, " A/A", "")).iloc[
        np.argsort(is_control, kind="stable")
    ]
    figure = speedups(rows, "label")
    findings = [
        f"{origin.partition(':')[0].capitalize()}: with the attribute, {tally(part[part['change'] != _CONTROL])}; "
        f"A/A, {tally(part[part['change'] == _CONTROL])}"
        for origin, part in style.panels_of(rows)
    ]
    style.set_finding(figure, "\n".join(findings))
    return figure


def conclusions(frame: pd.DataFrame, change: str) -> list[str]:
    """A sentence for each device, from the study's `gains`."""
    return [
        f"{change}, {origin}: speed-up {geometric_mean(rows['speedup']):.3f} in the geometric mean, "
        f"from {rows['speedup'].min():.3f} to {rows['speedup'].max():.3f}; {tally(rows)}."
        for origin, rows in style.panels_of(frame[frame["change"] == change])
    ]
