"""The fully-connected study's figures and conclusions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from workbench.operators.fully_connected.layouts import OSV16, OSV32, OSV64, WORDS
from workbench.operators.fully_connected.upstream import FEWEST_QUANTIZED_ROWS
from workbench.present.figures import style
from workbench.present.figures.speedups import geometric_mean, speedups, tallies, tally

_NAMES = {OSV16: "16-wide", OSV32: "32-wide", OSV64: "64-wide", WORDS: "our words"}


def layout_gains(frame: pd.DataFrame) -> style.Plot:
    """For one M and group size, from the study's `layouts`."""
    panels = list(style.panels_of(frame))
    figure, axes = style.new_plot(len(panels), height_inches=4.9)
    for each, (name, rows) in zip(axes, panels, strict=True):
        rows = rows.assign(ratio=rows["n"] / rows["k"], line="over " + rows["over"].map(_NAMES))
        rows = rows.assign(label=[f"{row.ratio:.2g}\n{row.k}\n→{row.n}" for row in rows.itertuples()])
        _draw_speedups_along(each, rows, "ratio")
        each.set(xlabel="N / K, and K → N", ylabel="speed-up of the 64-wide layout")
        style.set_panel_title(each, name)
    upstream = frame[frame["over"] != WORDS]
    style.set_finding(
        figure, f"The 64-wide layout beside 16- and 32-wide, at M = {frame['m'].iloc[0]}\n{tallies(upstream)}"
    )
    return figure


def dispatch_losses(frame: pd.DataFrame) -> style.Plot:
    """For one M, from the study's `dispatch`."""
    choices = frame["rule_layout"].map(_NAMES) + " → " + frame["tuned_layout"].map(_NAMES)
    labelled = frame.assign(label=frame["case"] + "\n" + choices)
    figure = speedups(labelled, "label", subject=f"Tuned beside the rule, at M = {frame['m'].iloc[0]}")
    figure.set_figheight(1.35 * figure.get_figheight())
    return figure


def quantization_gains(frame: pd.DataFrame) -> style.Plot:
    """For one activation group size or several, from the study's `quantization`."""
    panels = list(style.panels_of(frame))
    figure, axes = style.new_plot(len(panels), height_inches=4.4)
    for each, (name, rows) in zip(axes, panels, strict=True):
        errors = rows.groupby("dynamic_group")["rms_error"].transform("median")
        lines = [
            f"groups of {size}: error {error:.2%}" for size, error in zip(rows["dynamic_group"], errors, strict=True)
        ]
        _draw_speedups_along(each, rows.assign(line=lines, label=rows["m"].astype(str)), "m")
        each.set(xlabel="M", ylabel="speed-up of int8 over float activations")
        style.set_panel_title(each, f"{name}\n{rows['k'].iloc[0]} → {rows['n'].iloc[0]}, {rows['dtype'].iloc[0]}")
    style.set_finding(figure, f"Dynamic quantization beside floats\n{tallies(frame)}")
    return figure


def _draw_speedups_along(axes: Axes, rows: pd.DataFrame, column: str) -> None:
    """A line for each value of `line`. The values of `column` are evenly spaced, and named by `label`."""
    ticks = rows.drop_duplicates(column).sort_values(column)
    margin, lines = rows["margin"].max(), rows.sort_values(column, kind="stable").groupby("line", sort=False)
    axes.axhspan(1 / (1 + margin), 1 + margin, color="#EEEEEE", linewidth=0)
    axes.axhline(1, color=style.GREY, linewidth=0.8)
    for number, (line, group) in enumerate(lines):
        places = np.searchsorted(ticks[column], group[column]) + 0.06 * (number - (len(lines) - 1) / 2)
        colour = style.COLOURS[number]
        axes.plot(places, group["speedup"], marker=style.MARKERS[number], markersize=5, color=colour, label=line)
        axes.vlines(places, group["speedup_low"], group["speedup_high"], color=colour)
    axes.set_xticks(range(len(ticks)), ticks["label"])
    axes.set_xlim(-0.4, len(ticks) - 0.6)
    # On a busy machine, one wide interval would flatten all the points. It runs off the edge instead.
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, min(1, rows["speedup"].min()) / 2), min(high, max(1, rows["speedup"].max()) * 2))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    _add_legend(axes)


