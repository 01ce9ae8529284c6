"""A figure with drop-down lists that choose its rows."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from workbench.present.controls import EVERYTHING, Choice, row, settings_text
from workbench.present.figure_box import FigureBox
from workbench.present.figures.levels import require_columns, text_of
from workbench.present.figures.style import Plot, message_plot


def pick(draw: Callable[[pd.DataFrame], Plot], frame: pd.DataFrame, **columns: str) -> "Picker":
    """Shows a figure under drop-down lists that choose its rows, as in `pick(draw, frame, Type="dtype")`.

    The lists also work on a report's page, and a saved notebook keeps the figure.

    Args:
        draw: A function from the chosen rows to a matplotlib Figure.
        frame: The rows to choose from.
        **columns: Each keyword is a list's label, and its value is the column whose values the list offers. A list
            offers what the lists before it leave. A list for the column `origin` starts at "all", which shows live and
            recorded rows together.
    """
    picker = Picker(draw, frame, columns)
    picker.redraw()
    return picker


class Picker(FigureBox):
    """The widget that `pick` returns.

    Attributes:
        frame: The rows to choose from.
        lists: The drop-down lists, by column.
    """

    def __init__(self, draw: Callable[[pd.DataFrame], Plot], frame: pd.DataFrame, columns: Mapping[str, str]) -> None:
        super().__init__()
        require_columns(frame, *(columns.values() if not isinstance(frame, pd.DataFrame) or len(frame) else ()))
        self._draw_rows = draw
        self.frame = self._chosen = frame
        self.lists = {column: Choice(label) for label, column in columns.items()}
        self.children = [row(*self.lists.values()), self.canvas]
        self.redraw_on(*self.lists.values())

    def _settle(self) -> None:
        rows = self.frame
        for column, choice in self.lists.items():
            texts = rows.reindex(columns=[column])[column].map(text_of)
            pooled = [EVERYTHING] * (column == "origin" and texts.nunique() > 1)
            if (chosen := choice.offer([*pooled, *texts.unique()])) not in pooled:
                rows = self._narrowed(rows, texts, chosen)
        self._chosen = rows

    def _narrowed(self, rows: pd.DataFrame, texts: pd.Series, chosen: str) -> pd.DataFrame:
        return rows[texts == chosen]

    def _draw(self) -> Plot:
        return self._draw_rows(self._chosen) if len(self._chosen) else message_plot("There are no results to show")

    def _caption(self) -> str:
        return settings_text([each for each in self.lists.values() if len(each.options) > 1])

    def _page_lists(self) -> dict[str, Any]:
        """A page shows every device's panel, so it needs no list of them."""
        lists = (each for column, each in self.lists.items() if not (column == "origin" and each.value == EVERYTHING))
        return {each.description: each for each in lists}
