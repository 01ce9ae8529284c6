"""The scoreboard's figure and conclusions."""

import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.speedups import speedups, tally


def beside_fastest_baseline(board: pd.DataFrame) -> style.Plot:
    """For one operator."""
    rows = _hardest(board)
    return speedups(rows.assign(label=rows["case"] + ", " + rows["peer"]), "label", subject="Beside the fastest peer")


def conclusions(board: pd.DataFrame) -> list[str]:
    """For each device: how the cases fare, the worst of them, and the peers that couldn't be timed."""
    sentences = []
    for origin, rows in style.panels_of(board):
        hardest = _hardest(rows)
        if len(hardest):
            worst = hardest.loc[hardest["speedup"].idxmin()]
            sentences.append(
                f"Beside each case's fastest peer, {origin}: {tally(hardest)}. The lowest speed-up is "
                f"{worst['speedup']:.2f}, for {worst['operator']} {worst['case']} beside {worst['peer']}."
            )
        for verdict, untimed in rows[rows["speedup"].isna()].groupby("verdict"):
            sentences.append(f"Peers that are {verdict}, {origin}: {', '.join(untimed['peer'].unique())}.")
    return sentences


def _hardest(board: pd.DataFrame) -> pd.DataFrame:
    timed = board.dropna(subset="speedup").astype({"speedup": float})
    return timed.loc[timed.groupby(["origin", "operator", "case"], sort=False)["speedup"].idxmin()]
