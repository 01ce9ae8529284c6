"""Describes one trial or one comparison in a few lines."""

import math

import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.metrics import flag, interval_ms, interval_name, samples_ms
from workbench.present.figures.problems import assignments, parameters_of, shape_text

_MOST_MESSAGE_CHARACTERS = 200


def tooltip(rows: pd.DataFrame) -> str:
    """Describes the first row: a trial's configuration, time and interval, or a comparison's sides and speed-up."""
    row = rows.iloc[0]
    if "speedup" in rows:
        sides = [f"{side}: {row[side]}" for side in "ab" if side in rows]
        verdict = style.VERDICT_WORDS.get(row["verdict"], row["verdict"])
        return "\n".join([*sides, f"{style.ratio(row['speedup'])} ({interval_text(row)}): {verdict}"])
    lines = [assignments(row, parameters_of(rows)) or "The only configuration", shape_text(rows)]
    if row["status"] != "ok":
        message = style.shortened(str(row.get("message", "")), _MOST_MESSAGE_CHARACTERS)
        lines.append(f"{row['status'].replace('_', ' ')}: {message}")
    elif pd.isna(row["time_ms"]):
        lines.append("passed, not timed")
    else:
        cell = row.get("samples_ms")
        low, high = interval_ms(cell)
        spread = (
            f" ({interval_name(cell)} {style.duration(low)} to {style.duration(high)}, {len(samples_ms(cell))} samples)"
        )
        lines += [style.duration(row["time_ms"]) + ("" if math.isnan(low) else spread), standing(rows)[0]]
    return "\n".join(filter(None, lines))


def standing(rows: pd.DataFrame) -> list[str]:
    """Says of each row whether it is the winner, a tie, or too noisy to separate from the winner."""
    flags = zip(*(flag(rows, name) for name in ("best", "unresolved", "tie")), strict=True)
    return ["winner" if best else "too noisy to call" if noisy else "tie" if tie else "" for best, noisy, tie in flags]


def interval_text(row: pd.Series) -> str:
    return f"{style.ratio(row['speedup_low'])} to {style.ratio(row['speedup_high'])}"
