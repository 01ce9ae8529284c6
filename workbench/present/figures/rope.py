"""The figures and conclusions of the study of periodic functions in f16."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from workbench.present.figures import style
from workbench.present.figures.speedups import speedups

_FILLS = {"f32": "#BFDDF0", "f16": "#FBDDA6"}
_POLICY_TITLES = {"all": "everything to f16", "upstream": "upstream's rule", "safe": "the default"}
# Where a result that isn't finite is drawn: above any error that data within [-1, 1] can have.
_NOT_FINITE = 20


def errors(frame: pd.DataFrame) -> style.Plot:
    panels = list(style.panels_of(frame))
    figure, axes = style.new_plot(len(panels), height_inches=4.6, sharey=True)
    looks = dict(zip(sorted(set(frame["method"])), zip(style.COLOURS, style.MARKERS, strict=False), strict=False))
    lines = {}
    for each, (name, rows) in zip(axes, panels, strict=True):
        for method, (colour, marker) in looks.items():
            points = rows[rows["method"] == method].sort_values("last_position")
            error = points["max_error"].astype(float).replace(np.inf, np.nan)
            # Methods often coincide, so their markers are hollow.
            (lines[method],) = each.loglog(points["last_position"], error, color=colour, marker=marker, mfc="none")
            lost = points["last_position"][error.isna() & (points["status"] == "wrong")]
            each.plot(lost, [_NOT_FINITE] * len(lost), marker, color=colour, mfc="none")
        lines["tolerance"] = each.axhline(rows["tolerance"].iloc[0], color=style.GREY, linestyle=":")
        each.minorticks_off()
        each.set_xlabel("largest angle, radians")
        style.set_panel_title(each, name)
    axes[0].set_yticks([1e-3, 1e-2, 0.1, 1, _NOT_FINITE], ["0.001", "0.01", "0.1", "1", "NaN"])
    axes[0].set_ylim(3e-4, 2 * _NOT_FINITE)
    axes[0].set_ylabel("largest error, for data within ±1")
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    style.set_finding(
        figure,
        f"An f16 angle is {_reach(frame[frame['method'].str.startswith('f16')])}; "
        f"an f32 angle with sin is {_reach(frame[frame['method'] == 'f32 angle, sin'])}",
    )
    return figure


def _reach(rows: pd.DataFrame) -> str:
    failed = rows["last_position"][rows["status"] != "ok"]
    if failed.empty:
        return f"right at every size tried, up to {rows['last_position'].max():,}"
    return f"wrong once angles reach {failed.min():,}"


def error_conclusions(frame: pd.DataFrame) -> list[str]:
    return [
        f"{origin}: " + "; ".join(f"{method} is {_reach(each)}" for method, each in rows.groupby("method")) + "."
        for origin, rows in style.panels_of(frame)
    ]


def costs(frame: pd.DataFrame) -> style.Plot:
    labelled = frame.assign(label=frame["case"] + "\n" + frame["method"])
    figure = speedups(labelled, "label", subject="The safe kernel beside an f16 angle")
    figure.set_figheight(figure.get_figheight() * 1.25)  # each label has two lines
    return figure


def cost_conclusions(frame: pd.DataFrame) -> list[str]:
    """For each device and safe method, the shape where it costs most."""
    sentences = []
    for origin, rows in style.panels_of(frame):
        for method, each in rows.groupby("method", sort=False):
            worst = each.sort_values("speedup").iloc[0]
            cost, low, high = (1 / worst[column] - 1 for column in ("speedup", "speedup_high", "speedup_low"))
            sentences.append(
                f"{origin}: {method} changes the time by {cost:+.1%} at worst (95 % interval {low:+.1%} to "
                f"{high:+.1%}; {worst['verdict']}), on {worst['case']}."
            )
    return sentences


def policies(frame: pd.DataFrame) -> style.Plot:
    """A small graph under each policy, from reports with the column `policy`."""
    _, rows = next(style.panels_of(frame))  # the errors depend on no device
    reports = list(rows.groupby("policy", sort=False))
    figure, axes = style.new_plot(len(reports), height_inches=6.2)
    figure.set_figwidth(3.6 * len(reports))
    for each, (policy, report) in zip(axes, reports, strict=True):
        _draw_graph(each, report.to_dict("records"))
        style.set_panel_title(each, f'policy="{policy}": {_POLICY_TITLES[str(policy)]}')
    patches = [Patch(facecolor=fill, label=precision) for precision, fill in _FILLS.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=2, frameon=False)
    style.set_finding(figure, policy_conclusion(frame))
    return figure


def policy_conclusion(frame: pd.DataFrame) -> str:
    _, rows = next(style.panels_of(frame))
    outputs = rows[rows["op"] == "Output"]
    parts = (f"{row.max_error:.2g} with {_POLICY_TITLES[str(row.policy)]}" for row in outputs.itertuples())
    return f"The largest error of LTX-Video's rotary embedding is {', '.join(parts)}."


def _draw_graph(axes: Axes, nodes: list[dict[Hashable, Any]]) -> None:
    producers = {name: at for at, node in enumerate(nodes) for name in str(node["outputs"]).split()}
    feeds = [[producers[name] for name in str(node["inputs"]).split() if name in producers] for node in nodes]
    depths: list[int] = []
    for sources in feeds:
        depths.append(1 + max((depths[source] for source in sources), default=-1))
    # A constant stands to the right of its reader; nodes of one depth share a line.
    reader_of = {source: at for at, sources in enumerate(feeds) for source in sources}
    constants = {at for at, node in enumerate(nodes) if node["op"] == "Initializer"}
    places = {at: (1.15, depths[reader_of[at]]) for at in constants}
    for at in set(range(len(nodes))) - constants:
        line = [other for other, depth in enumerate(depths) if depth == depths[at] and other not in constants]
        places[at] = (1.1 * (line.index(at) - (len(line) - 1) / 2), depths[at])

    boxes = [
        axes.text(
            *places[at],
            style.literal(f"{node['node' if at in constants else 'op']}\nerror {node['max_error']:.2g}"),
            ha="center",
            va="center",
            size=8,
            bbox={"boxstyle": "round", "facecolor": _FILLS[node["precision"]], "linewidth": 0},
        ).get_bbox_patch()
        for at, node in enumerate(nodes)
    ]
    for at, sources in enumerate(feeds):
        for source in sources:
            arrow = {"arrowstyle": "->", "color": style.GREY, "patchA": boxes[source], "patchB": boxes[at]}
            axes.annotate("", places[at], places[source], arrowprops=arrow | {"shrinkA": 0, "shrinkB": 0})
    axes.set(xlim=(-1.1, 1.7), ylim=(max(depths) + 0.5, -0.5))
    axes.set_axis_off()
