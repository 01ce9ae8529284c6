"""Finding a kernel's fastest configuration."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel
from workbench.services.stations import Venue
from workbench.services.store import Store
from workbench.workflows.run import Run
from workbench.workflows.tune_options import TuneOptions
from workbench.workflows.tuning import Tuning
from workbench.workflows.venues import open_venue


def tune(kernel: Kernel, **options: Any) -> Run:
    """Builds, checks and times the kernel's configurations, and confirms the fastest. The same call resumes.

    device: "gpu", "cpu" (OpenCL on the processor), "native" (C), or part of a name from `devices()`.
    budget: search this many configurations in place of the whole grid.
    budget_s: search for this many seconds. The final comes on top.
    strategy: "exhaustive", "random" or "model", which is the default with a budget.
    start: configurations to try first. Those that aren't in the space are passed over.
    objective: what to minimize in place of the time: a column's name, or a function of columns and parameters.
    maximize: a higher objective is better.
    seed: for the search and for the order of the final.
    timeout: seconds for one launch.
    timing: "warm", or "cold" to evict the caches before each sample.
    store: the results folder, or None to keep nothing.
    fresh: measure again what the store already has.
    client: a Dask client, or a scheduler's address, to measure on its workers.
    progress: show a bar on a long run.
    """
    chosen = TuneOptions(**options)
    with open_venue(chosen.client, chosen.timeout) as venue:
        return tune_with(kernel, chosen, venue, Store(chosen.store))


def tune_with(
    kernel: Kernel,
    options: TuneOptions,
    venue: Venue,
    store: Store,
    adjusted: Callable[[Device], TuneOptions] | None = None,
) -> Run:
    """`tune` with workers and a store that outlive it. `adjusted` gives each device options of its own."""
    if not isinstance(kernel, Kernel):
        raise WorkbenchError(f"Only a wb.Kernel can be tuned, not a {type(kernel).__name__}.")
    size = len(kernel.space)  # an empty or oversized space is refused before any device is opened
    wanted = (options.device, kernel.source.language)
    tunings = [
        Tuning(kernel, adjusted(station.device) if adjusted else options, station, store)
        for station in venue.stations(wanted, options.timing, min(size, options.budget or size))
    ]
    if len(tunings) == 1:
        return tunings[0].run()
    threads = ThreadPoolExecutor(len(tunings))
    try:
        return Run.across(list(threads.map(Tuning.run, tunings)))
    finally:
        threads.shutdown(wait=False)  # after Ctrl-C, they end as the venue closes
