"""The explorer's views that consist of a figure and a few lists."""

from collections.abc import Callable, Mapping

import ipywidgets as widgets
import pandas as pd

from workbench.present import figures
from workbench.present.controls import Choice
from workbench.present.explorer.catalog import Scene
from workbench.present.figures.style import Plot
from workbench.scoreboard.ceilings import Ceilings

NONE = "none"


class View:
    """One tab of the explorer. Its `controls` go above the figure and redraw it, and its `details` go under it."""

    every_shape = False
    has_metric = True
    has_beside = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.controls: list[widgets.Widget] = []
        self.details: list[widgets.Widget] = []
        self.table = pd.DataFrame()
        """The rows behind the last figure."""

    def draw(self, scene: Scene) -> Plot:
        self.table = scene.rows(every_shape=self.every_shape)
        return self.figure_of(self.table, scene)

    def figure_of(self, rows: pd.DataFrame, scene: Scene) -> Plot:
        raise NotImplementedError


class Plain(View):
    def __init__(self, name: str, draw: Callable[..., Plot], *, every_shape: bool = False, has_metric: bool = True):
        super().__init__(name)
        self._draw, self.every_shape, self.has_metric = draw, every_shape, has_metric

    def figure_of(self, rows: pd.DataFrame, scene: Scene) -> Plot:
        return self._draw(rows, metric=scene.metric) if self.has_metric else self._draw(rows)


class OverParameters(View):
    """A figure over one parameter and, if there is another, a second."""

    def __init__(self, name: str, draw: Callable[..., Plot], first: str, second: str) -> None:
        super().__init__(name)
        self._draw = draw
        self.controls = [Choice(first), Choice(second)]

    def figure_of(self, rows: pd.DataFrame, scene: Scene) -> Plot:
        names = list(scene.parameters) or scene.axes
        first = self.controls[0].offer(names, scene.axes[0])
        others = [name for name in names if name != first]
        likeliest = next((name for name in scene.axes if name in others), None)
        second = self.controls[1].offer([*others, NONE], likeliest, fewest=2)
        return self._draw(rows, first, None if second == NONE else second, scene.metric)


def figure_views(ceilings: Mapping[str, Ceilings] | None) -> list[View]:
    return [
        OverParameters("Heat map", lambda rows, x, y, by: figures.heat_map(rows, x, y, metric=by), "Across", "Up"),
        OverParameters(
            "Curves", lambda rows, x, each, by: figures.time_against(rows, x, lines=each, metric=by), "Across", "Lines"
        ),
        Plain("Parallel", figures.parallel_coordinates),
        Plain("Importance", figures.importance, has_metric=False),
        Plain("Progress", figures.progress),
        Plain("Shapes", figures.scaling, every_shape=True),
        Plain("Roofline", lambda rows: figures.roofline(rows, ceilings=ceilings), every_shape=True, has_metric=False),
    ]
