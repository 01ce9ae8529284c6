"""The fields of an experiment's form."""

from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets

from workbench.kernel.errors import WorkbenchError
from workbench.present.controls import row

_BOXES = {bool: widgets.Checkbox, int: widgets.IntText, float: widgets.FloatText, str: widgets.Text}


class Field:
    """A labelled control whose kind follows from its first value.

    Attributes:
        widget: The control.
        boxes: For a dict of options, each option's tick box.
    """

    def __init__(self, name: str, first: Any) -> None:
        self._label = name.replace("_", " ")
        self.boxes: dict[Any, widgets.Checkbox] = {}
        look: dict[str, Any] = {"description": self._label, "style": {"description_width": "initial"}}
        layout = {"width": "auto", "margin": "2px 14px 2px 0"}
        if isinstance(first, Mapping):
            for option, ticked in first.items():
                self.boxes[option] = widgets.Checkbox(
                    bool(ticked), description=str(option), indent=False, layout=layout
                )
            self.widget = row(widgets.Label(f"{self._label}:", layout=layout), *self.boxes.values())
            self.widget.layout.width = "100%"
        elif isinstance(first, list | tuple):
            self.widget = widgets.Dropdown(options=[(str(each), each) for each in first], layout=layout, **look)
        elif type(first) in _BOXES:
            self.widget = _BOXES[type(first)](first, layout=layout | {"width": f"{len(name) * 0.6 + 8}em"}, **look)
        else:
            raise WorkbenchError(
                f"The input '{name}' is a {type(first).__name__}. Give a number, text, a bool, a list of options, "
                "or a dict from options to bools."
            )

    def value(self) -> Any:
        if not self.boxes:
            return self.widget.value
        if not (ticked := [option for option, box in self.boxes.items() if box.value]):
            raise WorkbenchError(f"Tick at least one of the {self._label}.")
        return ticked
