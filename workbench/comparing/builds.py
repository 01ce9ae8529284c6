"""Sets two builds side by side: their resources, their instructions, the compiler's remarks and a diff of the code."""

import difflib
import html
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from workbench.backends.machine_code.instruction_mix import kinds
from workbench.backends.machine_code.listings import Listing
from workbench.comparing.compiled import Compiled
from workbench.devices.inspecting import build_target
from workbench.kernel.device import Device
from workbench.kernel.plan import Job
from workbench.store.displays import card

_QUANTITIES = {
    "work_groups": "work-groups",
    "group_size": "work-group size",
    "registers": "registers",
    "spill_bytes": "spilled bytes",
    "local_bytes": "local memory (bytes)",
    "private_bytes": "private memory (bytes)",
    "occupancy_pct": "occupancy (%)",
    "occupancy_limit": "occupancy is limited by",
}
_ALL_INSTRUCTIONS = "instructions"
_MOST_NAMED, _SHOWN_REMARKS = 4, 12
_SHOWN_DIFF_LINES = {"text": 40, "html": 2000}
# Matching lines takes time that grows with the square of their number.
_MOST_MATCHED_LINES = 10_000


@dataclass(frozen=True)
class Recipe:
    """All that is needed to build a variant again, without its arrays."""

    label: str
    job: Job
    device: str | Device | None

    @classmethod
    def of(cls, label: str, job: Job, device: str | Device | None) -> "Recipe":
        return cls(label, replace(job, arrays={}), device)


