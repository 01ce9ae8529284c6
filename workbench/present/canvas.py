"""A widget that shows a matplotlib figure, and responds to the mouse at the places that the figure has marked."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets
from matplotlib.figure import Figure

from workbench.present.figures.style import Marks, finding_of, png_of
from workbench.present.tooltips import tooltip

_REACH_PIXELS = 10


class Canvas(anywidget.AnyWidget):
    """Shows a row's tooltip on hovering, and calls `on_click` with the row on a click."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    png = traitlets.Bytes().tag(sync=True)
    title = traitlets.Unicode().tag(sync=True)
    points: Any = traitlets.List().tag(sync=True)
    ringed: Any = traitlets.List().tag(sync=True)
    clickable = traitlets.Bool().tag(sync=True)

    def __init__(self, on_click: Callable[[pd.DataFrame], None] | None = None) -> None:
        super().__init__(clickable=on_click is not None)
        self._on_click = on_click
        self._rows: list[tuple[pd.DataFrame, int]] = []
        self.on_msg(self._respond)

    def show(self, figure: Figure) -> None:
        png = png_of(figure)  # this also lays the figure out, which the places depend on
        points, rows = [], []
        for marks in reversed(getattr(figure, "marks", ())):  # what was drawn on top is found first
            places = _fractions(marks, figure)
            visible = np.isfinite(places).all(axis=1)
            points += places[visible].round(4).tolist()
            rows += [(marks.rows, position) for position in marks.positions[visible]]
        with self.hold_sync():
            self.png, self.title, self.points, self.ringed, self._rows = png, finding_of(figure), points, [], rows

    def ring(self, names: Mapping[Hashable, str]) -> None:
        """Outlines and names the points of the rows that have these index labels."""
        trials = ((at, rows.index[row]) for at, (rows, row) in enumerate(self._rows) if names and "status" in rows)
        self.ringed = [[at, names[label]] for at, label in trials if label in names]

    def row_at(self, point: int) -> pd.DataFrame:
        rows, position = self._rows[point]
        return rows.iloc[[position]]

    def _respond(self, _widget: object, message: dict[str, int], _buffers: object) -> None:
        ((event, point),) = message.items()
        if point >= len(self._rows):  # the figure has changed meanwhile
            return
        if event == "hovered":
            self.send({"point": point, "text": tooltip(self.row_at(point))})
        elif self._on_click:
            self._on_click(self.row_at(point))


def _fractions(marks: Marks, figure: Figure) -> np.ndarray:
    """Returns x, y, half the width and half the height of each place, in fractions of the picture from its top left."""
    to_pixels, size = marks.axes.transData.transform, np.array(figure.bbox.size)
    centres = to_pixels(marks.places).reshape(-1, 2)
    reach = np.abs(to_pixels((0.5, 0.5)) - to_pixels((0, 0))) if marks.is_cell else _REACH_PIXELS
    x, y = (centres / size).T
    return np.column_stack([x, 1 - y, np.broadcast_to(reach / size, centres.shape)])
