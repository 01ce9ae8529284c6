"""What explaining returns."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from workbench.comparing.builds import Builds
from workbench.comparing.compare import compare_builds
from workbench.explaining.diagnosis import Diagnosis
from workbench.explaining.profile import Profile
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Variant
from workbench.kernel.lambdas import describe
from workbench.kernel.space import Config
from workbench.store.displays import card

_FIGURES = ("slowdown", "slowdown_low", "slowdown_high")
COLUMNS = {
    "parameter": str,
    "value": object,
    **dict.fromkeys(_FIGURES, float),
    "verdict": str,
    "best_value": object,
    "also_changed": str,
    "pairs": int,
    "margin": float,
    "note": str,
}
_MOST_FAILURES_NAMED = 3


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why a configuration is as fast as it is, and what to try next.

    Attributes:
        frame: A row for each change. `slowdown` is its time over the winner's, with a 95 % interval. `verdict` says
            whether it is "slower" than the winner, "faster", the "same" or "inconclusive", or has "failed".
            `also_changed` has the other parameters that a constraint made change with it.
        winner: The variant that is explained.
        configs: The configuration of each row.
        edges: For each parameter that matters and whose best value is an end of its list, the values to add. There
            are none if the constraints or the device allow none.
        profile: The winner's profile, unless `diagnose` was false.
        by_objective: Whether the winner was chosen by an objective other than its time.
    """

    frame: pd.DataFrame
    winner: Variant
    configs: tuple[Config, ...]
    edges: dict[str, list[Any]]
    profile: Profile | None
    by_objective: bool = False

    @property
    def diagnosis(self) -> Diagnosis | None:
        """What bounds the winner, how far it is from that ceiling, and up to three things to try."""
        return self.profile.diagnosis if self.profile else None

    @property
    def faster(self) -> list[Config]:
        """The neighbours that were shown to be faster than the winner, the fastest first."""
        rows = self.frame[self.frame["verdict"] == "faster"].sort_values("slowdown")
        return list({describe(self.configs[at]): dict(self.configs[at]) for at in rows.index}.values())

    @property
    def findings(self) -> list[str]:
        """What the changes showed, as sentences, the most important first."""
        if self.frame.empty:
            return ["No parameter has another legal value, so there is nothing to change."]
        groups = {str(name): rows for name, rows in self.frame.groupby("parameter", sort=False)}
        verdicts = {name: set(rows["verdict"]) - {"failed"} for name, rows in groups.items()}
        costly = [rows[rows["verdict"] == "slower"].nlargest(1, "slowdown") for rows in groups.values()]
        worst = sorted((rows.iloc[0] for rows in costly if len(rows)), key=lambda row: -row["slowdown"])
        flat = [name for name, found in verdicts.items() if found == {"same"}]
        unclear = [name for name, found in verdicts.items() if found - {"same"} == {"inconclusive"}]
        sentences = self._faster_sentences()
        sentences += [f"{row['parameter']} matters: {_change(row)} takes {_factor(row)} as long." for row in worst]
        if flat:
            sentences.append(f"No difference beyond {self.frame['margin'].iloc[0]:.0%}: {', '.join(flat)}.")
        if unclear:
            sentences.append(f"Too noisy to call: {', '.join(unclear)}. A longer limit_s may settle it.")
        return [*sentences, *map(self._edge_sentence, self.edges), *self._failure_sentences()]

    @property
    def sentences(self) -> list[str]:
        """The findings, then the diagnosis."""
        device = getattr(self.winner.device, "name", self.winner.device)
        heading = f"{self.winner.label} on {device}" + (f": {self.profile['time_ms']:.4g} ms." if self.profile else ".")
        aside = ["It won by another objective. All that follows is about its time."] * self.by_objective
        return [heading, *aside, *self.findings, *(self.diagnosis.sentences if self.diagnosis else ())]

    def builds(self, parameter: str, value: Any) -> Builds:
        """Sets the build of one change, as a, beside the winner's, as b."""
        for config, row in zip(self.configs, self.frame.to_dict("records"), strict=True):
            if (row["parameter"], row["value"]) == (parameter, value):
                return compare_builds(replace(self.winner, config=config), self.winner)
        raise WorkbenchError(f"{parameter}={value!r} is not one of the changes in the frame.")

    def _faster_sentences(self) -> list[str]:
        rows = self.frame[self.frame["verdict"] == "faster"].sort_values("slowdown").drop_duplicates("parameter")
        return [f"A neighbour is faster: {_change(row)} takes {_factor(row)} as long." for _, row in rows.iterrows()]

    def _edge_sentence(self, name: str) -> str:
        own, values = self.winner.config[name], self.edges[name]
        end = "largest" if own == max(self.winner.kernel.space.values[name]) else "smallest"
        advice = f"add {' and '.join(map(str, values))}" if values else "no value beyond it is possible"
        return f"{name}={own} lies at the edge of the grid, as its {end} value: {advice}."

    def _failure_sentences(self) -> list[str]:
        failed = [_change(row) for _, row in self.frame[self.frame["verdict"] == "failed"].iterrows()]
        more = f" and {len(failed) - _MOST_FAILURES_NAMED} more" * (len(failed) > _MOST_FAILURES_NAMED)
        return [f"These fail, as the column `note` says: {'; '.join(failed[:_MOST_FAILURES_NAMED])}{more}."] * bool(
            failed
        )

    def _table(self) -> pd.DataFrame:
        shown = self.frame[["parameter", "value", *_FIGURES, "verdict", "also_changed"]].astype({"value": str})
        return shown if (shown["also_changed"] != "").any() else shown.drop(columns="also_changed")

    def _repr_html_(self) -> str:
        return card([*self.sentences, *(self.profile.gaps if self.profile else ())], self._table(), most_rows=None)

    def __repr__(self) -> str:
        table = [self._table().to_string(index=False, na_rep="", float_format="{:.3f}".format)] * (len(self.frame) > 0)
        return "\n".join([*self.sentences, *table, *(self.profile.gaps if self.profile else ())])


def _change(row: pd.Series) -> str:
    tied = f" (with {row['also_changed']})" if row["also_changed"] else ""
    return f"{describe({row['parameter']: row['value']})}{tied}"


def _factor(row: pd.Series) -> str:
    digits = 3 if 0.9 < row["slowdown"] < 1.1 else 2
    estimate, low, high = (f"{row[name]:.{digits}f}" for name in _FIGURES)
    return f"{estimate} times ({low} to {high})"
