"""Figures and conclusions on the workbench's own verdicts and winners."""

import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.speedups import speedups, tally


def known_comparisons(frame: pd.DataFrame) -> style.Plot:
    figure = speedups(frame, "label")
    style.set_finding(figure, "\n".join(verdicts(frame)))
    return figure


def verdicts(frame: pd.DataFrame) -> list[str]:
    return [
        f"{f'With {percent} % less work' if percent else 'Against itself'}, the verdict is {tally(rows)}"
        for percent, rows in frame.groupby("planted_percent")
    ]


def lucky_winner(frame: pd.DataFrame) -> style.Plot:
    """Identical configurations, in the order that screening ranked them, with their times in the final."""
    rows = frame.dropna(subset="screen_ms").sort_values("screen_ms").reset_index(drop=True)
    figure, (axes,) = style.new_plot()
    final = rows["time_ms"].where(rows["confirmed"])
    axes.plot(rows.index + 1, rows["screen_ms"] / rows["screen_ms"].median(), "o", label="screening, one after another")
    axes.plot(rows.index + 1, final / final.median(), "s", label="final, interleaved")
    axes.axhline(1, color=style.GREY, linewidth=0.8)
    axes.set(xlabel="rank in screening", ylabel="time / median time")
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    style.set_finding(figure, luck(frame))
    return figure


def luck(frame: pd.DataFrame) -> str:
    lucky = frame.loc[frame["screen_ms"].idxmin()]
    seeming, retimed = frame["screen_ms"].median() / lucky["screen_ms"], frame["time_ms"].median() / lucky["time_ms"]
    return (
        f"Screening's winner seemed {seeming:.3f}x as fast as the median, and {retimed:.3f}x when timed again. "
        f"{frame['tie'].sum()} of {len(frame)} identical configurations tie."
    )
