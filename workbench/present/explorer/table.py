"""The table of configurations, with the chosen one's samples, message and build log."""

import math

import ipywidgets as widgets
import numpy as np
import pandas as pd

from workbench.present import figures
from workbench.present.controls import EVERYTHING, Choice, Text
from workbench.present.explorer.catalog import Scene
from workbench.present.explorer.views import View
from workbench.present.figures import style
from workbench.present.figures.levels import NOT_SET, text_of
from workbench.present.figures.metrics import flag, metric_for, ranking
from workbench.present.figures.problems import parameters_of

PAGE_ROWS = 100
_MOST_CELL_CHARACTERS = 60
_MOST_LOG_CHARACTERS = 100_000
# A list box sets its rows in the page's font, and offers no setting for it.
_MONOSPACE = "<style>.workbench-rows select, .workbench-rows option { font: 12px monospace !important }</style>"


class Table(View):
    has_beside = False

    def __init__(self) -> None:
        super().__init__("Table")
        self.status, self.page = Choice("Status"), Choice("Rows")
        self.lines = widgets.Select(rows=10, layout={"width": "100%", "margin": "0"}).add_class("workbench-rows")
        self.notes = Text()
        self.controls = [self.status, self.page, widgets.HTML(_MONOSPACE), self.lines]
        self.details = [self.notes]

    def draw(self, scene: Scene) -> style.Plot:
        rows = scene.side(scene.settings[0])[1]
        counts = rows["status"].value_counts()
        status = self.status.offer(
            [(EVERYTHING, EVERYTHING), *((f"{name} ({count:,})", name) for name, count in counts.items())]
        )
        rows = rows if status == EVERYTHING else rows[rows["status"] == status]
        order = ranking(rows, metric_for(rows, scene.metric))
        self.table = rows.iloc[np.concatenate([order, np.setdiff1d(np.arange(len(rows)), order, assume_unique=True)])]
        starts = range(0, len(rows), PAGE_ROWS)
        pages = [(f"{start + 1:,} to {min(start + PAGE_ROWS, len(rows)):,}", start) for start in starts]
        start = self.page.offer(pages, fewest=2) or 0
        page = self.table.iloc[start : start + PAGE_ROWS]

        heading, *lines = _lines(page, scene.metric)
        # The heading is the list's first line, so that it scrolls sideways with the rest.
        options = ((heading, -1), *zip(lines, page.index, strict=True))
        kept = self.lines.value
        if options != self.lines.options:
            self.lines.options = options
        self.lines.value = kept if kept in page.index else next(iter(page.index), -1)
        chosen = page[page.index == self.lines.value]
        self.notes.say(_notes(chosen.iloc[0]) if len(chosen) else "", verbatim=True)
        return figures.samples(chosen)


def _lines(page: pd.DataFrame, column: str) -> list[str]:
    """A heading and a line for each row, in aligned columns."""
    cells = {name: list(map(text_of, page[name])) for name in [*parameters_of(page), "status"]}
    for metric in (metric_for(page, name) for name in dict.fromkeys(["time_ms", column])):
        cells[metric.name] = ["" if math.isnan(value) else metric.text(value) for value in metric.values(page)]
    standing = np.select([flag(page, "best"), flag(page, "tie")], ["winner", "tie"], "")
    messages = page["message"].fillna("").astype(str) if "message" in page else [""] * len(page)
    cells["note"] = [f"{mark} {message}" for mark, message in zip(standing, messages, strict=True)]
    columns = [
        [style.shortened(" ".join(text.split()), _MOST_CELL_CHARACTERS) for text in [name, *texts]]
        for name, texts in cells.items()
    ]
    widths = [max(map(len, texts)) for texts in columns]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in zip(*columns, strict=True)]


def _notes(row: pd.Series) -> str:
    facts = {name: text for name in row.index if (text := text_of(row[name])) not in ("", NOT_SET)}
    shown = ("status", "phase", "checked", "confirmed", "max_error", "source", "driver", "measured_at")
    parts = [" · ".join(f"{name}: {facts[name]}" for name in shown if name in facts)]
    for title, name in (("Message", "message"), ("Build log", "build_log")):
        parts.append(
            f"{title}:\n{style.shortened(facts[name], _MOST_LOG_CHARACTERS)}" if name in facts else f"{title}: none"
        )
    return "\n\n".join(parts)
