"""The explorer: lists that choose rows, a tab for each view, one figure, and buttons to export it."""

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
from workbench.present.controls import Choice, Text, row, settings_text, show
from workbench.present.explorer.catalog import Scene
from workbench.present.explorer.explaining import Explain
from workbench.present.explorer.selection import Selection
from workbench.present.explorer.selectors import Selectors
from workbench.present.explorer.sources import gather
from workbench.present.explorer.table import Table
from workbench.present.explorer.variants import VariantFinder
from workbench.present.explorer.versus import SideBySide, TwoValues, Versus
from workbench.present.explorer.views import View, figure_views
from workbench.present.figure_box import FigureBox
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
    """Opens widgets for browsing results. Hover over a point for its time, and click it for its samples and build log.

    Args:
        results: A run, a sweep, a results folder, another tuner's file, a frame, or a list of those. A list of two,
            such as `[before, after]`, opens side by side.
        view: The tab to open at: "Heat map", "Curves", "Parallel", "Importance", "Progress", "Shapes", "Roofline",
            "Table", "A/B", "Side by side" or "Explain".
        kernels: The kernels behind stored rows, which a paired comparison needs. A run or a sweep brings its own.
        ceilings: For the roofline, by device name, the ceilings of devices that are not on this machine.
    """
    frame, runs = gather(results)
    finder = VariantFinder(runs, [kernels] if isinstance(kernels, Kernel) else kernels)
    is_pair = isinstance(results, list | tuple) and len(results) == 2
    return Explorer(frame, finder, ceilings, view=view, start_beside=is_pair)


class Explorer(FigureBox):
    """The widget that `explore` returns.

    Attributes:
        figure: The matplotlib Figure that is shown now.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        finder: VariantFinder,
        ceilings: Mapping[str, Ceilings] | None,
        *,
        view: str,
        start_beside: bool,
    ) -> None:
        super().__init__(self._select)
        self.selection = Selection(finder, self._show_selection)
        self._scene: Scene | None = None
        views = [
            *figure_views(ceilings),
            Table(self.selection),
            TwoValues(finder, self.redraw),
            SideBySide(finder, self.redraw),
            Explain(finder, self.redraw),
        ]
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
        below = [self._details, row(self.note, *self.buttons.values(), self.saved), self.selection]
        self.children = [self.canvas] if frame.empty else [*above, self.canvas, *below]
        self.redraw_on(self.tabs, *(control for each in views for control in each.controls))
        self.redraw()

    @property
    def view(self) -> View:
        """The tab that is open."""
        return self.views[self.tabs.value]

    @property
    def table(self) -> pd.DataFrame:
        """The rows behind the figure."""
        return self.view.table

    def export(self, path: FilePath) -> Path:
        """Writes the figure (`.png`, `.svg`, `.pdf`) or the rows behind it (`.csv`)."""
        pictures = {f".{kind}": partial(self.figure.as_bytes, kind, dpi=200) for kind in _PICTURES}
        return write_by_suffix(path, {**pictures, ".csv": lambda: as_csv(self.table).encode()})

    def _settle(self) -> None:
        if self._is_empty:
            return
        earlier, self._scene = self._scene, self.selectors.scene()
        if earlier and earlier.catalog is not self._scene.catalog:
            self.selection.clear()
        self.selectors.shape.disabled = self.view.every_shape
        self.selectors.metric.disabled = not self.view.has_metric
        self.selectors.beside.disabled = not self.view.has_beside

    def _draw(self) -> Plot:
        view, scene = self.view, self._scene
        if scene is None:
            return message_plot("There are no results to show. wb.tune and wb.sweep make some")
        self._controls.children, self._details.children = view.controls, view.details
        show(self._controls, bool(view.controls))
        self.saved.say("")
        try:
            figure = view.draw(scene)
        except WorkbenchError as error:
            figure = message_plot(str(error))
        self.note.say(_note(view, scene))
        return figure

    def _drawn(self) -> None:
        self.canvas.ring(self.selection.names)
        show(self.canvas, not (isinstance(self.view, Table) and self.selection.chosen))
        show(self.selection, not isinstance(self.view, Versus | Explain))

    def _select(self, clicked: pd.DataFrame) -> None:
        if self._scene and "status" in clicked:
            self.selection.toggle(self._scene.catalog.rows.loc[clicked.index])

    def _show_selection(self) -> None:
        if isinstance(self.view, Table):
            self.redraw()
        else:
            self._drawn()

    def _page_lists(self) -> dict[str, Any]:
        lists = (self.selectors.kernel, self.selectors.device, self.selectors.source)
        chosen = {each.description: each for each in lists} | {"View": self.tabs, "Shape": self.selectors.shape}
        return {} if self._is_empty else chosen

    def _page_positions(self, choice: Any) -> Sequence[int]:
        """A page leaves out the table, the views that would measure the device, and a side-by-side of one side."""
        if choice is not self.tabs:
            return super()._page_positions(choice)
        left_out = ["Table", "Roofline", "Explain", *["Side by side"] * (len(self.selectors.beside.options) < 2)]
        return [at for at, name in enumerate(self.views) if name not in left_out]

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
        """Saves under a new name each time, so that nothing is overwritten."""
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
