"""The fully-connected study's figures and conclusions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from workbench.operators.fully_connected.layouts import OSV16, OSV32, OSV64, WORDS
from workbench.operators.fully_connected.upstream import FEWEST_QUANTIZED_ROWS
from workbench.present.figures import answers, style
from workbench.present.figures.answers import capital, place, table_of
from workbench.present.figures.speedups import speedups_plot, tallies
from workbench.present.findings import Findings

LAYOUTS = {"16-wide": OSV16, "32-wide": OSV32, "64-wide": OSV64, "32-bit words": WORDS}
"""The weight layouts, by the names that the figures give them."""
_NAMES = {layout: name for name, layout in LAYOUTS.items()}
_LARGE_N_RATIO = 2
_ADVICE = {
    "faster": "Pack such layers 64 wide.",
    "slower": "Keep a narrower layout.",
    "same": "Keep whichever layout you have.",
    "mixed": "Choose the layout for each layer by measuring it.",
}


def answer(frame: pd.DataFrame) -> Findings:
    """Says whether the 64-wide layout beats OpenVINO's narrower ones where N is large, from the study's `layouts`."""
    rows = frame[(frame["over"] != WORDS) & (frame["n"] > _LARGE_N_RATIO * frame["k"])]
    return answers.answer(
        rows, "for layers with N over twice K, the 64-wide layout", "the narrower ones", advice=_ADVICE
    )


def layout_conclusions(frame: pd.DataFrame) -> Findings:
    """Says how the 64-wide layout fares against each other one, from the study's `layouts`."""
    named = frame.assign(over=frame["over"].map(_NAMES))
    return answers.grouped_answer(named, "over", "Against", "the wide layout's speed-up", "over {}")


def layout_gains(frame: pd.DataFrame) -> style.Plot:
    """Draws the 64-wide layout's speed-up over each other one as N / K grows, for one M."""
    finding = f"The 64-wide layout against the 16- and 32-wide ones, at M = {frame['m'].iloc[0]}"
    finding += f"\n{tallies(narrower)}" if len(narrower := frame[frame["over"] != WORDS]) else ""
    return style.panel_plot(list(style.panels_of(frame)), _draw_layout_gains, height_inches=4.9, finding=finding)


def _draw_layout_gains(axes: Axes, rows: pd.DataFrame) -> str:
    rows = rows.assign(ratio=rows["n"] / rows["k"], line="over " + rows["over"].map(_NAMES))
    rows = rows.assign(look=rows["over"].map(list(_NAMES).index))
    rows = rows.assign(label=[f"{row.ratio:.2g}\n{row.k}\n{row.n}" for row in rows.itertuples()])
    _draw_speedups_along(axes, rows.sort_values(["ratio", "k"], kind="stable"), "speed-up of the 64-wide layout")
    axes.set_xlabel("N / K, then K, then N")
    return ""


def dispatch_losses(frame: pd.DataFrame) -> style.Plot:
    """Draws the tuned layout's speed-up over the one that OpenVINO's rule chooses, for one M."""
    choices = frame["rule_layout"].map(_NAMES) + " → " + frame["tuned_layout"].map(_NAMES)
    finding = f"The tuned choice against OpenVINO's rule, at M = {frame['m'].iloc[0]}\n{tallies(frame)}"
    return speedups_plot(frame.assign(label=frame["case"] + ": " + choices), "label", finding)


def dispatch_conclusions(frame: pd.DataFrame) -> Findings:
    """Says what tuning gains over OpenVINO's rule, from the study's `dispatch`."""
    return answers.answer(frame, "the tuned choice", "OpenVINO's rule", asked=False)


def quantization_gains(frame: pd.DataFrame) -> style.Plot:
    """Draws the speed-up of int8 over float activations as M grows, from the study's `quantization`."""
    panels = [
        (f"{name}\nK = {rows['k'].iloc[0]}, N = {rows['n'].iloc[0]}, {rows['dtype'].iloc[0]}", rows)
        for name, rows in style.panels_of(frame)
    ]
    finding = f"int8 activations against float ones\n{tallies(frame)}"
    return style.panel_plot(panels, _draw_quantization, height_inches=4.4, finding=finding)


