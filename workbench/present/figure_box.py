"""The base of the picker, the experiment panel and the explorer: controls round one figure."""

import base64
import html
import itertools
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ipywidgets as widgets
import pandas as pd
from IPython.display import DisplayHandle, display

from workbench.present.canvas import Canvas
from workbench.present.figures.style import Plot, page_form, still_of
from workbench.present.page_output import is_report

# A page holds a figure for each choice of its lists, up to this many.
MOST_PAGE_CHOICES = 60
# While the widget lives, the saved picture is hidden. Once it is gone, so is JupyterLab's message that it is missing.
_LIVE_OR_SAVED = """<style>
body:has(.live-{id}) .saved-{id}, .jp-OutputArea-child:has(.live-{id}) + .jp-OutputArea-child:has(.saved-{id}),
.jp-OutputArea-child:has(+ .jp-OutputArea-child .saved-{id}):not(:has(.live-{id})) {{ display: none }}
</style><div class="saved-{id} tex2jax_ignore mathjax_ignore">{text}
<img src="data:image/png;base64,{png}" alt="{title}" style="max-width: 100%">
<p style="opacity: 0.7">{caption}Run the cell again to use its controls.</p></div>"""


class FigureBox(widgets.VBox):
    """Controls and one figure, which is replaced in place.

    A widget dies with its Python process, so the notebook also gets the figure as an ordinary output, which is saved.

    Attributes:
        figure: The matplotlib Figure that is shown now.
    """

    figure: Plot

    def __init__(self, on_click: Callable[[pd.DataFrame], None] | None = None) -> None:
        super().__init__()
        self.canvas = Canvas(on_click)
        self._id = secrets.token_hex(6)
        self._saved_output: DisplayHandle | None = None
        self._lock = threading.RLock()
        self._updating = False
        self.add_class(f"live-{self._id}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.canvas.title}>"

    def redraw(self, _change: object = None) -> None:
        """Brings the controls and the figure up to date."""
        with self._lock:
            if self._updating:  # it is `_settle` or `_draw` that is setting a control
                return
            self._updating = True
            try:
                self._settle()
                self.figure = self._draw()
                self.canvas.show(self.figure)
                self._drawn()
            finally:
                self._updating = False
            if self._saved_output:
                self._saved_output.update(self._saved_form(), raw=True)

    def redraw_on(self, *controls: widgets.Widget) -> None:
        """Redraws whenever one of these changes. @private"""
        for control in controls:
            control.observe(self.redraw, "value")

    def _settle(self) -> None:
        """Makes each list offer what the lists before it leave."""
        raise NotImplementedError

    def _draw(self) -> Plot:
        raise NotImplementedError

    def _drawn(self) -> None:
        """Runs once the new figure is shown."""

    def _caption(self) -> str:
        """Says what the controls are set to."""
        raise NotImplementedError

    def _saved_text(self) -> str:
        """Returns HTML to keep above the saved figure."""
        return ""

    def _page_lists(self) -> dict[str, Any]:
        """Returns, by label, the lists that still work on a report's page."""
        raise NotImplementedError

    def _page_positions(self, choice: Any) -> Sequence[int]:
        """Returns the positions of the options that a page offers."""
        return [choice.index] if choice.disabled else range(len(choice.options))

    def _ipython_display_(self) -> None:
        if is_report():
            data, metadata = still_of(self.figure, png=self.canvas.png, page=self._page_form())
            display(data, metadata=metadata, raw=True)
        else:
            display(super()._repr_mimebundle_() | {"text/plain": ""}, raw=True)
            self._saved_output = display(self._saved_form(), raw=True, display_id=self._id)

    def _saved_form(self) -> dict[str, Any]:
        png, caption = base64.b64encode(self.canvas.png).decode(), self._caption()
        facts = {"title": html.escape(self.canvas.title), "caption": html.escape(caption + ". " * bool(caption))}
        shown = _LIVE_OR_SAVED.format(id=self._id, png=png, text=self._saved_text(), **facts)
        return {"text/plain": self.canvas.title, "image/png": png, "text/html": shown}

    def _page_form(self) -> dict[str, Any]:
        """Draws the figure for every choice of the lists, the present one first."""
        lists = self._page_lists()
        start = [each.value for each in lists.values()]
        with self._lock:
            self._updating = True
            try:
                settings = self._each_setting(list(lists.values()))
                choices = [
                    {"values": [[each.index, each.label or ""] for each in lists.values()], **page_form(self._draw())}
                    for _ in itertools.islice(settings, MOST_PAGE_CHOICES)
                ]
                is_whole = not any(True for _ in settings)
                for each, value in zip(lists.values(), start, strict=True):
                    each.value = value
                    self._settle()
            finally:
                self._updating = False
        note = "" if is_whole else f"This page holds {MOST_PAGE_CHOICES} of the choices. The notebook has them all."
        return {"labels": list(lists), "choices": choices, "note": note}

    def _each_setting(self, lists: Sequence[Any]) -> Iterator[None]:
        if not lists:
            yield
            return
        first = lists[0].index
        for position in [first, *(each for each in self._page_positions(lists[0]) if each != first)]:
            lists[0].index = position
            self._settle()
            yield from self._each_setting(lists[1:])
        lists[0].index = first
