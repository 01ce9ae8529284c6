"""Draws what each change round a winner costs."""

import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.levels import require_columns, text_of
from workbench.present.figures.speedups import speedups_plot


def slowdowns(frame: pd.DataFrame) -> style.Plot:
    """Draws each change's time over the winner's with its 95 % interval, the parameter that matters most first.

    Args:
        frame: An explanation's frame.
    """
    require_columns(frame, "parameter", "value", "slowdown", "slowdown_low", "slowdown_high", "verdict")
    if frame.empty:
        return style.message_plot("No parameter has another legal value")
    tied = frame.get("also_changed", pd.Series("", frame.index)).map(lambda text: text and f" (with {text})")
    rows = frame.assign(change=frame["parameter"] + "=" + frame["value"].map(text_of) + tied)
    worst = rows.groupby("parameter")["slowdown"].transform("max").fillna(0)
    rows = rows.iloc[(-worst).argsort(kind="stable")]
    drawn = rows.rename(columns=lambda name: name.replace("slowdown", "speedup"))
    return speedups_plot(drawn, "change", _finding(rows), "time over the winner's")


def _finding(rows: pd.DataFrame) -> str:
    faster, slower = (rows[rows["verdict"] == verdict].sort_values("slowdown") for verdict in ("faster", "slower"))
    if len(faster):
        best = faster.iloc[0]
        return f"A neighbour is faster: {best['change']} takes {style.ratio(best['slowdown'])} the time"
    if slower.empty:
        return "No change was shown to cost anything"
    worst = slower.iloc[-1]
    return f"{worst['parameter']} matters most: {worst['change']} takes {style.ratio(worst['slowdown'])} the time"
