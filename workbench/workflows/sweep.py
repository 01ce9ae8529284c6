"""Tuning at each of several shapes."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, describe
from workbench.services.frames import joined
from workbench.services.rig import Rigs
from workbench.services.store import Store
from workbench.workflows.progress import progress_bar
from workbench.workflows.run import Run
from workbench.workflows.tune import TuneOptions, tune_with

Shape = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    runs: tuple[Run, ...]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every run's rows, with a column for each shape key."""
        return joined([run.frame for run in self.runs])

    @property
    def best(self) -> pd.DataFrame:
        """The winning row at each shape that has one."""
        return self.frame[self.frame["best"]].reset_index(drop=True)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.runs))


def sweep(make_kernel: Callable[..., Kernel], shapes: Iterable[Shape], **options: Any) -> Sweep:
    """Tunes `make_kernel(**shape)` for each shape, sharing builds between them. Takes `tune`'s options."""
    chosen = TuneOptions(**options)
    shapes = checked_shapes(shapes, make_kernel)
    store = Store(chosen.store)
    runs = []
    with (
        Rigs(chosen.timeout) as rigs,
        progress_bar("sweep", len(shapes), "shapes", shown=chosen.progress) as bar,
    ):
        for shape in shapes:
            kernel = make_kernel(**shape)
            if not isinstance(kernel, Kernel):
                raise WorkbenchError(f"A sweep's function must return a wb.Kernel, not a {type(kernel).__name__}.")
            runs.append(tune_with(kernel.with_shape(shape), chosen, rigs, store))
            bar.update()
    return Sweep(tuple(runs))


def checked_shapes(shapes: Iterable[Shape], *makers: Callable[..., Any]) -> list[Shape]:
    """Refuses a bad shape before any time is spent on the good ones."""
    listed = list(shapes)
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
