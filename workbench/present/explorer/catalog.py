"""Indexes one kernel's rows by everything that the explorer's lists offer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.present.explorer.sources import measurements_of
from workbench.present.figures.importance import by_importance
from workbench.present.figures.levels import NOT_SET, Levels, combined, count_of, levels_of, text_of
from workbench.present.figures.metrics import TIME, Metric, flag, has_winner_by, metrics_in
from workbench.present.figures.problems import SIDE_COLUMN, Panel, parameters_of, shapes_of, tell_apart

# A configuration that is this much faster than the winner can't have been in its confirmation.
_OUTRUN = 1.5


class Catalog:
    """One kernel's rows, with the device, source version, shape and parameter values of each.

    Of repeated measurements it keeps the latest, since the lowest of several would flatter that configuration.
    With `as_given`, sources keep the order of the rows. Otherwise the oldest comes first, and each shows its date.
    """

    def __init__(self, rows: pd.DataFrame, *, as_given: bool = False) -> None:
        measurements, age = measurements_of(rows), _measuring_order(rows)
        preferred = np.argsort(-age)
        kept = np.sort(preferred[np.unique(measurements[preferred], return_index=True)[1]])
        self.repeats = len(rows) - len(kept)
        self.rows = rows = rows.iloc[kept].reset_index(drop=True)
        self.devices = _named(rows, ["origin" if "origin" in rows else "device", "device", "driver"], "unnamed device")
        named_by = [SIDE_COLUMN] if SIDE_COLUMN in rows else ["source", "timing"]
        self.versions = _named(rows, named_by, "unnamed source")
        if not as_given:
            self.versions = _dated(self.versions, rows)
        self.shapes = Levels(*shapes_of(rows))
        self.parameters = {name: levels_of(rows, name) for name in parameters_of(rows)}
        self.metrics: list[Metric] = metrics_in(rows)
        self.settings = combined(self.devices.codes, self.versions.codes)
        self._age = np.arange(len(rows)) if as_given else age[kept]
        # Timed rows come after all others, so that the view opens on something to see.
        self._recency = age[kept] + len(age) * ~np.isnan(TIME.values(rows))
        self._drop_outrun_winners()

    def _drop_outrun_winners(self) -> None:
        """A run that was stopped early can leave a much faster configuration beside an earlier run's winner."""
        rows, problems = self.rows, combined(self.settings, self.shapes.codes)
        if "best" in rows and "tie" in rows and has_winner_by(rows, TIME):
            times_ms = pd.Series(TIME.values(rows))
            own_ms = np.fmin(times_ms, pd.to_numeric(rows.get("screen_ms", times_ms), errors="coerce"))
            unconfirmed_ms = times_ms.mask(flag(rows, "confirmed")).groupby(problems).transform("min")
            stale = np.isin(problems, problems[flag(rows, "best") & (unconfirmed_ms * _OUTRUN < own_ms)])
            rows["best"], rows["tie"] = flag(rows, "best") & ~stale, flag(rows, "tie") & ~stale

    def latest(self, codes: np.ndarray, among: np.ndarray) -> int:
        """Returns the code of the row that was timed last, among these."""
        return int(codes[np.argmax(np.where(among, self._recency, -1))])

    def latest_shape(self, among: np.ndarray) -> int:
        """Returns the shape that was timed last. One that was checked against a reference comes first."""
        checked = among & flag(self.rows, "checked")
        return self.latest(self.shapes.codes, checked if checked.any() else among)

    def rank(self, setting: int) -> int:
        """Orders settings: the one that was given or first measured earlier has the lower rank."""
        return int(self._age[self.settings == setting].min())

    def nearest(self, setting: int) -> int:
        """Returns the setting to compare this one with: the latest other source on its device, else another device."""
        others = self.settings != setting
        here = others & (self.devices.codes == self.devices.codes[np.argmin(others)])
        return self.latest(self.settings, here if here.any() else others)

    def setting_name(self, setting: int) -> str:
        first = np.argmax(self.settings == setting)
        device, version = (each.labels[each.codes[first]] for each in (self.devices, self.versions))
        return f"{device} · {version}" if len(self.versions.labels) > 1 else device

    def setting_names(self) -> list[tuple[str, int]]:
        return [(self.setting_name(setting), setting) for setting in range(count_of(self.settings))]