@dataclass(frozen=True, repr=False)
class Builds:
    """Two builds side by side, as `compare_builds` returns them."""

    _a: Compiled
    _b: Compiled

    @classmethod
    def of(cls, a: Recipe, b: Recipe) -> "Builds":
        """Builds both. @private"""
        devices = [build_target(each.device, each.job.build.source.language) for each in (a, b)]
        with ThreadPoolExecutor(2) as threads:
            return cls(*threads.map(Compiled.of, (a.label, b.label), (a.job, b.job), devices))

    @property
    def same_code(self) -> bool | None:
        """Whether both run the same instructions on the same constants. None if the driver doesn't show enough."""
        a, b = self._a.listing, self._b.listing
        if a is None or b is None:
            return None
        if a.architecture == b.architecture and _unnamed(a, self._a) == _unnamed(b, self._b):
            return True
        return None if "PTX" in (a.architecture, b.architecture) else False

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each quantity that the driver reports, with its value in `a` and in `b`.

        Instructions are counted as they stand in the code, not by how often they run.
        """
        several = max(len(side.launches) for side in (self._a, self._b)) > 1
        a, b = (_quantities(side, several) for side in (self._a, self._b))
        rows = [(name, a.get(name), b.get(name)) for name in {**a, **b}]
        rows = [row for row in rows if any(row[1:]) or not row[0].startswith(_ALL_INSTRUCTIONS)]
        return pd.DataFrame(rows, columns=["quantity", "a", "b"], dtype=object)

    @property
    def remarks(self) -> pd.DataFrame:
        """The compiler's remarks on vectorizing: `side`, `place`, `vectorized` and `text`. GPU compilers make none."""
        rows = [
            {"side": name, **asdict(each)}
            for name, side in zip("ab", (self._a, self._b), strict=True)
            for each in side.remarks
        ]
        return pd.DataFrame(rows, columns=["side", "place", "vectorized", "text"])

    @cached_property
    def diff(self) -> str:
        """A unified diff of the code that runs, without comments or addresses. It is empty if the code is the same."""
        if self.same_code or not (self._a.listing and self._b.listing):
            return ""
        a, b = self._a.listing.lines, self._b.listing.lines
        if max(len(a), len(b)) <= _MOST_MATCHED_LINES:
            return "\n".join(difflib.unified_diff(a, b, "a", "b", lineterm=""))
        first = next(
            (at for at, (mine, other) in enumerate(zip(a, b, strict=False)) if mine != other), min(len(a), len(b))
        )
        a, b = (lines[first:][:_MOST_MATCHED_LINES] for lines in (a, b))
        part = f"{_MOST_MATCHED_LINES:,} lines from line {first + 1:,}"
        return "\n".join(difflib.unified_diff(a, b, "a", "b", part, part, lineterm=""))

    @property
    def finding(self) -> str:
        """Whether the code is the same and, if not, its largest differences, as a sentence."""
        a, b = self._a, self._b
        if self.same_code:
            if _sizes(a) != _sizes(b):
                return "The two builds are the same machine code, launched with different sizes."
            if replace(a.plan, build_key="", calls=()).key != replace(b.plan, build_key="", calls=()).key:
                return "The two builds are the same machine code, given different arguments."
            return "The two builds are the same machine code."
        if self.same_code is False:
            opening = "The machine code differs"
        elif a.listing and b.listing:
            opening = "The PTX differs, and there is no machine code to compare without the `cuda` extra"
        else:
            opening = "The driver shows no code to compare"
        changes = [*self._vectorizing(), *self._changes()][:_MOST_NAMED]
        if not changes and self.same_code is False:
            return f"{opening} only in its operands, its constants or its order: every count is the same."
        return f"{opening}. From a to b: {'; '.join(changes)}." if changes else f"{opening}."

    def _vectorizing(self) -> list[str]:
        done = [[each.place for each in side.remarks if each.vectorized] for side in (self._a, self._b)]
        more, fewer = sorted(done, key=len, reverse=True)
        places = [place for place in more if place not in fewer]
        side = "a" if more is done[0] else "b"
        return (
            [f"only {side} vectorizes {', '.join(places[:_MOST_NAMED])}"] if len(more) > len(fewer) and places else []
        )

    def _changes(self) -> list[str]:
        """The resources that differ, then the kinds of instruction that differ most."""
        rows = [
            row
            for row in self.frame.itertuples(index=False)
            if row.a != row.b and {type(row.a), type(row.b)} <= {int, float}
        ]
        rows.sort(key=lambda row: -abs(row.a - row.b) if row.quantity.startswith(_ALL_INSTRUCTIONS) else float("-inf"))
        return [f"{name.removeprefix(f'{_ALL_INSTRUCTIONS}: ')} {a:,.0f} to {b:,.0f}" for name, a, b in rows]

    def _sentences(self) -> list[str]:
        remarks = [
            f"{side}, {place}: {'' if done else 'not vectorized: '}{text}"
            for side, place, done, text in self.remarks.to_numpy()
        ]
        if len(remarks) > _SHOWN_REMARKS:
            remarks = [f"The compiler made {len(remarks)} remarks on vectorizing, which are in .remarks."]
        return [self.finding, f"a: {self._a.label}", f"b: {self._b.label}", *remarks]

    def _shown_diff(self, medium: str) -> str:
        lines, most = self.diff.splitlines(), _SHOWN_DIFF_LINES[medium]
        return "\n".join([*lines[:most], *[f"... {len(lines) - most:,} more lines in .diff"] * (len(lines) > most)])

    def _repr_html_(self) -> str:
        diff = (
            f"<details><summary>Diff of the code</summary><pre>{html.escape(self._shown_diff('html'))}</pre></details>"
        )
        return card(self._sentences(), self.frame.fillna(""), most_rows=None, more=diff if self.diff else "")

    def __repr__(self) -> str:
        table = self.frame.fillna("").to_string(index=False) if len(self.frame) else ""
        return "\n".join(filter(None, [*self._sentences(), table, self._shown_diff("text")]))


def _quantities(side: Compiled, several: bool) -> dict[str, Any]:
    quantities = {
        f"launch {number}: {title}" if several else title: launch[name]
        for number, launch in enumerate(side.launches, 1)
        for name, title in _QUANTITIES.items()
        if name in launch
    }
    if listing := side.listing:
        quantities[_ALL_INSTRUCTIONS] = listing.mix.total()
        quantities |= {f"{_ALL_INSTRUCTIONS}: {kind}": listing.mix[kind] for kind in kinds(listing.architecture)}
    return quantities


def _sizes(side: Compiled) -> list[tuple[Any, ...]]:
    return [(call.global_size, call.local_size) for call in side.plan.calls]


def _unnamed(listing: Listing, side: Compiled) -> list[str]:
    """The lines without the entry points' own names, which are no part of the code."""
    names = {f"{form}:" for call in side.plan.calls for form in (call.entry, f"_pocl_kernel_{call.entry}_workgroup")}
    return ["entry:" if line in names else line for line in listing.lines]
