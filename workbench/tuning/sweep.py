"""Tuning at each of several shapes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.cluster.opening import open_pool
from workbench.devices.progress import progress_bar
from workbench.devices.session import DEFAULT_TIMEOUT_S
from workbench.dispatch.candidates import ShapeTimes
from workbench.dispatch.dispatch import Dispatch
from workbench.dispatch.learning import learn_dispatch
from workbench.dispatch.shapes import distance
from workbench.dispatch.tree import MAX_LEAVES
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError, listing_options
from workbench.kernel.kernel import Kernel
from workbench.kernel.lambdas import Shape, checked_shapes, describe
from workbench.kernel.source import FilePath
from workbench.kernel.space import Config
from workbench.measuring.objective import Metric
from workbench.measuring.trial import Timing
from workbench.store.displays import card, trials_table
from workbench.store.formats.exports import export
from workbench.store.frames import concat
from workbench.store.store import DEFAULT_STORE
from workbench.tuning.options import TuneOptions
from workbench.tuning.priors import Priors
from workbench.tuning.run import Run
from workbench.tuning.tune import tune_each_device

_NEIGHBOURS = 3  # Nearest shapes whose winners start a search.


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The results of tuning one kernel at several shapes.

    Attributes:
        runs: The run at each shape.
        shapes: The shapes, in the same order.
        make_kernel: The function from a shape to a kernel.
        options: The options that it was tuned with.
    """

    runs: tuple[Run, ...]
    shapes: tuple[Shape, ...]
    make_kernel: Callable[..., Kernel]
    options: TuneOptions

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every run's rows, with a column for each shape key."""
        return concat([run.frame for run in self.runs])

    @property
    def best(self) -> pd.DataFrame:
        """The winning row at each shape that has one."""
        return self.frame[self.frame["best"]].reset_index(drop=True)

    @property
    def by_device(self) -> dict[str, "Sweep"]:
        """Each device's own sweep, by the name in the frame's `device` column. A cluster may have several."""
        sweeps = {}
        for name in self.runs[0].by_device:
            runs = tuple(run.by_device[name] for run in self.runs)
            options = replace(self.options, device=runs[0].device) if self.runs[0].parts else self.options
            sweeps[name] = replace(self, runs=runs, options=options)
        return sweeps

    def dispatch(
        self,
        *,
        baselines: Mapping[str, Callable[..., Config]] | None = None,
        legal: Callable[..., Any] | None = None,
        max_leaves: int = MAX_LEAVES,
    ) -> Dispatch:
        """Learns a small decision tree from shape to configuration, after timing the best ones at every shape.

        Args:
            baselines: Hand-written rules to score beside it, by name. Each is a function of shape keys.
            legal: Says where a configuration is legal, as a function of shape keys and parameters. Exports need it
                where the space's constraints can't be traced.
            max_leaves: The size of the tree.
        """
        if self.options.objective is not None:
            raise WorkbenchError("A dispatch rule minimizes time, but this sweep has another objective.")
        for run in self.runs:
            try:
                _ = run.best
            except WorkbenchError as error:
                raise WorkbenchError(f"At {describe(run.shape)}: {error}") from None
        return learn_dispatch(
            self.make_kernel,
            self.shapes,
            [run.kernel for run in self.runs if run.kernel],
            list(map(_times, self.runs)),
            self._time_at_each_shape,
            device=self.runs[0].device,
            baselines=baselines or {},
            legal=legal,
            max_leaves=max_leaves,
            seed=self.options.seed,
        )

    def _time_at_each_shape(self, wanted: Sequence[Sequence[Config]]) -> list[ShapeTimes]:
        """Times each shape's winner beside those of its `wanted` configurations that are legal there."""
        options, times = replace(self.options, budget_s=None, strategy="exhaustive", fresh=False, on_trial=None), []
        with (
            open_pool(options.client) as pool,
            progress_bar("dispatch", len(self.runs), "shapes", shown=options.progress) as bar,
        ):
            for run, configs in zip(self.runs, wanted, strict=True):
                assert run.kernel is not None
                legal = {frozenset(each.items()): each for each in (run.best, *configs) if each in run.kernel.space}
                only_those = replace(options, start=list(legal.values()), budget=len(legal), client=pool)
                times.append(_times(tune_each_device(run.kernel, only_those)))
                bar.update()
        return times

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


@listing_options
def sweep(
    make_kernel: Callable[..., Kernel],
    shapes: Iterable[Shape],
    *,
    device: str | Device | None = None,
    budget: int | None = None,
    budget_s: float | None = None,
    strategy: str | None = None,
    start: Sequence[Mapping[str, Any]] = (),
    prior: Priors = None,
    objective: Metric | None = None,
    maximize: bool = False,
    energy: bool = False,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT_S,
    timing: Timing = "warm",
    store: FilePath | None = DEFAULT_STORE,
    fresh: bool = False,
    client: Any = None,
    progress: bool = True,
    on_trial: Callable[[pd.DataFrame], object] | None = None,
) -> Sweep:
    """Tunes a kernel at each of several shapes, sharing builds between them.

    The keywords mean what they do for `tune`. A budget is for each shape, and each search starts from the winners
    of the nearest shapes before it.

    Args:
        make_kernel: Returns the kernel for a shape, whose keys it gets as keywords.
        shapes: Dicts such as `{"n": 1024}`. Their keys become columns.
    """
    options = TuneOptions.among(locals())
    shapes = checked_shapes(shapes, make_kernel)
    runs: list[Run] = []
    stopped = False

    def watched(row: pd.DataFrame) -> bool:
        nonlocal stopped
        stopped = stopped or (on_trial is not None and on_trial(row) is True)
        return stopped

    with open_pool(client) as pool, progress_bar("sweep", len(shapes), "shapes", shown=progress) as bar:
        pooled = replace(options, client=pool, on_trial=on_trial and watched)
        for shape in takewhile(lambda _: not stopped, shapes):
            kernel = make_kernel(**shape)
            if not isinstance(kernel, Kernel):
                raise WorkbenchError(f"A sweep's function must return a wb.Kernel, not a {type(kernel).__name__}.")
            kernel = kernel.with_shape(shape)
            runs.append(tune_each_device(kernel, pooled, partial(_from_neighbours, pooled, kernel, runs)))
            bar.update()
    return Sweep(tuple(runs), tuple(shapes[: len(runs)]), make_kernel, options)


def _times(run: Run) -> ShapeTimes:
    return ShapeTimes.of(zip(run.configs, run.frame.to_dict("records"), strict=True))


def _from_neighbours(options: TuneOptions, kernel: Kernel, runs: list[Run], device: Device) -> TuneOptions:
    if options.budget_s is None and (options.budget is None or options.budget >= len(kernel.space)):
        return options
    here = (part for run in runs for part in run.by_device.values() if part.device and part.device.key == device.key)
    usable = [run for run in here if run.frame["best"].any() and run.best in kernel.space]
    nearest = sorted(usable, key=lambda run: distance(run.shape, kernel.shape))[:_NEIGHBOURS]
    return replace(options, start=[*options.start, *(run.best for run in nearest)])
