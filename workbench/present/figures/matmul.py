"""The matmul study's figures, tables and conclusions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import rooflines, style
from workbench.present.figures.answers import advice_for, place, table_of
from workbench.present.figures.heat_maps import draw_heat_map
from workbench.present.figures.metrics import flag
from workbench.present.findings import Findings


def _with_tiles(rows: pd.DataFrame) -> tuple[pd.DataFrame, str, str]:
    """Adds two columns that name each tile. C has a register tile; OpenCL has a work-item's within a work-group's."""
    if "MR" in rows and rows["MR"].notna().any():
        tiles = {"vectors across (NV)": rows["NV"], "rows (MR)": rows["MR"]}
    else:
        sides = rows[["TILE_M", "TILE_N", "ITEM_M", "ITEM_N"]].astype(int).astype(str)
        owners = {"work-group tile": "TILE", "work-item tile": "ITEM"}
        tiles = {name: sides[f"{prefix}_M"] + "x" + sides[f"{prefix}_N"] for name, prefix in owners.items()}
    across, up = tiles
    return rows.assign(**tiles), across, up


def _problem(rows: pd.DataFrame) -> str:
    batch, m, k, n = (int(rows[name].iloc[0]) for name in ("batch", "m", "k", "n"))
    return f"[{m}, {k}] x [{k}, {n}]" + f" in a batch of {batch}" * (batch > 1)


def _panels(frame: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(f"{origin}\n{_problem(rows)}", rows) for origin, rows in style.panels_of(frame)]


def tile_layouts(frame: pd.DataFrame) -> style.Plot:
    """Draws the arithmetic rate of each tile layout, for one shape."""
    return style.panel_plot(_panels(frame), lambda axes, rows: draw_heat_map(axes, *_with_tiles(rows), "gflop_per_s"))


def roofline(frame: pd.DataFrame) -> style.Plot:
    """Draws the roofline with one panel for each device, though OpenCL's matrix-vector path is a separate source."""
    return rooflines.roofline(frame.drop(columns="source"), label="case")


def instruction_sets(frame: pd.DataFrame) -> style.Plot:
    """Draws the arithmetic rate of each instruction set, for each type."""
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
        axes.bar_label(bars, [style.number(rate) for rate in rates[isa]], fontsize=9)
    axes.set_xticks(range(len(rates)), rates.index)
    axes.set(ylabel="multiplies and adds (10⁹/s)", xlim=(-0.6, len(rates) - 0.4))
    axes.grid(axis="x", visible=False)
    style.set_key(axes)
    slowest, fastest = rates.columns[[0, -1]]
    gains = rates[fastest] / rates[slowest]
    span = " to ".join(dict.fromkeys(style.ratio(gain) for gain in (gains.min(), gains.max())))
    return f"{fastest} runs at {span} the rate of {slowest}, unpaired"


def tile_conclusions(frame: pd.DataFrame) -> Findings:
    """Names the fastest tile on each device, from the study's `tiles`. The table has every shape."""
    sentences, cells, advice = [], [], {}
    for origin, on_device in style.panels_of(frame):
        timed, across, up = _with_tiles(on_device.dropna(subset="time_ms"))
        found = []
        for _, rows in timed.groupby(["batch", "m", "k", "n"], sort=False):
            for _, best in rows[rows["best"]].iterrows():
                tile = f"{best[across]} per work-group and {best[up]} per work-item"
                tile = f"{best['MR']:g} rows by {best['NV']:g} vectors" if "NV" in across else tile
                noisy = flag(rows, "unresolved").sum()
                rate = f"{style.number(best['gflop_per_s'])} GFLOP/s"
                slowest = style.ratio(rows["time_ms"].max() / best["time_ms"])
                found.append((_problem(rows), tile, rate, slowest, noisy, len(rows)))
                others = {
                    "Tiles tried": len(rows),
                    "Ties": rows["tie"].sum() - 1 - noisy,
                    "Too noisy to call": noisy,
                    "Slowest tile's time": slowest,
                }
                cells.append({"Device": origin, "Product": _problem(rows), "Fastest tile": tile, "Rate": rate} | others)
        if not found:
            sentences.append(f"On {place(origin)}, no tile passed its check and was confirmed.")
            continue
        problem, tile, rate, slowest, noisy, count = found[0]
        said = f"the fastest of {count} tiles for {problem} is {tile}, at {rate}; the slowest takes {slowest} as long"
        if noisy:
            said = f"the tile of {tile} leads for {problem}, at {rate}, but it was too noisy to rule out {noisy} more"
        sentences.append(f"On {place(origin)}, {said}.")
        advice[origin] = "Tune the tile for each shape." if len({each[1] for each in found}) > 1 else "Use that tile."
        advice[origin] = "Measure again on a quiet machine." if noisy else advice[origin]
    return Findings(tuple(sentences), advice_for(advice), table_of(cells))


def arm_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Lists each operator's status on each emulated Arm CPU, from the study's `arm`."""
    table = frame.assign(run=_live_or_recorded(frame)).pivot_table(
        "status", ["operator", "path"], ["run", "device"], aggfunc=_statuses, fill_value="not run", observed=True
    )
    return table.rename_axis(index=["Operator", "Code path"], columns=[None, None])


def arm_conclusions(frame: pd.DataFrame) -> list[str]:
    """Counts the checks that pass under emulation."""
    runs = _live_or_recorded(frame)
    missing = ["This machine has no Arm emulator (qemu-user), so only the recorded check is shown."]
    return missing * ("live" not in set(runs)) + [
        f"In the {run} run, {(rows['status'].eq('ok') & rows['checked']).sum()} of {len(rows)} checks pass, on "
        f"{', '.join(rows['device'].unique())}. They are emulated, so none is timed."
        for run, rows in frame.groupby(runs)
    ]


def _live_or_recorded(frame: pd.DataFrame) -> pd.Series:
    return frame["origin"].str.partition(":")[0]


def _statuses(statuses: pd.Series) -> str:
    return ", ".join(statuses.unique())
