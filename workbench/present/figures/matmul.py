"""The matmul study's figures, tables and conclusions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import rooflines, style
from workbench.present.figures.heat_maps import draw_heat_map


def _tile_axes(rows: pd.DataFrame) -> tuple[str, str]:
    """C has a register tile. OpenCL has one for each item, within one for the group."""
    in_c = "MR" in rows and rows["MR"].notna().any()
    return ("NV", "MR") if in_c else ("group_tile", "item_tile")


def _problem(rows: pd.DataFrame) -> str:
    batch, m, k, n = (int(rows[name].iloc[0]) for name in ("batch", "m", "k", "n"))
    return f"[{m}, {k}] x [{k}, {n}]" + f" in a batch of {batch}" * (batch > 1)


def _panels(frame: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(f"{origin}\n{_problem(rows)}", rows) for origin, rows in style.panels_of(frame)]


def tile_layouts(frame: pd.DataFrame) -> style.Plot:
    """For one shape."""
    return style.panel_plot(
        _panels(frame), lambda axes, rows: draw_heat_map(axes, rows, *_tile_axes(rows), "gflop_per_s")
    )


def roofline(frame: pd.DataFrame) -> style.Plot:
    """One panel for each device, though OpenCL's matrix-vector path is a source of its own."""
    return rooflines.roofline(frame.drop(columns="source"), label="case")


def instruction_sets(frame: pd.DataFrame) -> style.Plot:
    return style.panel_plot(_panels(frame), _draw_instruction_sets)


def _draw_instruction_sets(axes: Axes, rows: pd.DataFrame) -> str:
    rates = rows.pivot_table("gflop_per_s", "dtype", "ISA", sort=False, observed=True)
    if rates.empty:
        return style.leave_empty(axes, "No instruction set passed its check")
    rates = rates[rates.max().sort_values().index]
    width = 0.8 / len(rates.columns)
    for number, isa in enumerate(rates):
        places = np.arange(len(rates)) + (number + 0.5) * width - 0.4
        bars = axes.bar(places, rates[isa], width, label=isa)
        axes.bar_label(bars, [style.number(rate) for rate in rates[isa]], fontsize=8)
    axes.set_xticks(range(len(rates)), rates.index)
    axes.set(ylabel="multiplies and adds (10⁹/s)", xlim=(-0.6, len(rates) - 0.4))
    axes.grid(axis="x", visible=False)
    style.set_key(axes)
    slowest, fastest = rates.columns[[0, -1]]
    gains = rates[fastest] / rates[slowest]
    span = " to ".join(dict.fromkeys(style.ratio(gain) for gain in (gains.min(), gains.max())))
    return f"{fastest} runs at {span} the rate of {slowest}"


def tile_conclusions(frame: pd.DataFrame) -> list[str]:
    """A sentence for each device and shape, from the study's `tiles`."""
    sentences = []
    for origin, of_device in style.panels_of(frame):
        for _, rows in of_device.groupby("case", sort=False):
            for _, best in rows[rows["best"]].iterrows():
                across, down = _tile_axes(rows)
                layout = (
                    f"{best['MR']:g} rows by {best['NV']:g} vectors"
                    if across == "NV"
                    else f"{best[across]} for a group and {best[down]} for an item"
                )
                others = rows["tie"].sum() - 1
                sentences.append(
                    f"{origin}: for {_problem(rows)}, the fastest tile is {layout}, at "
                    f"{style.number(best['gflop_per_s'])} GFLOP/s"
                    f"{f', tied with {others} more' * bool(others)}. The slowest of {len(rows)} takes "
                    f"{style.ratio(rows['time_ms'].max() / best['time_ms'])} its time."
                )
    return sentences


def arm_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Each operator's status on each emulated processor, from the study's `arm`."""
    return frame.assign(run=_live_or_recorded(frame)).pivot_table(
        "status", ["operator", "path"], ["run", "device"], aggfunc=_statuses, fill_value="not run", observed=True
    )


def arm_conclusions(frame: pd.DataFrame) -> list[str]:
    runs = _live_or_recorded(frame)
    missing = ["This machine has no Arm emulator (qemu-user), so only the recorded check is shown."]
    return missing * ("live" not in set(runs)) + [
        f"Arm, {run}: {(rows['status'].eq('ok') & rows['checked']).sum()} of {len(rows)} checks pass, on "
        f"{', '.join(rows['device'].unique())}. They are emulated, so none is timed."
        for run, rows in frame.groupby(runs)
    ]


def _live_or_recorded(frame: pd.DataFrame) -> pd.Series:
    return frame["origin"].str.partition(":")[0]


def _statuses(statuses: pd.Series) -> str:
    return ", ".join(statuses.unique())
