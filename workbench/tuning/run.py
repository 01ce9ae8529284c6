"""What tuning returns."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from workbench.devices.cross_check import NO_MAJORITY
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel
from workbench.kernel.lambdas import describe
from workbench.kernel.source import FilePath
from workbench.kernel.space import Config
from workbench.measuring.objective import Metric
from workbench.measuring.statistics import NOISY
from workbench.store.displays import card, trials_table
from workbench.store.formats.exports import export
from workbench.store.frames import concat
from workbench.tuning.pareto import pareto

if TYPE_CHECKING:
    from workbench.tuning.options import TuneOptions

_SHOWN_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The results of tuning one kernel, and its winner.

    Attributes:
        frame: A row for each configuration, in the order tried.
        configs: The configuration of each row.
        kernel: The kernel, or None for a replay.
        device: The device, or None for a replay or for several devices.
        shape: The kernel's shape labels.
        parts: A run for each device, where a cluster had different ones.
        no_effect: The parameters that change nothing about the code, sizes or data of the configurations tried.
        options: The options that it was tuned with.
    """

    frame: pd.DataFrame
    configs: tuple[Config, ...]
    kernel: Kernel | None = None
    device: Device | None = None
    shape: dict[str, object] = field(default_factory=dict)
    parts: tuple["Run", ...] = ()
    no_effect: tuple[str, ...] = ()
    options: "TuneOptions | None" = None

    @classmethod
    def across(cls, parts: list["Run"]) -> "Run":
        """Joins the runs of different devices. @private"""
        configs = tuple(config for part in parts for config in part.configs)
        return cls(concat([part.frame for part in parts]), configs, parts[0].kernel, None, parts[0].shape, tuple(parts))

    @property
    def by_device(self) -> dict[str, "Run"]:
        """Each device's own run, by the name in the frame's `device` column."""
        return {part.frame["device"].iloc[0]: part for part in self.parts or [self]}

    @property
    def best(self) -> Config:
        """The winning configuration, confirmed by timing the fastest ones again in interleaved rounds."""
        return dict(self.configs[self._best_row])

    @property
    def time_ms(self) -> float:
        """The winner's median time in the confirmation."""
        return float(self.frame["time_ms"].iloc[self._best_row])

    @property
    def ties(self) -> list[Config]:
        """The best configuration, then those that were not shown to be slower. They include the `unresolved`."""
        best = self._best_row
        others = self.frame.reset_index(drop=True).query("tie and not best").sort_values("time_ms", kind="stable")
        return [dict(self.configs[row]) for row in (best, *others.index)]

    @property
    def unresolved(self) -> list[Config]:
        """The ties that were too noisy to call: not shown to be slower than the best, nor to be within 5 % of it."""
        return [dict(config) for config, is_open in zip(self.configs, self.frame["unresolved"], strict=True) if is_open]

    def pareto(
        self, first: Metric = "time_ms", second: Metric = "max_error", *, maximize: Collection[Metric] = ()
    ) -> pd.DataFrame:
        """Returns the rows that no other beats on both metrics, as `wb.pareto` does."""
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
        for message in self.frame["message"][self.frame["message"].str.contains(NO_MAJORITY)]:
            return f"There is no best. {message[message.index(NO_MAJORITY) :]}"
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
        standing = leading["tie"].map({True: "tie", False: ""}).mask(leading["unresolved"], "unresolved")
        standing = standing.mask(leading["best"], "winner")
        table = trials_table(leading, self.frame.attrs.get("parameters", ())).assign(**{"": standing})
        return card(repr(self).splitlines(), table)

    def __repr__(self) -> str:
        if self.parts:
            return "\n".join(map(repr, self.parts))
        counts = ", ".join(f"{count} {status}" for status, count in Counter(self.frame["status"]).most_common())
        if self.kernel and (resumed := self.frame["cached"].sum()):
            counts += f"; {resumed} from the store"
        names = self.frame[["kernel", "device"]].head(1).to_numpy().flatten()
        title = " on ".join(filter(None, map(str, names))) or "A recorded run"
        heading = f"{title}{f' ({describe(self.shape)})' if self.shape else ''}: {counts}."
        if not self.frame["best"].any():
            return f"{heading}\n{self._why_no_winner()}"
        best = self.frame.iloc[self._best_row]
        same = len(self.ties) - 1 - len(self.unresolved)
        line = f"Best: {describe(self.best) or 'the only one'} at {self.time_ms:.4g} ms"
        line += f" and {best['energy_j']:.4g} J" if pd.notna(best.get("energy_j")) else ""
        line += f" with an objective of {best['objective']:.4g}" if "objective" in self.frame else ""
        line += f", tied with {same} more." if same else "."
        if self.unresolved:
            line += f" Not resolved: {len(self.unresolved)} more, shown neither to be slower nor to be as fast."
        if best["timing_noise"] > (0 if self.unresolved else NOISY):
            line += f" The machine was noisy: the winner's samples varied by {best['timing_noise']:.0%}."
        if best.get("throttle_reasons"):
            line += (
                f" The device was throttled ({best['throttle_reasons']}) during the confirmation, "
                f"down to {best['clock_mhz']:,.0f} MHz."
            )
        line += "" if best["checked"] else " Unchecked: there is no reference."
        for name in self.no_effect:
            line += f"\n{name} has no effect: it changes nothing about the code, sizes or data."
        return f"{heading}\n{line}"
