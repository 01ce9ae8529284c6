"""The explorer: selectors, a choice of views, one figure, and export."""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel
from workbench.kernel.source import FilePath
from workbench.present.controls import Choice, FigureBox, Text, row, settings_text, show
from workbench.present.explorer.at_hand import AtHand
from workbench.present.explorer.catalog import Scene
from workbench.present.explorer.selectors import Selectors
from workbench.present.explorer.sources import gather
from workbench.present.explorer.table import Table
from workbench.present.explorer.versus import SideBySide, TwoValues
from workbench.present.explorer.views import View, figure_views
from workbench.present.figures.style import Plot, message_plot
from workbench.scoreboard.ceilings import Ceilings
from workbench.store.formats.exports import as_csv, write_by_suffix

_PICTURES = ("png", "svg", "pdf")


def explore(
    results: Any,
    *,
    view: str = "Heat map",
    kernels: Sequence[Kernel] = (),
    ceilings: Mapping[str, Ceilings] | None = None,
) -> "Explorer":
    """Widgets over a run, a sweep, a results folder or file, a frame, or a list of those.

    A list of two, such as before and after an edit, opens side by side.

    view: the one to open at, which is also the figure left where widgets can't run.
    kernels: those behind stored rows, so that a paired run can start. A run or a sweep brings its own.
    ceilings: for the roofline, by name, of devices that aren't at hand.
    """
    frame, runs = gather(results)
    at_hand = AtHand(runs, [kernels] if isinstance(kernels, Kernel) else kernels)
    is_pair = isinstance(results, list | tuple) and len(results) == 2
    return Explorer(frame, at_hand, ceilings, view=view, start_beside=is_pair)


class Explorer(FigureBox):
    """`figure` and `table` are what it shows now."""

    def __init__(
        self,
        frame: pd.DataFrame,
        at_hand: AtHand,
        ceilings: Mapping[str, Ceilings] | None,
        *,
        view: str,
        start_beside: bool,
    ) -> None:
        super().__init__()
        views = [*figure_views(ceilings), Table(), TwoValues(at_hand, self.redraw), SideBySide(at_hand, self.redraw)]
        self.views = {each.name: each for each in views}
        if view not in self.views:
            raise WorkbenchError(f"There is no view '{view}': the choices are {', '.join(self.views)}.")
        self.tabs = widgets.ToggleButtons(
            options=list(self.views), value=view, style={"button_width": "auto"}, layout={"margin": "8px 0 4px"}
        )
        self.selectors = Selectors(frame, self.redraw_on, start_beside=start_beside)
        self.note, self.saved = Text(), Text()
        self.buttons = {kind: self._export_button(kind) for kind in (*_PICTURES, "csv")}
        self._is_empty = frame.empty
        self._controls, self._details = row(), widgets.VBox()
        above = [*self.selectors.rows, self.tabs, self._controls]
        below = [self._details, row(self.note, *self.buttons.values(), self.saved)]
        self.children = [self.image] if frame.empty else [*above, self.image, *below]
        self.redraw_on(self.tabs, *(control for each in views for control in each.controls))
        self.redraw()

    @property
    def view(self) -> View:
        return self.views[self.tabs.value]

    @property
    def table(self) -> pd.DataFrame:
        return self.view.table

    def export(self, path: FilePath) -> Path:
        """Writes the figure (`.png`, `.svg`, `.pdf`) or the rows behind it (`.csv`)."""
        pictures = {f".{kind}": partial(self.figure.as_bytes, kind, dpi=200) for kind in _PICTURES}
        return write_by_suffix(path, {**pictures, ".csv": lambda: as_csv(self.table).encode()})

    def _draw(self) -> Plot:
        if self._is_empty:
            return message_plot("There are no results to show. wb.tune and wb.sweep make some")
        view, scene = self.view, self.selectors.scene()
        self.selectors.shape.disabled = view.every_shape
        self.selectors.metric.disabled = not view.has_metric
        self.selectors.beside.disabled = not view.has_beside
        self._controls.children, self._details.children = view.controls, view.details
        show(self._controls, bool(view.controls))
        self.saved.say("")
        try:
            figure = view.draw(scene)
        except WorkbenchError as error:
            figure = message_plot(str(error))
        self.note.say(_note(view, scene))
        return figure

    def _caption(self) -> str:
        if self._is_empty:
            return ""
        own = [each for each in self.view.controls if isinstance(each, Choice)]
        return settings_text([each for each in (*self.selectors.main, *own) if len(each.options) > 1])

    def _export_button(self, kind: str) -> widgets.Button:
        what = "the rows behind this figure" if kind == "csv" else "this figure"
        button = widgets.Button(
            description=kind.upper(),
            icon="download",
            tooltip=f"Save {what} beside the notebook",
            layout={"width": "auto"},
        )
        button.on_click(lambda _: self._save(kind))
        return button

    def _save(self, kind: str) -> None:
        """Under a new name each time: nothing is overwritten."""
        stem = re.sub(r"\W+", "-", f"{self.selectors.kernel.label[:60]} {self.view.name}".lower()).strip("-")
        path = next(path for number in itertools.count(1) if not (path := Path(f"{stem}-{number}.{kind}")).exists())
        try:
            self.saved.say(f"Saved {self.export(path)}")
        except WorkbenchError as error:
            self.saved.say(str(error))


def _note(view: View, scene: Scene) -> str:
    table, catalog = view.table, scene.catalog
    parts = []
    if "status" in table:
        parts.append(f"{len(table):,} of {len(catalog.rows):,} rows, {(table['status'] != 'ok').sum():,} failed.")
        if "checked" in table and (unchecked := ((table["status"] == "ok") & (table["checked"] == 0)).sum()):
            parts.append(f"{unchecked:,} were not checked against a reference.")
    if catalog.repeats:
        parts.append(f"{catalog.repeats:,} earlier measurements of the same configurations are left out.")
    if view.has_beside and not view.every_shape:
        absent = [each for each in scene.settings[1:] if not (catalog.settings[table.index] == each).any()]
        parts += [f"{catalog.setting_name(each)} has no such rows." for each in absent]
    return " ".join(parts)
