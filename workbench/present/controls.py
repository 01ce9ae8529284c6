"""Small widgets that the picker, the experiment panel and the explorer share."""

import html
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

EVERYTHING = "all"


class Choice(widgets.Dropdown):
    """A labelled drop-down list."""

    options: Sequence[Any]
    value: Any

    def __init__(self, label: str) -> None:
        layout = {"width": "auto", "max_width": "28em", "margin": "2px 14px 2px 0"}
        super().__init__(description=label, layout=layout, style={"description_width": "initial"})

    def offer(self, options: Sequence[Any], default: Any = None, *, fewest: int = 1) -> Any:
        """Sets the options and returns the value, which stays if it can. With under `fewest` options the list hides."""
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
        super().__init__(layout={"margin": "2px 14px 2px 4px"})

    def say(self, text: str, *, verbatim: bool = False) -> None:
        look = "font-family: monospace; white-space: pre-wrap; max-height: 22em; overflow: auto; line-height: 1.35"
        tag = f"<div class='tex2jax_ignore mathjax_ignore' style='{look if verbatim else 'opacity: 0.8'}'>"
        self.value = f"{tag}{html.escape(text)}</div>"
        show(self, bool(text))


def row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center"})


def show(widget: widgets.Widget, shown: bool) -> None:
    widget.layout.display = None if shown else "none"


def settings_text(choices: Sequence[Choice]) -> str:
    """Says what the visible lists are set to."""
    live = (each for each in choices if each.layout.display != "none" and not each.disabled)
    return " · ".join(f"{each.description}: {each.label}" for each in live)
