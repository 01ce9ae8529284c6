"""The views that set a against b at each shape, from stored rows or from a paired run."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from workbench.comparing.compare import compare
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Timing
from workbench.present.controls import Choice, Text, row, show
from workbench.present.explorer.at_hand import AtHand
from workbench.present.explorer.catalog import Scene
from workbench.present.explorer.views import View
from workbench.present.figures import style
from workbench.present.figures.gains import UNMATCHED, Match, match_plot, match_settings, match_values
from workbench.present.figures.levels import levels_of, text_of
from workbench.present.figures.metrics import ranking

_BUTTON = "Run a paired comparison"


class Versus(View):
    every_shape = True
    has_metric = False

    def __init__(self, name: str, at_hand: AtHand, redraw: Callable[[], None]) -> None:
        super().__init__(name)
        self._at_hand, self._redraw = at_hand, redraw
        self._match: Match | None = None
        self._paired: dict[Any, pd.DataFrame] = {}
        self._key: Any = None
        self.button = widgets.Button(description=_BUTTON, button_style="primary", layout={"width": "auto"})
        self.button.on_click(self._run)
        self.note = Text()
        self.details = [row(self.button, self.note)]

    def match_of(self, scene: Scene) -> Match | str:
        """Or why there is none."""
        raise NotImplementedError

    def draw(self, scene: Scene) -> style.Plot:
        match = self.match_of(scene)
        show(self.details[0], isinstance(match, Match))
        if isinstance(match, str):
            self.table = pd.DataFrame()
            return style.message_plot(match)
        self._match = match
        chosen = np.concatenate([match.a, match.b])
        self._key = (scene.catalog, scene.settings, match.a_name, match.b_name, *match.rows.index[chosen[chosen >= 0]])
        paired = self._paired.get(self._key)
        self.table = match.frame if paired is None else paired
        try:
            self._variants(match, most=1)
            self.button.disabled = False
            stored = "Stored rows were timed at different moments. Only a paired run gives a verdict."
            self.note.say(stored if paired is None else "Both sides were checked again, then timed in random pairs.")
        except WorkbenchError as error:
            self.button.disabled = True
            self.note.say(f"No paired run is possible. {error}")
        return match_plot(match, "" if self.has_beside else scene.catalog.setting_name(scene.settings[0]), paired)

    def _variants(self, match: Match, most: int | None = None) -> tuple[dict[str, tuple], Timing]:
        """A pair for each shape that has both sides, and how they were timed."""
        complete = np.flatnonzero((match.a >= 0) & (match.b >= 0))[:most]
        pairs = {
            match.shapes[each]: (match.rows.iloc[match.a[each]], match.rows.iloc[match.b[each]]) for each in complete
        }
        if not pairs:
            raise WorkbenchError("No shape has both sides.")
        variants = {shape: tuple(map(self._at_hand.variant, rows)) for shape, rows in pairs.items()}
        timings = {each["timing"] for rows in pairs.values() for each in rows}
        if len(timings) > 1:
            raise WorkbenchError("One side was timed warm and the other cold.")
        return variants, timings.pop()

    def _run(self, _button: object) -> None:
        assert self._match is not None
        key = self._key
        self.button.disabled, self.button.description = True, "Measuring…"
        try:
            variants, timing = self._variants(self._match)
            comparisons = compare(
                lambda shape: variants[shape][0],
                lambda shape: variants[shape][1],
                shapes=[{"shape": shape} for shape in variants],
                timing=timing,
                progress=False,
            )
        except WorkbenchError as error:
            self.note.say(f"The paired run failed. {error}")
            return
        finally:
            self.button.disabled, self.button.description = False, _BUTTON
        self._paired[key] = comparisons.frame.assign(basis="paired run")
        self._redraw()


class TwoValues(Versus):
    has_beside = False

    def __init__(self, at_hand: AtHand, redraw: Callable[[], None]) -> None:
        super().__init__("A/B", at_hand, redraw)
        self.controls = list(map(Choice, ["Parameter", "a", "b", "Other parameters"]))
        self._offered: tuple | None = None

    def match_of(self, scene: Scene) -> Match | str:
        parameter, a, b, others = self.controls
        name = parameter.offer(list(scene.parameters), scene.axes[0])
        for each in self.controls:
            show(each, name is not None)
        if name is None:
            return "No parameter has two values here"
        rows = scene.side(scene.settings[0], every_shape=True, unfiltered=name)[1]
        values = [label for label, _ in scene.parameters[name]]
        if self._offered != (name, values):
            self._offered = (name, values)
            self._suggest(rows, name, values)
        return match_values(rows, name, a.value, b.value, retuned=others.value)

    def _suggest(self, rows: pd.DataFrame, name: str, values: list[str]) -> None:
        """The leading value against the commonest other. A search may have left no pair that differs in that alone."""
        _, a, b, others = self.controls
        a.options = b.options = others.options = ()
        b.offer(values, next(map(text_of, rows[name].iloc[ranking(rows)[:1]]), None))
        levels = levels_of(rows, name)
        commonest = [levels.labels[code] for code in np.argsort(-np.bincount(levels.codes), kind="stable")]
        a.offer(values, next(value for value in (*commonest, *values) if value != b.value))
        is_sparse = UNMATCHED in match_values(rows, name, a.value, b.value).gaps
        others.offer([("the same on both sides", False), ("the best for each side", True)], is_sparse)


class SideBySide(Versus):
    def __init__(self, at_hand: AtHand, redraw: Callable[[], None]) -> None:
        super().__init__("Side by side", at_hand, redraw)

    def match_of(self, scene: Scene) -> Match | str:
        if len(scene.catalog.setting_names()) < 2:
            return "These results have one device and one source. Pass two, as in wb.explore([before, after])"
        if len(scene.settings) < 2:
            return "Choose another device or source under Beside"
        return match_settings(*(scene.side(setting, every_shape=True) for setting in scene.settings))
