"""What comparing returns."""

import statistics
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from workbench.comparing.builds import Builds, Recipe
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.lambdas import describe
from workbench.measuring.statistics import Ratio, Verdict, geometric_mean
from workbench.measuring.trial import Clock, Timing
from workbench.store.displays import card


@dataclass(frozen=True, kw_only=True)
class _Judged:
    ratio: Ratio
    margin: float

    @property
    def speedup(self) -> float:
        """The time of a over the time of b, so above 1 where b is faster."""
        return self.ratio.estimate

    @property
    def interval(self) -> tuple[float, float]:
        """The 95 % confidence interval of the speed-up."""
        return self.ratio.low, self.ratio.high

    @property
    def verdict(self) -> Verdict:
        """Whether b is "faster" than a, "slower", the "same" within the margin, or the data are "inconclusive"."""
        return self.ratio.verdict(self.margin)

    @property
    def finding(self) -> str:
        """The verdict and its figures, as a sentence."""
        words = {
            "same": "the same as a",
            "inconclusive": "not clearly different from a, nor clearly the same",
        }
        return (
            f"b is {words.get(self.verdict, f'{self.verdict} than a')}: speed-up {self.speedup:.3f} "
            f"(95 % interval {self.ratio.low:.3f} to {self.ratio.high:.3f}, margin {self.margin * 100:g} %)"
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(_Judged):
    """The result of timing two kernels in pairs.

    Attributes:
        a: The label of the version before.
        b: The label of the version after.
        a_samples_ms: The time of a in each pair.
        b_samples_ms: The time of b in each pair.
        device: Where they ran.
        clock: "device" for device events, or "host".
        timing: "warm" or "cold".
        checked: Whether both sides' answers were checked against a reference.
        shape: The shape, where several were compared.
    """

    a: str
    b: str
    a_samples_ms: tuple[float, ...]
    b_samples_ms: tuple[float, ...]
    device: str
    clock: Clock
    timing: Timing
    checked: bool
    shape: dict[str, Any] = field(default_factory=dict)
    _recipes: tuple[Recipe, ...] = field(default=(), compare=False)

    def builds(self) -> Builds:
        """Builds both kernels again, and sets the builds side by side as `compare_builds` does."""
        if len(self._recipes) != 2:
            raise WorkbenchError("A wb.Function has no build to show. Use wb.inspect for the kernel's own.")
        return Builds.of(*self._recipes)

    @property
    def a_ms(self) -> float:
        """The median time of a."""
        return statistics.median(self.a_samples_ms)

    @property
    def b_ms(self) -> float:
        """The median time of b."""
        return statistics.median(self.b_samples_ms)

    @property
    def frame(self) -> pd.DataFrame:
        """The result as one row."""
        figures = {"speedup": self.speedup, "speedup_low": self.ratio.low, "speedup_high": self.ratio.high}
        names = ("verdict", "a_ms", "b_ms", "a", "b", "device", "clock", "timing", "margin", "checked")
        facts = {name: getattr(self, name) for name in names} | {"pairs": len(self.a_samples_ms)}
        labels = {f"shape_{name}" if name in facts | figures else name: value for name, value in self.shape.items()}
        return pd.DataFrame([labels | figures | facts])

    def _repr_html_(self) -> str:
        return card(repr(self).splitlines())

    def __repr__(self) -> str:
        return (
            f"{self.finding}.\na: {self.a}, {self.a_ms:.4g} ms\nb: {self.b}, {self.b_ms:.4g} ms\n"
            f"{len(self.a_samples_ms)} pairs on {self.device}; {self.clock} clock, {self.timing}"
            f"{'' if self.checked else '; unchecked'}.\n"
            "The speed-up is the median of the pairs' ratios, which can differ from the ratio of these two medians."
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparisons(_Judged):
    """The results of comparing at several shapes. Its own speed-up, interval and verdict are the geometric mean's.

    Attributes:
        each: The comparison at each shape. Their intervals are widened so that all hold at once.
    """

    each: tuple[Comparison, ...]

    @classmethod
    def of(cls, each: list[Comparison]) -> "Comparisons":
        """Gathers the comparisons of several shapes. @private"""
        return cls(ratio=geometric_mean([one.ratio for one in each]), margin=each[0].margin, each=tuple(each))

    @property
    def geometric_mean(self) -> float:
        """The geometric mean of the shapes' speed-ups."""
        return self.speedup

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each shape."""
        return pd.concat([one.frame for one in self.each], ignore_index=True)

    def _repr_html_(self) -> str:
        table = self.frame[["a_ms", "b_ms", "speedup", "speedup_low", "speedup_high", "verdict"]]
        table.insert(0, "shape", [describe(one.shape) for one in self.each])
        unchecked = "" if all(one.checked for one in self.each) else "; unchecked"
        where = f"{len(self.each)} shapes on {self.each[0].device}{unchecked}. The intervals hold all together."
        return card([f"Geometric mean: {self.finding}.", where], table)

    def __repr__(self) -> str:
        lines = [f"{describe(one.shape)}: {one.finding}" for one in self.each]
        return "\n".join([*lines, f"Geometric mean: {self.finding}"])
