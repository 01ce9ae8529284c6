"""The metrics that a figure can show, and the ranking of trials by them."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from workbench.kernel.columns import COLUMNS
from workbench.measuring.statistics import RISK, fewest_pairs, paired_ratio
from workbench.present.figures import style
from workbench.present.figures.levels import require_columns


@dataclass(frozen=True)
class Metric:
    column: str
    name: str
    unit: str = ""
    better: Literal["low", "high"] | None = None
    """Unknown for another tuner's own metric, which is then shown for the fastest configuration."""
    follows_time: bool = False
    scale: float = 1.0

    @property
    def label(self) -> str:
        return style.literal(f"{self.name} ({self.unit})" if self.unit else self.name)

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        """Returns each row's value in `unit`, or NaN for a row that failed."""
        values = rows[self.column].to_numpy(float, na_value=np.nan) * self.scale
        usable = np.isfinite(values) & ((values > 0) | (not self.follows_time))
        return np.where(usable & (rows["status"] == "ok").to_numpy(bool), values, np.nan)

    def text(self, value: float) -> str:
        if self.column == "time_ms":
            return style.duration(value / self.scale)
        return f"{style.number(value)} {self.unit}".strip()


_KNOWN = (
    Metric("time_ms", "time", "ms", "low", follows_time=True),
    Metric("gb_per_s", "bandwidth", "GB/s", "high", follows_time=True),
    Metric("gflop_per_s", "arithmetic rate", "GFLOP/s", "high", follows_time=True),
    Metric("energy_j", "energy", "J", "low"),
    Metric("power_w", "power", "W", "low"),
    Metric("max_error", "max. error", better="low"),
    Metric("rms_error", "RMS error", better="low"),
)
TIME = _KNOWN[0]


def metric_for(rows: pd.DataFrame, column: str) -> Metric:
    """Returns the metric of a column, with the unit that suits these rows."""
    require_columns(rows, "status", "time_ms", column)
    if column == "time_ms":
        unit, scale = style.time_unit(rows["time_ms"].min())
        return replace(TIME, unit=unit, scale=scale)
    if column == "objective" and (winners := rows[flag(rows, "best")][column]).notna().any():
        values = rows[column]
        is_low = (values > winners.iloc[0]).sum() >= (values < winners.iloc[0]).sum()
        return Metric(column, column, better="low" if is_low else "high")
    return next((metric for metric in _KNOWN if metric.column == column), Metric(column, column))


def claim(rows: pd.DataFrame, codes: np.ndarray, leader: int, subject: str, metric: Metric) -> str:
    """Words the standing of the best row. It "wins" only if it was confirmed; ties count if their code differs."""
    value = metric.text(metric.values(rows)[leader])
    winners = np.flatnonzero(flag(rows, "best")).tolist()  # those of separate runs were never timed together
    if has_winner_by(rows, metric) and winners == [leader] and flag(rows, "confirmed")[leader]:
        open_ties = flag(rows, "unresolved")
        tied = np.setdiff1d(codes[flag(rows, "tie") & ~open_ties], codes[leader])
        noisy = np.setdiff1d(codes[open_ties], [codes[leader], *tied])
        if len(noisy):
            return f"{subject} leads at {value}, but timings were too noisy to separate it from {len(noisy)} more"
        return f"{subject} wins at {value}" + (f", tied with {len(tied)} more" if len(tied) else "")
    if metric.follows_time:
        return f"{subject} leads at {value}, unconfirmed"
    if metric.better:
        return f"{subject} has the {metric.better}est {metric.name}: {value}"
    return f"{subject} is fastest, with {metric.name} {value}"


def metrics_in(frame: pd.DataFrame) -> list[Metric]:
    """Lists time, and every other metric that has values in the frame."""
    later = frame.iloc[:0, list(frame.columns).index("status") :].select_dtypes("number")
    known = {*COLUMNS, *(each.column for each in _KNOWN)}
    others = [Metric(name, name) for name in later if name not in known and not name.startswith("ceiling_")]
    return [TIME, *(each for each in (*_KNOWN[1:], *others) if each.column in frame and frame[each.column].count())]


def flag(rows: pd.DataFrame, column: str) -> np.ndarray:
    return (rows[column] == 1).to_numpy(bool, na_value=False) if column in rows else np.zeros(len(rows), bool)


def has_winner_by(rows: pd.DataFrame, metric: Metric) -> bool:
    """Says whether the columns `best` and `tie` refer to this metric."""
    has_objective = "objective" in rows and rows["objective"].notna().any()
    return metric.column == "objective" if has_objective else metric.follows_time


def ranking(rows: pd.DataFrame, metric: Metric = TIME) -> np.ndarray:
    """Returns the positions of the rows that have a value, best first.

    The confirmed winner and its ties come first, since a lower time from a single screening is probably luck.
    """
    values = metric.values(rows)
    score = {"low": values, "high": -values, None: TIME.values(rows)}[metric.better]
    keys = [score, ~flag(rows, "tie"), ~flag(rows, "best")] if has_winner_by(rows, metric) else [score]
    order = np.lexsort(keys)
    return order[~np.isnan(values[order])]


def leaders(rows: pd.DataFrame, codes: np.ndarray, metric: Metric = TIME) -> np.ndarray:
    """Returns the position of the best row for each code that has one, in the codes' order."""
    order = ranking(rows, metric)
    return order[np.unique(codes[order], return_index=True)[1]]


def interval_ms(cell: Any) -> tuple[float, float]:
    """Returns the 95 % interval of the median of a `samples_ms` cell, or the range if there are too few samples."""
    samples = samples_ms(cell)
    if len(samples) < fewest_pairs(RISK):
        return (min(samples), max(samples)) if len(samples) > 1 else (np.nan, np.nan)
    ratio = paired_ratio(samples, [1.0] * len(samples), RISK)
    return ratio.low, ratio.high


def interval_name(cell: Any) -> str:
    return "range" if len(samples_ms(cell)) < fewest_pairs(RISK) else "95 % interval"


def samples_ms(cell: Any) -> list[float]:
    return [sample for sample in cell if sample > 0] if pd.api.types.is_list_like(cell) else []


def outcomes(rows: pd.DataFrame) -> pd.Series:
    """Returns each status, with "untimed" for a row that passed and has no time, such as an emulated one."""
    return rows["status"].astype(str).mask((rows["status"] == "ok") & ~(rows["time_ms"] > 0), "untimed")


def why_empty(rows: pd.DataFrame, metric: Metric = TIME) -> str:
    if rows.empty:
        return "There are no results to show"
    if len(ranking(rows)):
        return f"No configuration has a value for {metric.name}"
    counts = ", ".join(f"{count} {name}" for name, count in outcomes(rows).value_counts().items())
    return f"No configuration was timed: {counts}"
