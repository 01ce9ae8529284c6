"""The explorer's table of configurations, which sorts by any column."""

import math
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets

from workbench.present import figures
from workbench.present.controls import EVERYTHING, Choice
from workbench.present.explorer.catalog import Scene
from workbench.present.explorer.selection import Selection
from workbench.present.explorer.views import View
from workbench.present.figures import style
from workbench.present.figures.levels import levels_of, text_of
from workbench.present.figures.metrics import metric_for, ranking
from workbench.present.figures.problems import parameters_of
from workbench.present.tooltips import standing

PAGE_ROWS = 100
_MOST_CELL_CHARACTERS = 60


class Grid(anywidget.AnyWidget):
    """Shows cells of text, and reports clicks. Its `value` is the column to sort by and whether that is reversed."""

    _esm = Path(__file__).with_name("grid.js").read_text(encoding="utf-8")
    headings: Any = traitlets.List().tag(sync=True)
    cells: Any = traitlets.List().tag(sync=True)
    chosen: Any = traitlets.List().tag(sync=True)
    value: Any = traitlets.Tuple((None, False))


class Table(View):
    has_beside = False

    def __init__(self, selection: Selection) -> None:
        super().__init__("Table")
        self._selection = selection
        self.status, self.page, self.grid = Choice("Status"), Choice("Rows"), Grid(layout={"width": "100%"})
        self.controls = [self.status, self.page, self.grid]
        self._shown = pd.DataFrame()
        self._columns: list[str] = []
        self.grid.on_msg(lambda _widget, message, _buffers: self.click(**message))

    def click(self, *, column: int | None = None, row: int | None = None) -> None:
        """Sorts by a column, in reverse on a second click, or selects a row."""
        if column is not None:
            self.grid.value = (self._columns[column], self.grid.value == (self._columns[column], False))
        elif row is not None:
            self._selection.toggle(self._shown.iloc[[row]])

    def draw(self, scene: Scene) -> style.Plot:
        rows = scene.side(scene.settings[0])[1]
        counts = rows["status"].value_counts()
        status = self.status.offer(
            [(EVERYTHING, EVERYTHING), *((f"{name} ({count:,})", name) for name, count in counts.items())]
        )
        rows = rows if status == EVERYTHING else rows[rows["status"] == status]
        self.table = self._sorted(rows, scene.metric)
        starts = range(0, len(rows), PAGE_ROWS)
        pages = [(f"{start + 1:,} to {min(start + PAGE_ROWS, len(rows)):,}", start) for start in starts]
        start = self.page.offer(pages, fewest=2) or 0
        self._shown = page = self.table.iloc[start : start + PAGE_ROWS]

        columns = _columns(page, scene.metric)
        self._columns = list(columns)
        by, reverse = self.grid.value
        with self.grid.hold_sync():
            arrow = " ▼" if reverse else " ▲"
            self.grid.headings = [heading + arrow * (name == by) for name, (heading, _) in columns.items()]
            self.grid.cells = [list(line) for line in zip(*(texts for _, texts in columns.values()), strict=True)]
            self.grid.chosen = np.flatnonzero(page.index.isin(self._selection.names)).tolist()
        return figures.samples(self._selection.chosen[-1] if self._selection.chosen else page)

    def _sorted(self, rows: pd.DataFrame, metric: str) -> pd.DataFrame:
        """Sorts by the chosen column, and within that, best first. Rows without a value come last."""
        order = ranking(rows, metric_for(rows, metric))
        rows = rows.iloc[np.concatenate([order, np.setdiff1d(np.arange(len(rows)), order, assume_unique=True)])]
        by, reverse = self.grid.value
        if by not in rows:
            return rows
        keys = metric_for(rows, by).values(rows) if by in (metric, "time_ms") else levels_of(rows, by).codes
        return rows.iloc[np.argsort(-keys if reverse else keys, kind="stable")]


def _columns(page: pd.DataFrame, metric_column: str) -> dict[str, tuple[str, list[str]]]:
    """Returns each column's heading and cells, by its name in the frame."""
    columns = {name: (name, list(map(text_of, page[name]))) for name in [*parameters_of(page), "status"]}
    for metric in (metric_for(page, name) for name in ("time_ms", metric_column)):
        texts = ["" if math.isnan(value) else metric.text(value) for value in metric.values(page)]
        columns[metric.column] = (metric.name, texts)
    messages = page["message"].fillna("").astype(str) if "message" in page else [""] * len(page)
    columns["message"] = ("note", [f"{mark} {text}" for mark, text in zip(standing(page), messages, strict=True)])
    return {
        name: (heading, [style.shortened(" ".join(text.split()), _MOST_CELL_CHARACTERS) for text in texts])
        for name, (heading, texts) in columns.items()
    }
