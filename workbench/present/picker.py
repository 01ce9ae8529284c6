"""A figure with drop-down lists that choose its rows."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as widgets
import pandas as pd

from workbench.present.figures.style import Plot

EVERYTHING = "all"


def pick(draw: Callable[[pd.DataFrame], Plot], frame: pd.DataFrame, **columns: str) -> "Picker":
    """`pick(draw, frame, Device="origin", Type="dtype")` has a list for each column, under the given label.

    Each list offers what the ones before it leave. The one for `origin` starts at "all", which shows live
    and recorded rows side by side. Where widgets can't run, the first figure is shown.
    """
    return Picker(draw, frame, columns)


class Picker(widgets.VBox):
    def __init__(self, draw: Callable[[pd.DataFrame], Plot], frame: pd.DataFrame, columns: Mapping[str, str]) -> None:
        self._draw = draw
        self._frame = frame
        self._updating = False
        self.lists = {
            column: widgets.Dropdown(
                description=label, layout={"width": "auto"}, style={"description_width": "initial"}
            )
            for label, column in columns.items()
        }
        self._image = widgets.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})
        self._update()
        for each in self.lists.values():
            each.observe(self._update, "value")
        super().__init__([widgets.HBox(list(self.lists.values()), layout={"flex_flow": "row wrap"}), self._image])

    def _update(self, _change: object = None) -> None:
        if self._updating:
            return
        self._updating = True
        try:
            rows = self._frame
            for column, choices in self.lists.items():
                texts = rows[column].astype(str)
                options = [EVERYTHING] * (column == "origin") + list(texts.unique())
                kept = choices.value if choices.value in options else next(iter(options), None)
                choices.options, choices.value = options, kept
                rows = rows if kept == EVERYTHING else rows[texts == kept]
            self.figure = self._draw(rows)
            self._image.value = self.figure.as_bytes("png")
        finally:
            self._updating = False

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**options), **self.figure._repr_mimebundle_()}
