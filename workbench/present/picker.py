"""A figure with drop-down lists that choose its rows."""

from collections.abc import Callable, Mapping

import pandas as pd

from workbench.present.controls import EVERYTHING, Choice, FigureBox, row, settings_text
from workbench.present.figures.levels import require_columns, text_of
from workbench.present.figures.style import Plot, message_plot


def pick(draw: Callable[[pd.DataFrame], Plot], frame: pd.DataFrame, **columns: str) -> "Picker":
    """`pick(draw, frame, Device="origin", Type="dtype")` has a list for each column, under the given label.

    Each list offers what the ones before it leave. The one for `origin` starts at "all", which shows live
    and recorded rows side by side. Where widgets can't run, the first figure is shown.
    """
    return Picker(draw, frame, columns)


class Picker(FigureBox):
    def __init__(self, draw: Callable[[pd.DataFrame], Plot], frame: pd.DataFrame, columns: Mapping[str, str]) -> None:
        super().__init__()
        require_columns(frame, *columns.values())
        self._draw_rows = draw
        self._frame = frame
        self.lists = {column: Choice(label) for label, column in columns.items()}
        self.children = [row(*self.lists.values()), self.image]
        self.redraw_on(*self.lists.values())
        self.redraw()

    def _draw(self) -> Plot:
        rows = self._frame
        for column, choice in self.lists.items():
            texts = rows[column].map(text_of)
            pooled = [EVERYTHING] * (column == "origin" and texts.nunique() > 1)
            if (chosen := choice.offer([*pooled, *texts.unique()])) not in pooled:
                rows = rows[texts == chosen]
        return self._draw_rows(rows) if len(rows) else message_plot("There are no results to show")

    def _caption(self) -> str:
        return settings_text(
            [each for each in self.lists.values() if len(each.options) > 1 and each.value != EVERYTHING]
        )