def _add_legend(axes: Axes) -> None:
    """In room of its own, above the data."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.1 * (high - low) * len(axes.get_legend_handles_labels()[1]))
    axes.legend(frameon=False, fontsize=9, loc="upper left")


def accuracy(frame: pd.DataFrame) -> style.Plot:
    """For one layer and kind of activations."""
    panels = list(style.panels_of(frame))
    figure, axes = style.new_plot(len(panels))
    for each, (name, rows) in zip(axes, panels, strict=True):
        sizes = sorted(set(rows["group_size"]))
        for number, (group, part) in enumerate(rows.groupby("dynamic_group")):
            places = np.searchsorted(sizes, part["group_size"])
            errors = part["activation_error" if group else "error"]
            label = f"int8 activations alone, groups of {group}" if group else "4-bit weights alone"
            each.plot(places, errors, marker=style.MARKERS[number], label=label)
        each.set_xticks(range(len(sizes)), [f"{size} (K)" if size == rows["k"].iloc[0] else size for size in sizes])
        each.set(xlabel="the weights' group size", ylabel="relative error of the output", ylim=(0, None))
        each.yaxis.set_major_formatter(PercentFormatter(1))
        _add_legend(each)
        style.set_panel_title(each, f"{name}\n{rows['layer'].iloc[0]}")
    style.set_finding(figure, _errors(frame).capitalize())
    return figure


def layout_conclusions(frame: pd.DataFrame) -> list[str]:
    sentences = []
    for origin, rows in style.panels_of(frame):
        narrower, words = rows[rows["over"] != WORDS], rows[rows["over"] == WORDS]
        means = " and ".join(f"{_mean(part):.2f}x at M = {m}" for m, part in narrower.groupby("m"))
        best = narrower.sort_values("speedup").iloc[-1]
        sentences.append(
            f"{origin}: on average, the 64-wide layout's speed-up over the 16- and 32-wide ones is {means}. "
            f"It does best on {best['case']}: {best['speedup']:.2f}x at M = {best['m']} ({best['verdict']}). "
            f"Over our words, its average is {_mean(words):.2f}x."
        )
    return sentences


def dispatch_conclusions(frame: pd.DataFrame) -> list[str]:
    sentences = []
    for origin, rows in style.panels_of(frame):
        worst = rows.sort_values("speedup").iloc[-1]
        sentences.append(
            f"{origin}: upstream's rule takes {_mean(rows):.2f}x the tuned time in the geometric mean, and at most "
            f"{worst['speedup']:.2f}x ({worst['case']}, M = {worst['m']}). The tuned choice is {tally(rows)}."
        )
    return sentences


def quantization_conclusions(frame: pd.DataFrame) -> list[str]:
    sentences = []
    for origin, rows in style.panels_of(frame):
        for size, part in rows.sort_values("m").groupby("dynamic_group"):
            pays = part[part["m"] > part.loc[part["verdict"] != "faster", "m"].to_numpy().max(initial=0)]
            if pays.empty:
                verdict = (
                    f"isn't shown to pay at the largest M tried, {part['m'].max()} ({part['speedup'].iloc[-1]:.2f}x)"
                )
            else:
                verdict = f"pays from M = {pays['m'].min()}, by up to {pays['speedup'].max():.2f}x"
                if pays["m"].min() < FEWEST_QUANTIZED_ROWS:
                    verdict += f" (upstream waits for M = {FEWEST_QUANTIZED_ROWS})"
            sentences.append(
                f"{origin}: quantizing in groups of {size} {verdict}. The error is {part['rms_error'].median():.2%} "
                f"of the output, against {part['float_rms_error'].median():.1e} with floats."
            )
    return sentences


def accuracy_conclusions(frame: pd.DataFrame) -> list[str]:
    return [
        f"{layer}, activations {kind}: {_errors(rows)}."
        for (layer, kind), rows in frame.groupby(["layer", "activations"], sort=False)
    ]


def _errors(rows: pd.DataFrame) -> str:
    floats, int8 = rows.query("dynamic_group == 0")["error"], rows.query("dynamic_group > 0")["activation_error"]
    added = f", and int8 activations {int8.min():.1%} to {int8.max():.1%}" if len(int8) else ""
    return f"the weights' 4 bits cost {floats.min():.1%} to {floats.max():.1%}{added}"


def _mean(rows: pd.DataFrame) -> float:
    return geometric_mean(rows["speedup"])
