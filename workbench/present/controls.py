"""What the picker and the explorer are made of."""

import html
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from workbench.present.figures.style import Plot

EVERYTHING = "all"
# In an output's metadata, where a report finds what a still figure was set to.
CAPTION_KEY = "workbench_caption"


class Choice(widgets.Dropdown):
    options: Sequence[Any]
    value: Any

    def __init__(self, label: str) -> None:
        layout = {"width": "auto", "max_width": "28em", "margin": "2px 14px 2px 0"}
        super().__init__(description=label, layout=layout, style={"description_width": "initial"})

    def offer(self, options: Sequence[Any], default: Any = None, *, fewest: int = 1) -> Any:
        """Keeps the value if it is still on offer, and returns it. Hidden with under `fewest` options."""
        values = [option[1] if isinstance(option, tuple) else option for option in options]
        kept = next((value for value in (self.value, default, *values) if value in values), None)
        if tuple(options) != tuple(self.options):
            self.options = options
        self.value = kept
        show(self, len(options) >= fewest)
        return kept


class Text(widgets.HTML):
    """Shows plain text, whatever markup it holds."""

    def __init__(self) -> None:
        super().__init__(layout={"margin": "2px 14px 2px 0"})

    def say(self, text: str, *, verbatim: bool = False) -> None:
        look = "font-family: monospace; white-space: pre-wrap; max-height: 22em; overflow: auto; line-height: 1.35"
        tag = f"<div class='tex2jax_ignore mathjax_ignore' style='{look if verbatim else 'opacity: 0.8'}'>"
        self.value = f"{tag}{html.escape(text)}</div>"
        show(self, bool(text))


class FigureBox(widgets.VBox):
    """Controls and one image, which is replaced in place. Where widgets can't run, it leaves the figure."""

    figure: Plot

    def __init__(self) -> None:
        super().__init__()
        self.image = widgets.Image(
            format="png", layout={"max_width": "100%", "align_self": "flex-start", "margin": "8px 0"}
        )
        self._updating = False

    def redraw(self, _change: object = None) -> None:
        if self._updating:  # `_draw` is setting the controls
            return
        self._updating = True
        try:
            self.figure = self._draw()
            self.image.value = self.figure.as_bytes("png")
        finally:
            self._updating = False

    def redraw_on(self, *controls: widgets.Widget) -> None:
        for control in controls:
            control.observe(self.redraw, "value")

    def _draw(self) -> Plot:
        """Brings the controls up to date too."""
        raise NotImplementedError

    def _caption(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        still = {
            "text/plain": self.figure.get_suptitle(),
            "image/png": bytes(self.image.value),
            "image/svg+xml": self.figure.as_bytes("svg").decode(),
        }
        return super()._repr_mimebundle_(**options) | still, {CAPTION_KEY: self._caption()}


def row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def show(widget: widgets.Widget, shown: bool) -> None:
    widget.layout.display = None if shown else "none"


def settings_text(choices: Sequence[Choice]) -> str:
    live = (each for each in choices if each.layout.display != "none" and not each.disabled)
    return " · ".join(f"{each.description}: {each.label}" for each in live)
