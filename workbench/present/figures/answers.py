"""Words the answer that a set of paired comparisons gives, with a table of every number that it cites."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from workbench.measuring.statistics import Ratio, geometric_mean
from workbench.present.figures import style
from workbench.present.figures.levels import require_columns
from workbench.present.findings import Findings

MEASURE_AGAIN = "Measure again on a quiet machine, or with a longer limit_s."
_VERDICTS = ("faster", "slower", "same", "inconclusive")
_OPENINGS = {
    "faster": "Yes",
    "slower": "No",
    "same": "No",
    "mixed": "It depends on the case",
    "close": "Too close to call",
    "noisy": "Too noisy to tell",
}


@dataclass(frozen=True)
class Summary:
    """The geometric mean of one device's comparisons, with its interval and one verdict.

    Attributes:
        outcome: "faster", "slower" or "same"; "mixed" if cases disagree; "close" if a narrow interval straddles the
            margin; "noisy" if the interval is too wide to say.
        counts: How many comparisons had each verdict.
    """

    mean: Ratio
    margin: float
    outcome: str
    counts: pd.Series

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Summary":
        ratios = [Ratio(*each) for each in rows[["speedup", "speedup_low", "speedup_high"]].to_numpy(float)]
        mean, counts = (
            geometric_mean(ratios),
            rows["verdict"].value_counts().sort_index(key=lambda index: index.map(_VERDICTS.index)),
        )
        margin = float(rows["margin"].max()) if "margin" in rows else 0.02
        outcome: str = mean.verdict(margin)
        if len(ratios) == 1:
            outcome = rows["verdict"].iloc[0]
        clear = {"faster", "slower"} & set(counts.index)
        if len(clear) == 2 or (clear and outcome == "same"):
            outcome = "mixed"
        elif outcome == "inconclusive":
            is_narrow = mean.log_half_width <= margin
            outcome = "mixed" if clear and (is_narrow or "same" in counts) else "close" if is_narrow else "noisy"
        return cls(mean, margin, outcome, counts)

    @property
    def interval(self) -> str:
        return f"{style.ratio(self.mean.low)} to {style.ratio(self.mean.high)}"

    @property
    def tally(self) -> str:
        """The verdicts' counts, as in "faster in 2 and slower in 1 of 3 cases"."""
        parts = [
            f"{style.VERDICT_WORDS.get(str(verdict), verdict)} in {count}" for verdict, count in self.counts.items()
        ]
        return f"{listed(parts)} of {self.counts.sum()} cases"

    @property
    def cells(self) -> dict[str, str]:
        """The table's columns."""
        words = {"same": f"the same within {self.margin * 100:g} %", "mixed": "varies by case"}
        verdict = words.get(self.outcome, self.outcome if self.outcome in ("faster", "slower") else None)
        cells = {"Speed-up": style.ratio(self.mean.estimate), "95 % interval": self.interval}
        cells["Verdict"] = verdict or _OPENINGS[self.outcome].lower()
        return cells | ({"Cases": self.tally.removesuffix(" cases")} if self.counts.sum() > 1 else {})

    def clause(self, subject: str, baseline: str) -> str:
        """Says how `subject` fares against `baseline`."""
        average = " on average" if self.counts.sum() > 1 else ""
        figures = f"{style.ratio(self.mean.estimate)}{average}, 95 % interval {self.interval}"
        (first, count), *rest = self.counts.items()
        slower = f", and slower in {rest[0][1]}" if rest and rest[0][0] == "slower" else ""
        said = {
            "faster": f"is faster than {baseline}",
            "slower": f"is slower than {baseline}",
            "same": f"is within {self.margin * 100:g} % of {baseline}",
            "mixed": f"is {first} than {baseline} in {count} of {self.counts.sum()} cases{slower}",
            "close": f"differs little if at all from {baseline}",
            "noisy": f"can't be told apart from {baseline}",
        }
        return f"{subject} {said[self.outcome]} (speed-up {figures})"


def answer(
    frame: pd.DataFrame,
    subject: str = "b",
    baseline: str = "a",
    *,
    advice: Mapping[str, str] | None = None,
    asked: bool = True,
) -> Findings:
    """Answers "is `subject` faster than `baseline`?" in a sentence for each device, with a table of the numbers.

    Args:
        frame: Rows from `compare`. Several are summed up by their geometric mean.
        subject: What side b is.
        baseline: What side a is.
        advice: What to do, for the outcomes "faster", "slower", "same" and "mixed".
        asked: Open with "Yes" or "No". Otherwise only an unclear result has an opening.
    """
    require_columns(frame, "speedup", "speedup_low", "speedup_high", "verdict")
    if frame.empty:
        return Findings(("Nothing was measured.",))
    summaries = {origin: Summary.of(rows) for origin, rows in style.panels_of(frame)}
    sentences = []
    for origin, each in summaries.items():
        opening = f"{_OPENINGS[each.outcome]}: " * (asked or each.outcome in ("close", "noisy"))
        sentences.append(capital(f"{opening}on {place(origin)}, {each.clause(subject, baseline)}."))
    table = table_of({"Device": origin} | each.cells for origin, each in summaries.items())
    choices = {"close": advice.get("same", ""), "noisy": MEASURE_AGAIN, **advice} if advice else {}
    by_device = {origin: text for origin, each in summaries.items() if (text := choices.get(each.outcome))}
    return Findings(tuple(sentences), advice_for(by_device), table)


def grouped_answer(frame: pd.DataFrame, column: str, heading: str, measure: str, group: str) -> Findings:
    """States, in a sentence for each device, the mean speed-up and its verdict for each value of a column.

    Args:
        frame: Rows from `compare`.
        column: The column that groups them.
        heading: That column's heading in the table.
        measure: What the sentence calls the speed-up.
        group: How it names a group, with {} for the column's value.
    """
    sentences, cells = [], []
    for origin, rows in style.panels_of(frame) if len(frame) else ():
        groups = {value: Summary.of(each).cells for value, each in rows.groupby(column, sort=False)}
        parts = [f"{each['Speed-up']} {group.format(value)} ({each['Verdict']})" for value, each in groups.items()]
        sentences.append(f"On {place(origin)}, {measure} is {listed(parts)}.")
        cells += [{"Device": origin, heading: value} | each for value, each in groups.items()]
    return Findings(tuple(sentences), table=table_of(cells))


def advice_for(by_origin: Mapping[str, str]) -> str:
    """Gives advice once if it is the same for every device, and otherwise for each."""
    if len(set(by_origin.values())) <= 1:
        return next(iter(by_origin.values()), "")
    return " ".join(f"On {place(origin)}, {text[0].lower()}{text[1:]}" for origin, text in by_origin.items())


def place(origin: str) -> str:
    """Words a cell of the column `origin`, as in "the recorded NVIDIA H200"."""
    kind, _, device = origin.partition(": ")
    return {"live": f"this machine's {device}", "recorded": f"the recorded {device}"}.get(kind, origin or "this device")


def table_of(rows: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows))


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
