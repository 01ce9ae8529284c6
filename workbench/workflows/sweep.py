"""Tuning at each of several shapes."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.model.device import Device
from workbench.model.dispatch.shapes import distance
from workbench.model.dispatch.tree import MAX_LEAVES
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, describe
from workbench.model.source import FilePath
from workbench.model.space import Config
from workbench.services.formats.exports import export
from workbench.services.frames import joined
from workbench.services.store import Store
from workbench.workflows.dispatch import Dispatch
from workbench.workflows.dispatch_learning import learn_dispatch
from workbench.workflows.displays import card, trials_table
from workbench.workflows.progress import progress_bar
from workbench.workflows.run import Run
from workbench.workflows.tune import tune_with
from workbench.workflows.tune_options import TuneOptions
from workbench.workflows.venues import open_venue

Shape = Mapping[str, Any]

_NEIGHBOURS = 3  # Nearest shapes whose winners start a search.


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    runs: tuple[Run, ...]
    shapes: tuple[Shape, ...]
    make_kernel: Callable[..., Kernel]
    options: TuneOptions

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every run's rows, with a column for each shape key."""
        return joined([run.frame for run in self.runs])

    @property
    def best(self) -> pd.DataFrame:
        """The winning row at each shape that has one."""
        return self.frame[self.frame["best"]].reset_index(drop=True)

    def dispatch(
        self,
        *,
        baselines: Mapping[str, Callable[..., Config]] | None = None,
        legal: Callable[..., Any] | None = None,
        max_leaves: int = MAX_LEAVES,
    ) -> Dispatch:
        """Learns a small decision tree from shape to configuration, after timing the best ones at every shape.

        baselines: hand-written rules to score beside it, by name. Each is a function of shape keys.
        legal: a function of shape keys and parameters, for exports, where the constraints can't be traced.
        """
        return learn_dispatch(
            self.runs, self.shapes, self.make_kernel, self.options, baselines or {}, legal, max_leaves
        )

    def export(self, path: FilePath) -> Path:
        """Writes T4 (`.json`, `.json.gz`), CSV (`.csv`) or Parquet (`.parquet`)."""
        return export(self.frame, path)

    def _repr_html_(self) -> str:
        frame = self.frame
        names = " on ".join(frame[["kernel", "device"]].head(1).to_numpy().flatten())
        counts = ", ".join(f"{count} {status}" for status, count in frame["status"].value_counts().items())
        lost = [repr(run).replace("\n", " ") for run in self.runs if not run.frame["best"].any()]
        heading = f"{names}: {counts}, with a winner at {len(self.best)} of {len(self.runs)} shapes."
        labels = [*frame.attrs["shape_keys"], *frame.attrs["parameters"]]
        return card([heading, *lost[:3]], trials_table(self.best, labels))

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.runs))


def sweep(make_kernel: Callable[..., Kernel], shapes: Iterable[Shape], **options: Any) -> Sweep:
    """Tunes `make_kernel(**shape)` for each shape, sharing builds between them. Takes `tune`'s options.

    A budget is for each shape. Each search starts from the winners of the nearest shapes before it.
    """
    chosen = TuneOptions(**options)
    shapes = checked_shapes(shapes, make_kernel)
    store = Store(chosen.store)
    runs: list[Run] = []
    with (
        open_venue(chosen.client, chosen.timeout) as venue,
        progress_bar("sweep", len(shapes), "shapes", shown=chosen.progress) as bar,
    ):
        for shape in shapes:
            kernel = make_kernel(**shape)
            if not isinstance(kernel, Kernel):
                raise WorkbenchError(f"A sweep's function must return a wb.Kernel, not a {type(kernel).__name__}.")
            kernel = kernel.with_shape(shape)
            runs.append(tune_with(kernel, chosen, venue, store, partial(_from_neighbours, chosen, kernel, runs)))
            bar.update()
    return Sweep(tuple(runs), tuple(shapes), make_kernel, chosen)


def _from_neighbours(options: TuneOptions, kernel: Kernel, runs: list[Run], device: Device) -> TuneOptions:
    if options.budget_s is None and (options.budget is None or options.budget >= len(kernel.space)):
        return options
    here = (part for run in runs for part in run.by_device.values() if part.device and part.device.key == device.key)
    usable = [run for run in here if run.frame["best"].any() and run.best in kernel.space]
    nearest = sorted(usable, key=lambda run: distance(run.shape, kernel.shape))[:_NEIGHBOURS]
    return replace(options, start=[*options.start, *(run.best for run in nearest)])


def checked_shapes(shapes: Iterable[Shape], *makers: Callable[..., Any]) -> list[Shape]:
    """Refuses a bad shape before any time is spent on the good ones."""
    listed = list(shapes) if isinstance(shapes, Iterable) else []
    if not listed or not all(isinstance(shape, Mapping) for shape in listed):
        raise WorkbenchError('shapes must be a list of at least one dict, such as [{"n": 1024}].')
    for maker in makers:
        if not callable(maker):
            raise WorkbenchError(f"With shapes, pass a function of the shape, not a {type(maker).__name__}.")
        for shape in listed:
            try:
                inspect.signature(maker).bind(**shape)
            except TypeError as error:
                raise WorkbenchError(
                    f"The shape ({describe(shape)}) doesn't fit the kernel's function: {error}."
                ) from None
    return listed
