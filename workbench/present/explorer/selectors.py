"""The lists that choose a kernel, a device, a source, a shape, a metric and parameters' values."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from workbench.present.controls import EVERYTHING, Choice, row, show
from workbench.present.explorer.catalog import Catalog, Scene, options_among
from workbench.present.figures.levels import NOT_SET, Levels, levels_of
from workbench.present.figures.problems import SIDE_COLUMN, parameters_of

_NOTHING = -1


class Selectors:
    """Each list offers what the ones before it leave, and starts at what was measured last."""

    def __init__(self, frame: pd.DataFrame, watch: Callable[..., None], *, start_beside: bool) -> None:
        self._frame, self._start_beside = frame, start_beside
        self._kernels = Levels(
            np.zeros(len(frame), int), [" and ".join(map(str, frame.get("kernel", pd.Series()).unique()))]
        )
        if "kernel" in frame and SIDE_COLUMN not in frame:
            self._kernels = levels_of(frame, "kernel")
        self._catalogs: dict[int, Catalog] = {}
        self._catalog: Catalog | None = None
        names = ["Kernel", "Device", "Source", "Beside", "Shape", "Metric"]
        self.main = self.kernel, self.device, self.source, self.beside, self.shape, self.metric = [*map(Choice, names)]
        tuned = dict.fromkeys([*parameters_of(frame), *frame.attrs.get("parameters", ())])
        self.filters = {name: Choice(name) for name in tuned}
        self.rows = [row(*self.main), row(*self.filters.values())]
        watch(*self.main, *self.filters.values())

    def scene(self) -> Scene:
        catalog = self._chosen_catalog()
        among = np.ones(len(catalog.rows), bool)
        for choice, levels, fewest in ((self.device, catalog.devices, 1), (self.source, catalog.versions, 2)):
            default = levels.codes[np.argmax(among)] if self._start_beside else catalog.latest(levels.codes, among)
            among &= levels.codes == choice.offer(options_among(levels, among), int(default), fewest=fewest)
        setting = int(catalog.settings[np.argmax(among)])
        others = [option for option in catalog.setting_names() if option[1] != setting]
        default = others[0][1] if self._start_beside and len(others) == 1 else _NOTHING
        beside = self.beside.offer([("nothing", _NOTHING), *others], default, fewest=2)
        shape = self.shape.offer(options_among(catalog.shapes, among), catalog.latest_shape(among))
        metric = self.metric.offer([(each.name, each.column) for each in catalog.metrics])

        filters: dict[str, int] = {}
        scene = Scene(catalog, (setting,) if beside == _NOTHING else (setting, beside), shape, filters, metric)
        for name, choice in self.filters.items():
            code = choice.offer([(EVERYTHING, _NOTHING), *scene.parameters.get(name, ())], fewest=2)
            if code != _NOTHING:
                filters[name] = code
        show(self.rows[1], bool(scene.parameters))
        return scene

    def _chosen_catalog(self) -> Catalog:
        labels = ["unnamed" if label in ("", NOT_SET) else label for label in self._kernels.labels]
        kernel = self.kernel.offer(list(zip(labels, range(len(labels)), strict=True)), int(self._kernels.codes[-1]))
        if kernel not in self._catalogs:
            self._catalogs[kernel] = Catalog(self._frame[self._kernels.codes == kernel], as_given=self._start_beside)
        if self._catalog is not self._catalogs[kernel]:
            self._catalog = self._catalogs[kernel]
            for choice in (self.device, self.source, self.beside, self.shape, *self.filters.values()):
                choice.options = ()  # their values are positions in another kernel's lists
        return self._catalog
