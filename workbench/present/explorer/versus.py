"""The views that compare a with b at each shape, from stored rows or from a paired run."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from workbench.comparing.compare import compare
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Timing
from workbench.present.controls import Choice, Text, row, show
from workbench.present.explorer.catalog import Scene
from workbench.present.explorer.variants import VariantFinder
from workbench.present.explorer.views import View
from workbench.present.figures import style
from workbench.present.figures.gains import UNMATCHED, Match, match_plot, match_settings, match_values
from workbench.present.figures.levels import levels_of, text_of
from workbench.present.figures.metrics import ranking

_BUTTON = "Run a paired comparison"


class Versus(View):
    every_shape = True
    has_metric = False

    def __init__(self, name: str, finder: VariantFinder, redraw: Callable[[], None]) -> None:
        super().__init__(name)
        self._finder, self._redraw = finder, redraw
        self._match: Match | None = None
        self._paired: dict[Any, pd.DataFrame] = {}
        self._key: Any = None
        self.button = widgets.Button(description=_BUTTON, button_style="primary", layout={"width": "auto"})
        self.button.on_click(self._run)
        self.note = Text()
        self.details = [row(self.button, self.note)]

    def match_of(self, scene: Scene) -> Match | str:
        """Returns the rows to compare, or the reason why there are none."""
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
        """Returns the two variants of each shape that has both sides, and their cache state."""
        complete = np.flatnonzero((match.a >= 0) & (match.b >= 0))[:most]
        pairs = {
            match.shapes[each]: (match.rows.iloc[match.a[each]], match.rows.iloc[match.b[each]]) for each in complete
        }
        if not pairs:
            raise WorkbenchError("No shape has both sides.")
        found = {shape: self._finder.pair(*rows) for shape, rows in pairs.items()}
        return {shape: each[:2] for shape, each in found.items()}, next(iter(found.values()))[2]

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

    def __init__(self, finder: VariantFinder, redraw: Callable[[], None]) -> None:
        super().__init__("A/B", finder, redraw)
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
        """Starts at the best value against the commonest other. If no pair differs in that alone, each is retuned."""
        _, a, b, others = self.controls
        a.options = b.options = others.options = ()
        b.offer(values, next(map(text_of, rows[name].iloc[ranking(rows)[:1]]), None))
        levels = levels_of(rows, name)
        commonest = [levels.labels[code] for code in np.argsort(-np.bincount(levels.codes), kind="stable")]
        a.offer(values, next(value for value in (*commonest, *values) if value != b.value))
        is_sparse = UNMATCHED in match_values(rows, name, a.value, b.value).gaps
        others.offer([("the same on both sides", False), ("the best for each side", True)], is_sparse)


class SideBySide(Versus):
    def __init__(self, finder: VariantFinder, redraw: Callable[[], None]) -> None:
        super().__init__("Side by side", finder, redraw)

    def match_of(self, scene: Scene) -> Match | str:
        if len(scene.catalog.setting_names()) < 2:
            return "These results have one device and one source. Pass two, as in wb.explore([before, after])"
        settings = (
            scene.settings if len(scene.settings) > 1 else (scene.catalog.nearest(scene.settings[0]), *scene.settings)
        )
        in_order = sorted(settings, key=scene.catalog.rank)
        return match_settings(*(scene.side(setting, every_shape=True) for setting in in_order))
