"""What tuning returns."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, describe
from workbench.model.objective import Metric
from workbench.model.source import FilePath
from workbench.model.space import Config
from workbench.services.formats.exports import export
from workbench.services.frames import joined
from workbench.workflows.displays import card, trials_table
from workbench.workflows.pareto import pareto

_SHOWN_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`frame` has a row for each of `configs`, in the order tried."""

    frame: pd.DataFrame
    configs: tuple[Config, ...]
    kernel: Kernel | None = None
    device: Device | None = None
    shape: dict[str, object] = field(default_factory=dict)
    parts: tuple["Run", ...] = ()
    """One for each device, where a cluster had different ones."""

    @classmethod
    def across(cls, parts: list["Run"]) -> "Run":
        configs = tuple(config for part in parts for config in part.configs)
        return cls(joined([part.frame for part in parts]), configs, parts[0].kernel, None, parts[0].shape, tuple(parts))

    @property
    def by_device(self) -> dict[str, "Run"]:
        """By the name in the frame's `device` column."""
        return {part.frame["device"].iloc[0]: part for part in self.parts or [self]}

    @property
    def best(self) -> Config:
        """The winner of the final, in which the likeliest were timed again, interleaved."""
        return dict(self.configs[self._best_row])

    @property
    def time_ms(self) -> float:
        """The winner's median in the final."""
        return float(self.frame["time_ms"].iloc[self._best_row])

    @property
    def ties(self) -> list[Config]:
        """The configurations that can't be told from the best, which comes first."""
        best = self._best_row
        others = self.frame.reset_index(drop=True).query("tie and not best").sort_values("time_ms", kind="stable")
        return [dict(self.configs[row]) for row in (best, *others.index)]

    def pareto(
        self, first: Metric = "time_ms", second: Metric = "max_error", *, maximize: Collection[Metric] = ()
    ) -> pd.DataFrame:
        """The rows that no other beats on both metrics. Each is a column's name or a function of columns."""
        return pareto(self.frame, first, second, maximize=maximize)

    def export(self, path: FilePath) -> Path:
        """Writes T4 (`.json`, `.json.gz`), CSV (`.csv`) or Parquet (`.parquet`)."""
        return export(self.frame, path)

    @property
    def _best_row(self) -> int:
        if self.parts:
            raise WorkbenchError(
                f"Each of these devices has its own winner: {'; '.join(self.by_device)}. "
                "Use run.by_device[name], or choose one with device=."
            )
        if not self.frame["best"].any():
            raise WorkbenchError(self._why_no_winner())
        return int(self.frame["best"].argmax())

    def _why_no_winner(self) -> str:
        failed = self.frame[self.frame["status"] != "ok"]
        if len(failed) < len(self.frame):
            return "There is no best: emulated rows are checked but not timed. Tune on real hardware."
        if failed.empty:
            return "There is no best: no configuration was tried."
        status, count = Counter(failed["status"]).most_common(1)[0]
        message = Counter(failed["message"][failed["status"] == status]).most_common(1)[0][0]
        return f"No configuration passed. The commonest failure, in {count} of {len(failed)}, is {status}: {message}"

    def _repr_html_(self) -> str:
        """The leading rows, the winner and its ties first."""
        if self.parts:
            return "".join(part._repr_html_() for part in self.parts)
        timed = self.frame.dropna(subset="time_ms")
        leading = timed.sort_values(["best", "tie", "time_ms"], ascending=[False, False, True]).head(_SHOWN_ROWS)
        standing = leading["tie"].map({True: "tie", False: ""}).mask(leading["best"], "winner")
        table = trials_table(leading, self.frame.attrs.get("parameters", ())).assign(**{"": standing})
        return card(repr(self).splitlines(), table)

    def __repr__(self) -> str:
        if self.parts:
            return "\n".join(map(repr, self.parts))
        counts = ", ".join(f"{count} {status}" for status, count in Counter(self.frame["status"]).most_common())
        names = self.frame[["kernel", "device"]].head(1).to_numpy().flatten()
        title = " on ".join(filter(None, map(str, names))) or "A recorded run"
        heading = f"{title}{f' ({describe(self.shape)})' if self.shape else ''}: {counts}."
        if not self.frame["best"].any():
            return f"{heading}\n{self._why_no_winner()}"
        tied = f", tied with {len(self.ties) - 1} more" if len(self.ties) > 1 else ""
        unchecked = "" if self.frame["checked"].iloc[self._best_row] else " Unchecked: there is no reference."
        if "objective" in self.frame:
            tied = f" with an objective of {self.frame['objective'].iloc[self._best_row]:.4g}{tied}"
        return f"{heading}\nBest: {describe(self.best) or 'the only one'} at {self.time_ms:.4g} ms{tied}.{unchecked}"
