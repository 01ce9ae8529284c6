"""The view that explains the leading configuration, by measuring the changes round it."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import pandas as pd

from workbench.explaining.explain import explain
from workbench.explaining.explanation import Explanation
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.lambdas import describe
from workbench.present.controls import Text, row
from workbench.present.explorer.catalog import Scene
from workbench.present.explorer.variants import VariantFinder
from workbench.present.explorer.views import View
from workbench.present.figures import style
from workbench.present.figures.metrics import ranking, why_empty
from workbench.present.figures.slowdowns import slowdowns
from workbench.tuning.run import Run

_BUTTON = "Explain the winner"


class Explain(View):
    has_metric = False
    has_beside = False

    def __init__(self, finder: VariantFinder, redraw: Callable[[], None]) -> None:
        super().__init__("Explain")
        self._finder, self._redraw = finder, redraw
        self._explained: dict[Any, Explanation] = {}
        self._rows = pd.DataFrame()
        self._key: Any = None
        self.button = widgets.Button(description=_BUTTON, button_style="primary", layout={"width": "auto"})
        self.button.on_click(self._run)
        self.note = Text()
        self.details = [row(self.button), self.note]

    def draw(self, scene: Scene) -> style.Plot:
        self.table, self.button.disabled = pd.DataFrame(), True
        self.note.say("")
        rows = scene.side(scene.settings[0])[1]
        if not len(leading := ranking(rows)[:1]):
            return style.message_plot(why_empty(rows))
        # Those that hung or crashed come along, so that they aren't run again.
        self._rows = pd.concat([rows.iloc[leading], rows[rows["status"].isin(["timeout", "crashed"])]])
        self._key = (scene.catalog, self._rows.index[0])
        config = describe(self._finder.variant(self._rows.iloc[0]).config)
        self.button.disabled = False
        if (found := self._explained.get(self._key)) is None:
            return style.message_plot(f"The button times each change round {config or 'the winner'}, and profiles it")
        self.table = found.frame
        self.note.say("\n".join([*found.sentences, *(found.profile.gaps if found.profile else ())]), verbatim=True)
        return slowdowns(found.frame)

    def _run(self, _button: object) -> None:
        key, rows = self._key, self._rows
        self.button.disabled, self.button.description = True, "Measuring…"
        try:
            self._explained[key] = explain(self._run_of(rows), timing=rows["timing"].iloc[0], progress=False)
        except WorkbenchError as error:
            self.note.say(f"Explaining failed. {error}")
            return
        finally:
            self.button.disabled, self.button.description = False, _BUTTON
        self._redraw()

    def _run_of(self, rows: pd.DataFrame) -> Run:
        winner = self._finder.variant(rows.iloc[0])
        configs = tuple(self._finder.config(winner.kernel, each) for _, each in rows.iterrows())
        assert not isinstance(winner.device, str)
        return Run(rows.assign(best=rows.index == rows.index[0]), configs, winner.kernel, winner.device)
