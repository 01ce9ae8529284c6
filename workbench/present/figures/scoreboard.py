"""The scoreboard's figure, table and conclusions."""

import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.answers import Summary, place, table_of
from workbench.present.figures.speedups import speedups_plot, tallies
from workbench.present.findings import Findings


def beside_fastest_peer(board: pd.DataFrame) -> style.Plot:
    """Draws one operator's speed-up over the fastest baseline of each case."""
    rows = _against_fastest(board)
    if rows.empty:
        return style.message_plot("No baseline could be timed")
    labelled = rows.assign(label=rows["case"] + ", against " + rows["peer"])
    return speedups_plot(labelled, "label", f"{rows['operator'].iloc[0]} against its fastest baseline\n{tallies(rows)}")


def conclusions(board: pd.DataFrame) -> Findings:
    """Says for each device how the bundled kernels fare against the fastest baselines, and where they do worst."""
    sentences, cells = [], []
    for origin, rows in style.panels_of(board):
        untimed = ", ".join(rows["peer"][rows["speedup"].isna()].unique())
        if (hardest := _against_fastest(rows)).empty:
            sentences.append(f"On {place(origin)}, no baseline could be timed: {untimed}.")
            continue
        summary, worst = Summary.of(hardest), hardest.loc[hardest["speedup"].idxmin()]
        opening = "Too noisy to tell: on" if summary.outcome == "noisy" else "On"
        sentences.append(f"{opening} {place(origin)}, {summary.clause('the bundled kernel', 'the fastest baseline')}.")
        verdict = style.VERDICT_WORDS.get(worst["verdict"], worst["verdict"])
        lowest = (
            f"{style.ratio(worst['speedup'])}, {verdict}: {worst['operator']} {worst['case']} against {worst['peer']}"
        )
        cells.append({"Device": origin} | summary.cells | {"Lowest": lowest, "Not timed": untimed or None})
    advice = "Look up your operator and shape below, and keep the library wherever the bundled kernel is slower."
    return Findings(tuple(sentences), advice, table_of(cells).dropna(axis="columns", how="all"))


def baselines_table(board: pd.DataFrame) -> pd.DataFrame:
    """Lists every baseline that was tried on this machine."""

    def cells(row: pd.Series) -> dict[str, str]:
        timed = pd.notna(row["speedup"])
        return {
            "Operator": row["operator"],
            "Case": row["case"],
            "Baseline": row["peer"],
            "Speed-up": style.ratio(row["speedup"]) if timed else "",
            "Verdict": style.VERDICT_WORDS.get(row["verdict"], row["verdict"]),
            "Share of the roof": f"{row['roofline_share']:.0%}",
            "Default's time over tuned": style.ratio(row["default_over_best"]),
        }

    return table_of(cells(row) for _, row in board[board["origin"].str.startswith("live")].iterrows())


def _against_fastest(board: pd.DataFrame) -> pd.DataFrame:
    timed = board.dropna(subset="speedup").astype(dict.fromkeys(["speedup", "speedup_low", "speedup_high"], float))
    return timed.loc[timed.groupby(["origin", "operator", "case"], sort=False)["speedup"].idxmin()]
