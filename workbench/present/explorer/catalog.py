"""One kernel's rows, indexed once by everything that the selectors offer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.present.explorer.sources import measurements_of
from workbench.present.figures.levels import NOT_SET, Levels, combined, count_of, levels_of, text_of
from workbench.present.figures.metrics import TIME, Metric, flag, metrics_in
from workbench.present.figures.parameters import by_importance
from workbench.present.figures.problems import Panel, parameters_of, shapes_of, tell_apart


class Catalog:
    """Of repeated measurements it keeps one, since the lowest of several would flatter that configuration."""

    def __init__(self, rows: pd.DataFrame) -> None:
        measurements, age = measurements_of(rows), _measuring_order(rows)
        preferred = np.lexsort([age, flag(rows, "tie"), flag(rows, "best")])[::-1]
        kept = np.sort(preferred[np.unique(measurements[preferred], return_index=True)[1]])
        self.repeats = len(rows) - len(kept)
        self.rows = rows = rows.iloc[kept].reset_index(drop=True)
        self.devices = _named(rows, ["origin" if "origin" in rows else "device", "device", "driver"], "unnamed device")
        self.versions = _named(rows, ["source", "timing"], "unnamed source")
        self.shapes = Levels(*shapes_of(rows))
        self.parameters = {name: levels_of(rows, name) for name in parameters_of(rows)}
        self.metrics: list[Metric] = metrics_in(rows)
        self.settings = combined(self.devices.codes, self.versions.codes)
        # Timed rows come after all others, so that the view opens on something to see.
        self._recency = age[kept] + len(age) * ~np.isnan(TIME.values(rows))

    def latest(self, codes: np.ndarray, among: np.ndarray) -> int:
        return int(codes[np.argmax(np.where(among, self._recency, -1))])

    def setting_name(self, setting: int) -> str:
        first = np.argmax(self.settings == setting)
        device, version = (each.labels[each.codes[first]] for each in (self.devices, self.versions))
        return f"{device} · {version}" if len(self.versions.labels) > 1 else device

    def setting_names(self) -> list[tuple[str, int]]:
        return [(self.setting_name(setting), setting) for setting in range(count_of(self.settings))]


@dataclass(frozen=True)
class Scene:
    """What the selectors have chosen."""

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
        sides = [self.side(setting, every_shape=every_shape)[1] for setting in self.settings]
        return sides[0] if len(sides) == 1 else pd.concat(sides)

    @cached_property
    def parameters(self) -> dict[str, list[tuple[str, int]]]:
        """Those that vary on the chosen devices and sources, with their values."""
        chosen = np.isin(self.catalog.settings, self.settings)
        values = {name: options_among(levels, chosen) for name, levels in self.catalog.parameters.items()}
        return {name: options for name, options in values.items() if len(options) > 1}

    @cached_property
    def axes(self) -> list[str]:
        """What a figure can be drawn over, likeliest first."""
        chosen = (self.catalog.settings == self.settings[0]) & (self.catalog.shapes.codes == self.shape)
        rows = self.catalog.rows.loc[chosen, ["status", "time_ms", *self.parameters]]
        return by_importance(rows, list(self.parameters)) or list(self.catalog.parameters) or ["status"]


def options_among(levels: Levels, among: np.ndarray) -> list[tuple[str, int]]:
    return [(levels.labels[code], int(code)) for code in np.flatnonzero(np.bincount(levels.codes[among]))]


def _measuring_order(rows: pd.DataFrame) -> np.ndarray:
    """Each row's rank by time of measurement. Without times, the first rows count as the latest."""
    moments = rows["measured_at"].fillna("").astype(str) if "measured_at" in rows else pd.Series("", rows.index)
    return moments.iloc[::-1].rank(method="first").to_numpy(int)[::-1]


def _named(rows: pd.DataFrame, columns: list[str], unnamed: str) -> Levels:
    """By the first column and whichever others it takes, in order of appearance."""
    codes, needed = tell_apart(rows, columns)
    codes = pd.factorize(codes)[0]
    firsts = rows.iloc[np.unique(codes, return_index=True)[1]].reindex(
        columns=list(dict.fromkeys([columns[0], *needed]))
    )
    texts = ([text for text in map(text_of, values) if text not in ("", NOT_SET)] for values in firsts.to_numpy())
    return Levels(codes, [" · ".join(parts) or unnamed for parts in texts])
