"""The configurations that the user has clicked: their details, and of two, a paired comparison and their builds."""

from collections.abc import Callable, Hashable

import ipywidgets as widgets
import pandas as pd

from workbench.comparing.compare import compare, compare_builds
from workbench.kernel.errors import WorkbenchError
from workbench.present import figures
from workbench.present.canvas import Canvas
from workbench.present.controls import Text, row, show
from workbench.present.explorer.variants import VariantFinder
from workbench.present.figures import style
from workbench.present.figures.levels import NOT_SET, text_of
from workbench.present.tooltips import tooltip

_BUTTON = "Compare a and b, paired"
_MOST_LOG_CHARACTERS = 100_000
_FACTS = {
    "phase": "failed during",
    "checked": "checked",
    "confirmed": "confirmed",
    "max_error": "max. error",
    "source": "source",
    "driver": "driver",
    "measured_at": "measured",
}


class Selection(widgets.VBox):
    """Holds up to two rows, called a and b.

    Attributes:
        chosen: Each row, as a frame of one row.
    """

    def __init__(self, variants: VariantFinder, on_change: Callable[[], None]) -> None:
        super().__init__()
        self._variants, self._on_change = variants, on_change
        self.chosen: list[pd.DataFrame] = []
        self.canvases, self.notes = [Canvas(), Canvas()], [Text(), Text()]
        look = {"flex": "1 1 24em", "max_width": "44em", "min_width": "0"}
        self._cards = [widgets.VBox(each, layout=look) for each in zip(self.canvases, self.notes, strict=True)]
        self.button = widgets.Button(description=_BUTTON, button_style="primary", layout={"width": "auto"})
        self.button.on_click(self._run)
        self.builds_button = widgets.Button(description="Set their builds side by side", layout={"width": "auto"})
        self.builds_button.on_click(self._show_builds)
        self.builds = widgets.HTML()
        self._clear_button = widgets.Button(description="Clear", layout={"width": "auto"})
        self._clear_button.on_click(lambda _: self._choose([]))
        self.result = Text()
        cards = widgets.HBox(self._cards, layout={"flex_flow": "row wrap"})
        self.children = [row(self.button, self.builds_button, self._clear_button, self.result), self.builds, cards]
        self.clear()

    @property
    def names(self) -> dict[Hashable, str]:
        """The chosen rows' names, by index label."""
        return {each.index[0]: name for each, name in zip(self.chosen, "ab", strict=False)}

    def toggle(self, clicked: pd.DataFrame) -> None:
        """Selects a row, or drops it if it is selected. A third row takes the place of b."""
        others = [each for each in self.chosen if each.index[0] != clicked.index[0]]
        self._choose(others if len(others) < len(self.chosen) else [*others[:1], clicked])

    def clear(self) -> None:
        self.chosen = []
        self._update()

    def _choose(self, chosen: list[pd.DataFrame]) -> None:
        self.chosen = chosen
        self._update()
        self._on_change()

    def _update(self) -> None:
        for at, (card, canvas, notes) in enumerate(zip(self._cards, self.canvases, self.notes, strict=True)):
            show(card, at < len(self.chosen))
            if at < len(self.chosen):
                show(canvas, (figure := figures.samples(self.chosen[at])).axes[0].has_data())
                canvas.show(figure)
                notes.say(f"{'ab'[at]}: {_notes(self.chosen[at])}", verbatim=True)
        show(self.button, len(self.chosen) == 2)
        show(self.builds_button, len(self.chosen) == 2)
        self.builds.value = ""
        show(self._clear_button, bool(self.chosen))
        hints = ["Click a point, cell or row for its details.", "Click another to compare the two.", ""]
        self.result.say(hints[len(self.chosen)])
        if len(self.chosen) == 2:
            try:
                self._variants.pair(*(each.iloc[0] for each in self.chosen))
                self.button.disabled = False
            except WorkbenchError as error:
                self.button.disabled = True
                self.result.say(f"No paired run is possible. {error}")

    def _run(self, _button: object) -> None:
        self.button.disabled, self.button.description = True, "Measuring…"
        try:
            a, b, timing = self._variants.pair(*(each.iloc[0] for each in self.chosen))
            self.result.say(f"{compare(a, b, timing=timing).finding}.")
        except WorkbenchError as error:
            self.result.say(f"The paired run failed. {error}")
        finally:
            self.button.disabled, self.button.description = False, _BUTTON

    def _show_builds(self, _button: object) -> None:
        try:
            self.builds.value = compare_builds(
                *(self._variants.variant(each.iloc[0]) for each in self.chosen)
            )._repr_html_()
        except WorkbenchError as error:
            self.result.say(f"The builds can't be shown. {error}")


def _notes(rows: pd.DataFrame) -> str:
    facts = {name: text for name, value in rows.iloc[0].items() if (text := text_of(value)) not in ("", NOT_SET)}
    summary = tooltip(rows.assign(message="see below"))
    parts = [summary, " · ".join(f"{label}: {facts[name]}" for name, label in _FACTS.items() if name in facts)]
    for title, name in (("Message", "message"), ("Build log", "build_log")):
        parts.append(
            f"{title}:\n{style.shortened(facts[name], _MOST_LOG_CHARACTERS)}" if name in facts else f"{title}: none"
        )
    return "\n\n".join(parts)
