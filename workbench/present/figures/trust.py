"""Figures and conclusions on whether the workbench's own verdicts and winners are right."""

import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.answers import table_of
from workbench.present.figures.speedups import speedups_plot, tally
from workbench.present.findings import Findings


def known_comparisons(frame: pd.DataFrame) -> style.Plot:
    """Draws each comparison whose true answer is known."""
    lines = (f"{_truth(percent)}: {tally(rows)}" for percent, rows in frame.groupby("planted_percent"))
    return speedups_plot(frame, "label", "\n".join(lines))


def verdicts(frame: pd.DataFrame) -> Findings:
    """Counts the verdicts that are right, wrong and too noisy to call."""
    truth = (frame["planted_percent"] > 100 * frame["margin"]).map({True: "faster", False: "same"})
    noisy = frame["verdict"] == "inconclusive"
    counted = frame.assign(right=frame["verdict"] == truth, noisy=noisy, wrong=~noisy & (frame["verdict"] != truth))
    groups = [*((_truth(percent), rows) for percent, rows in counted.groupby("planted_percent")), ("All", counted)]
    headings = {"right": "Right", "wrong": "Wrong", "noisy": "Too noisy to call"}
    table = table_of(
        {"Comparison": name, "Count": len(rows)} | {heading: rows[key].sum() for key, heading in headings.items()}
        for name, rows in groups
    )
    right, wrong, unclear = counted[list(headings)].sum()
    opening, advice = "Yes", "Rely on the verdicts, and measure again where one is too noisy to call."
    if wrong:
        opening, advice = "Not all", "Don't rely on small differences here. Stop other work, and run this again."
    elif unclear > right:
        opening, advice = "Too noisy to tell", "Stop other work on this machine, or allow a longer limit_s."
    said = f"of {len(frame)} comparisons with a known answer, {right} came out right, {wrong} wrong"
    return Findings((f"{opening}: {said} and {unclear} too noisy to call.",), advice, table)


def _truth(percent: object) -> str:
    return f"a does {percent} % more work than b" if percent else "A kernel against itself"


def lucky_winner(frame: pd.DataFrame) -> style.Plot:
    """Draws identical configurations in the order that screening ranked them, with their times in the confirmation."""
    return style.panel_plot([("", frame)], _draw_luck, height_inches=4.2)


def _draw_luck(axes: Axes, frame: pd.DataFrame) -> str:
    rows = frame.dropna(subset="screen_ms").sort_values("screen_ms").reset_index(drop=True)
    screened, confirmed = (
        times / times.median() for times in (rows["screen_ms"], rows["time_ms"].where(rows["confirmed"]))
    )
    axes.plot(rows.index + 1, screened, "o", label="screening, one after another")
    axes.plot(rows.index + 1, confirmed, "s", label="confirmation, interleaved")
    axes.axhline(1, color=style.GREY, linewidth=0.8)
    axes.set(xlabel="rank in screening", ylabel="time / median time")
    axes.locator_params(axis="x", integer=True)
    style.set_key(axes)
    return (
        f"The fastest in screening took {screened[0]:.3f} of the median time, and {confirmed[0]:.3f} when timed again. "
        f"{frame['tie'].sum()} of {len(frame)} identical configurations tie"
    )
