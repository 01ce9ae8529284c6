"""A capture's figures and conclusions."""

import pandas as pd
from matplotlib.axes import Axes

from workbench.capture.applying import Applied
from workbench.capture.group_sizes import PARAMETERS
from workbench.present.figures import style
from workbench.present.figures.heat_maps import heat_map
from workbench.present.figures.lettering import shortened
from workbench.present.figures.levels import require_columns
from workbench.present.figures.parameters import time_against
from workbench.present.findings import Findings

_MOST_KERNELS = 12
_MOST_NAME_CHARACTERS = 36


def kernel_times(frame: pd.DataFrame) -> style.Plot:
    """Draws each kernel's share of an application's kernel time.

    Args:
        frame: A capture's `frame`.
    """
    require_columns(frame, "kernel", "share", "total_ms", "replayable")
    if frame.empty:
        return style.message_plot("No kernel was launched")
    height = 1.6 + 0.3 * min(frame["kernel"].nunique(), _MOST_KERNELS + 1)
    return style.panel_plot([(" and ".join(frame["device"].unique()), frame)], _draw_times, height_inches=height)


def _draw_times(axes: Axes, rows: pd.DataFrame) -> str:
    totals = rows.groupby("kernel")["share"].sum().sort_values(ascending=False)
    names = list(totals.index[:_MOST_KERNELS])
    place = rows["kernel"].map({name: number for number, name in enumerate(names)}).fillna(len(names))
    names += [f"{len(totals) - len(names):,} others"] * (len(totals) > len(names))
    whole, replayable = (
        100 * each.groupby(place).sum() for each in (rows["share"], rows["share"] * rows["replayable"])
    )
    bars = axes.barh(whole.index, whole, color=style.GREY, label="can't be replayed")
    axes.barh(whole.index, replayable, color=style.COLOURS[0], label="can be replayed")
    axes.bar_label(bars, [style.duration(each) for each in rows["total_ms"].groupby(place).sum()], padding=3)
    axes.set_yticks(whole.index, [style.literal(shortened(name, _MOST_NAME_CHARACTERS)) for name in names])
    axes.set(xlabel="share of the kernel time (%)", xlim=(0, 1.2 * whole.max() or 1), ylim=(len(names) - 0.5, -0.5))
    axes.grid(False, axis="y")
    if not rows["replayable"].all():
        style.set_key(axes)
    return f"{totals.index[0]} takes {100 * totals.iloc[0]:.0f} % of {style.duration(rows['total_ms'].sum())}"


def group_sizes(frame: pd.DataFrame) -> style.Plot:
    """Draws a captured kernel's trials over the one or two dimensions in which its work-group size varies most."""
    counts = frame.reindex(columns=list(PARAMETERS)).nunique().sort_values(ascending=False, kind="stable")
    across, down = sorted(counts.index[:2])
    return heat_map(frame, across, down) if counts.iloc[1] > 1 else time_against(frame, counts.index[0])


def answer(frame: pd.DataFrame, tuned: pd.DataFrame, applied: Applied) -> Findings:
    """Says where the time goes and what was gained, from a capture's `frame` and what `tune` and `apply` returned."""
    shares = frame.groupby("kernel")["share"].sum().sort_values(ascending=False)
    tried, faster = tuned[tuned["tried"] > 0], tuned[tuned["verdict"] == "faster"]
    sentences = (
        f"On {' and '.join(frame['device'].unique())}, {shares.index[0]} takes {100 * shares.iloc[0]:.0f} % of the "
        f"kernel time. Another work-group size was shown to be faster in {len(faster)} of {len(tried)} searches.",
        *applied.sentences,
    )
    if not applied.frame["launches"].any():
        advice = "Leave the work-group sizes as they are. Try editing the costliest kernel, or tuning its macros."
    elif applied.kernel_time and applied.kernel_time.verdict == "faster":
        advice = "Put these changes into the application, or run it through workbench apply."
    else:
        advice = "Before you adopt these changes, get a verdict in the application: workbench apply --pairs 20."
    table = applied.frame[["kernel", "change"]].assign(
        before=applied.frame["before_ms"].map(style.duration), after=applied.frame["after_ms"].map(style.duration)
    )
    return Findings(sentences, advice, table[applied.frame["launches"] > 0].rename(columns=str.capitalize))
