"""The figures and conclusions of the study of periodic functions in f16."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.answers import grouped_answer, place, table_of
from workbench.present.figures.speedups import speedups_plot, tallies
from workbench.present.findings import Findings

_FILLS = {"f32": "#BFDDF0", "f16": "#FBDDA6"}
_POLICY_TITLES = {"all": "everything to f16", "upstream": "OpenVINO's rule", "safe": "the default"}
# Where a result that isn't finite is drawn: above any error that data within [-1, 1] can have.
_NOT_FINITE = 20


def errors(frame: pd.DataFrame) -> style.Plot:
    """Draws each method's largest error against the largest angle."""
    methods = sorted(set(frame["method"]))
    return style.panel_plot(
        list(style.panels_of(frame)), lambda axes, rows: _draw_errors(axes, rows, methods), height_inches=5.0
    )


def _draw_errors(axes: Axes, rows: pd.DataFrame, methods: list[str]) -> str:
    for method, colour, marker in zip(methods, style.COLOURS, style.MARKERS, strict=False):
        if (points := rows[rows["method"] == method].sort_values("last_position")).empty:
            continue
        error = points["max_error"].astype(float).replace(np.inf, np.nan)
        # Methods often coincide, so their markers are hollow.
        axes.loglog(points["last_position"], error, color=colour, marker=marker, mfc="none", label=method)
        lost = points["last_position"][error.isna() & (points["status"] == "wrong")]
        axes.plot(lost, [_NOT_FINITE] * len(lost), marker, color=colour, mfc="none")
        style.mark(axes, points["last_position"], error.fillna(_NOT_FINITE), points)
    axes.axhline(rows["tolerance"].iloc[0], color=style.GREY, linestyle=":", label="tolerance")
    axes.minorticks_off()
    axes.set_yticks([1e-3, 1e-2, 0.1, 1, _NOT_FINITE], ["0.001", "0.01", "0.1", "1", "NaN"])
    axes.set(ylim=(2e-4, 2 * _NOT_FINITE), xlabel="largest angle (radians)", ylabel="largest error, for data within ±1")
    style.set_key(axes)
    return _both_reaches(rows)


def _both_reaches(rows: pd.DataFrame) -> str:
    kinds = {"an f16 angle": "f16 angle, sin", "an f32 angle": "f32 angle, sin"}
    return ", and ".join(
        f"{name} is {_reach(own)}" for name, method in kinds.items() if len(own := rows[rows["method"] == method])
    )


def _fails_in_f16(rows: pd.DataFrame) -> bool:
    return bool((rows["method"].str.startswith("f16") & (rows["status"] == "wrong")).any())


def _reach(rows: pd.DataFrame) -> str:
    """Says between which two of the angles tried a method goes wrong. Nothing is known of the angles between."""
    angles = rows["last_position"]
    first_wrong = angles[rows["status"] == "wrong"].min()
    right = angles[(rows["status"] == "ok") & ~(angles >= first_wrong)]
    if pd.isna(first_wrong):
        return (
            f"right at every angle tried, up to {right.max():,}" if len(right) else "not checked, as it failed to run"
        )
    return f"right at {right.max():,} but " * bool(len(right)) + f"wrong at {first_wrong:,.0f}"


def error_conclusions(frame: pd.DataFrame) -> Findings:
    """Says up to which angle, in radians, each method is right."""
    panels = list(style.panels_of(frame))
    sentences = tuple(
        f"{'No: on' if _fails_in_f16(rows) else 'On'} {place(origin)}, with angles in radians, {_both_reaches(rows)}."
        for origin, rows in panels
    )
    cells = (
        {"Method": method} | {origin: _reach(own) for origin, own in style.panels_of(rows)}
        for method, rows in frame.groupby("method")
    )
    safe = [str(method) for method, rows in frame.groupby("method") if (rows["status"] == "ok").all()]
    advice = (
        f"Use a method that was right at every angle: {' or '.join(map(repr, safe))}."
        if safe
        else "Use none of these methods."
    )
    return Findings(sentences, advice, table_of(cells))


def costs(frame: pd.DataFrame) -> style.Plot:
    """Draws each safe method's speed against the kernel with an f16 angle."""
    labelled = frame.assign(label=frame["case"] + ": " + frame["method"])
    return speedups_plot(labelled, "label", f"The safe kernels against one with an f16 angle\n{tallies(frame)}")


def cost_conclusions(frame: pd.DataFrame) -> Findings:
    """Says what each safe method costs."""
    return grouped_answer(frame, "method", "Method", "the speed relative to an f16 angle", "with '{}'")


def policies(frame: pd.DataFrame) -> style.Plot:
    """Draws a small graph under each policy, from precision reports with the column `policy`."""
    _, rows = next(style.panels_of(frame))  # the errors depend on no device
    panels = [
        (f'policy="{policy}": {_POLICY_TITLES[str(policy)]}\nblue nodes are f32, and orange ones f16', report)
        for policy, report in rows.groupby("policy", sort=False)
    ]
    return style.panel_plot(panels, _draw_graph, height_inches=5.8, finding=policy_conclusion(frame))


def policy_conclusion(frame: pd.DataFrame) -> str:
    """States the output's error under each policy."""
    _, rows = next(style.panels_of(frame))
    outputs = rows[rows["op"] == "Output"]
    parts = (f"{row.max_error:.2g} with {_POLICY_TITLES[str(row.policy)]}" for row in outputs.itertuples())
    return f"The largest error of LTX-Video's rotary embedding is {', '.join(parts)}."


def _draw_graph(axes: Axes, report: pd.DataFrame) -> str:
    nodes = report.to_dict("records")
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
            size=9,
            bbox={"boxstyle": "round", "facecolor": _FILLS[node["precision"]], "linewidth": 0},
        ).get_bbox_patch()
        for at, node in enumerate(nodes)
    ]
    for at, sources in enumerate(feeds):
        for source in sources:
            arrow = {"arrowstyle": "->", "color": style.GREY, "patchA": boxes[source], "patchB": boxes[at]}
            axes.annotate("", places[at], places[source], arrowprops=arrow | {"shrinkA": 0, "shrinkB": 0})
    axes.set(xlim=(-1.1, 1.7), ylim=(max(depths) + 0.5, -0.5))
    axes.set(xticks=[], yticks=[], frame_on=False)
    return ""