def _draw_quantization(axes: Axes, rows: pd.DataFrame) -> str:
    rows = rows.assign(line="groups of " + rows["dynamic_group"].astype(str), label=rows["m"].astype(str))
    rows = rows.assign(look=rows["dynamic_group"] // 64)
    _draw_speedups_along(axes, rows.sort_values("m", kind="stable"), "speed-up of int8 activations")
    axes.set_xlabel(f"M (OpenVINO quantizes from {FEWEST_QUANTIZED_ROWS})")
    return ""


def quantization_conclusions(frame: pd.DataFrame) -> Findings:
    """Says from which M quantizing the activations pays, and what error it brings."""
    sentences, cells = [], []
    for origin, rows in style.panels_of(frame):
        said = []
        for size, part in rows.sort_values("m").groupby("dynamic_group"):
            last, error = part.iloc[-1], f"{part['rms_error'].median():.2%}"
            pays = part[part["m"] > part.loc[part["verdict"] != "faster", "m"].to_numpy().max(initial=0)]
            verdict = style.VERDICT_WORDS.get(last["verdict"], last["verdict"])
            outcome = f"faster from M = {pays['m'].min()}" if len(pays) else f"{verdict} at M = {last['m']}"
            said.append(f"{outcome} in groups of {size}")
            at_largest = f"{style.ratio(last['speedup'])} at M = {last['m']}"
            cells.append({"Device": origin, "Group": size, "Result": outcome, "Speed-up": at_largest, "Error": error})
        sentences.append(f"On {place(origin)}, int8 activations are {'; '.join(said)}.")
    return Findings(tuple(sentences), table=table_of(cells))


def _draw_speedups_along(axes: Axes, rows: pd.DataFrame, axis_name: str) -> None:
    """Draws a line for each value of `line`, over the values of `label`, which are evenly spaced in their order.

    `look` numbers a line's colour, so that it is the same in every panel.
    """
    positions, labels = pd.factorize(rows["label"])
    margin, lines = rows["margin"].max(), rows.assign(position=positions).groupby("line")
    axes.axhspan(1 / (1 + margin), 1 + margin, color="#EEEEEE", linewidth=0)
    axes.axhline(1, color=style.GREY, linewidth=0.8)
    for number, (line, group) in enumerate(lines):
        places = group["position"] + 0.06 * (number - (len(lines) - 1) / 2)
        look = int(group["look"].iloc[0]) % len(style.COLOURS)
        colour = style.COLOURS[look]
        axes.plot(places, group["speedup"], marker=style.MARKERS[look], markersize=5, color=colour, label=line)
        axes.vlines(places, group["speedup_low"], group["speedup_high"], color=colour)
        style.mark(axes, places, group["speedup"], group)
    axes.set_xticks(range(len(labels)), labels)
    if style.JUST_MEASURED in rows:
        for position in positions[rows[style.JUST_MEASURED] == 1]:
            axes.get_xticklabels()[position].set_fontweight("bold")
    # On a busy machine, one wide interval would flatten all the points. It runs off the edge instead.
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, min(1, rows["speedup"].min()) / 2), min(high, max(1, rows["speedup"].max()) * 2))
    axes.set(xlim=(-0.4, len(labels) - 0.6), ylabel=axis_name)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    style.set_key(axes)


def accuracy(frame: pd.DataFrame) -> style.Plot:
    """Draws the output's error against the weights' group size, for one layer and kind of activations."""
    panels = [(f"{name}\n{rows['layer'].iloc[0]}", rows) for name, rows in style.panels_of(frame)]
    return style.panel_plot(panels, _draw_accuracy, height_inches=4.4)


def _draw_accuracy(axes: Axes, rows: pd.DataFrame) -> str:
    sizes = sorted(set(rows["group_size"]))
    for number, (group, part) in enumerate(rows.groupby("dynamic_group")):
        errors = part["activation_error" if group else "error"]
        label = f"int8 activations alone, groups of {group}" if group else "4-bit weights alone"
        axes.plot(np.searchsorted(sizes, part["group_size"]), errors, marker=style.MARKERS[number], label=label)
    axes.set_xticks(range(len(sizes)), [f"{size} (K)" if size == rows["k"].iloc[0] else size for size in sizes])
    axes.set(xlabel="the weights' group size", ylabel="relative error of the output", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.set_key(axes)
    return capital(_errors_clause(rows))


def accuracy_conclusions(frame: pd.DataFrame) -> Findings:
    """Says what error each kind of rounding brings, over all layers, with a row of the table for each."""
    groups = [*frame.groupby(["layer", "activations"], sort=False), (("all", "all"), frame)]
    cells = ({"Layer": layer, "Activations": kind} | _errors(rows) for (layer, kind), rows in groups)
    return Findings((f"Over all these layers, {_errors_clause(frame)}.",), table=table_of(cells))


def _errors(rows: pd.DataFrame) -> dict[str, str]:
    floats, int8 = rows.query("dynamic_group == 0")["error"], rows.query("dynamic_group > 0")["activation_error"]
    kinds = {"4-bit weights": floats, "int8 activations": int8}
    return {kind: f"{errors.min():.1%} to {errors.max():.1%}" for kind, errors in kinds.items() if len(errors)}


def _errors_clause(rows: pd.DataFrame) -> str:
    return "the output's error is " + " and ".join(f"{span} from {kind}" for kind, span in _errors(rows).items())