@dataclass(frozen=True)
class Scene:
    """The rows that the lists have chosen. A setting is one source version on one device."""

    catalog: Catalog
    settings: tuple[int, ...]
    """The chosen device and source, then the one beside it, if any."""
    shape: int
    filters: dict[str, int]
    metric: str

    def side(self, setting: int, *, every_shape: bool = False, unfiltered: str | None = None) -> Panel:
        chosen = self.catalog.settings == setting
        if not every_shape:
            chosen &= self.catalog.shapes.codes == self.shape
        for name, code in self.filters.items():
            if name != unfiltered:
                chosen &= self.catalog.parameters[name].codes == code
        return self.catalog.setting_name(setting), self.catalog.rows[chosen]

    def rows(self, *, every_shape: bool = False) -> pd.DataFrame:
        in_order = sorted(self.settings, key=self.catalog.rank)
        sides = [self.side(setting, every_shape=every_shape)[1] for setting in in_order]
        return sides[0] if len(sides) == 1 else pd.concat(sides)

    @cached_property
    def parameters(self) -> dict[str, list[tuple[str, int]]]:
        """The parameters that vary in the chosen settings, with their values."""
        chosen = np.isin(self.catalog.settings, self.settings)
        values = {name: options_among(levels, chosen) for name, levels in self.catalog.parameters.items()}
        return {name: options for name, options in values.items() if len(options) > 1}

    @cached_property
    def axes(self) -> list[str]:
        """The parameters that a figure can be drawn over, most important first."""
        chosen = (self.catalog.settings == self.settings[0]) & (self.catalog.shapes.codes == self.shape)
        rows = self.catalog.rows.loc[chosen, ["status", "time_ms", *self.parameters]]
        return by_importance(rows, list(self.parameters)) or list(self.catalog.parameters) or ["status"]


def options_among(levels: Levels, among: np.ndarray) -> list[tuple[str, int]]:
    return [(levels.labels[code], int(code)) for code in np.flatnonzero(np.bincount(levels.codes[among]))]


def _measuring_order(rows: pd.DataFrame) -> np.ndarray:
    """Ranks the rows by when they were measured. Of those measured in the same second, later rows rank later."""
    moments = rows["measured_at"].fillna("").astype(str) if "measured_at" in rows else pd.Series("", rows.index)
    return moments.rank(method="first").to_numpy(int)


def _dated(versions: Levels, rows: pd.DataFrame) -> Levels:
    """Puts the versions of a source in order of age, and labels each with the time when it was first measured."""
    if len(versions.labels) < 2 or "measured_at" not in rows:
        return versions
    texts = rows["measured_at"].fillna("").astype(str)
    firsts = pd.to_datetime(texts.groupby(versions.codes).min(), utc=True, errors="coerce", format="ISO8601")
    if firsts.hasnans:
        return versions
    order = np.argsort(firsts.to_numpy(), kind="stable")
    labels = [f"{firsts[code]:%Y-%m-%d %H:%M:%S} UTC · {versions.labels[code]}" for code in order]
    return Levels(np.argsort(order)[versions.codes], labels)


def _named(rows: pd.DataFrame, columns: list[str], unnamed: str) -> Levels:
    """Codes the rows in order of appearance, and labels them by the first column and any others that differ."""
    codes, needed = tell_apart(rows, columns)
    codes = pd.factorize(codes)[0]
    firsts = rows.iloc[np.unique(codes, return_index=True)[1]].reindex(
        columns=list(dict.fromkeys([columns[0], *needed]))
    )
    texts = ([text for text in map(text_of, values) if text not in ("", NOT_SET)] for values in firsts.to_numpy())
    return Levels(codes, [" · ".join(parts) or unnamed for parts in texts])
