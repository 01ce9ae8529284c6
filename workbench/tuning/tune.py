"""Finding a kernel's fastest configuration."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from workbench.cluster.opening import open_pool
from workbench.devices.session import DEFAULT_TIMEOUT_S
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError, listing_options
from workbench.kernel.kernel import Kernel
from workbench.kernel.source import FilePath
from workbench.measuring.objective import Metric
from workbench.measuring.trial import Timing
from workbench.store.store import DEFAULT_STORE
from workbench.tuning.options import TuneOptions
from workbench.tuning.priors import Priors
from workbench.tuning.run import Run
from workbench.tuning.tuning import Tuning


@listing_options
def tune(
    kernel: Kernel,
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
) -> Run:
    """Builds, checks and times a kernel's configurations, and confirms the fastest. Calling it again resumes.

    Args:
        kernel: The kernel and its space of parameters.
        device: "gpu", "cpu" (OpenCL on the CPU), "native" (C), or part of a name from `devices()`.
        budget: Search this many configurations in place of the whole grid.
        budget_s: Search for this many seconds. The confirmation comes on top.
        strategy: "exhaustive", "random" or "model", which is the default with a budget.
        start: Configurations to try first. Those that aren't in the space are passed over.
        prior: Earlier results that steer the "model" strategy's order: a run, a sweep, a frame, a store, another
            tuner's file, or a list of those. By default, the store's rows for this kernel's name under other sources,
            shapes and devices. False uses none. No time is ever copied from them.
        objective: What to minimize in place of the time: a column's name, or a function of columns and parameters.
        maximize: A higher objective is better.
        energy: Also measure `energy_j` and `power_w`, which takes about half a second for each configuration. An
            objective that names either turns this on.
        seed: For the search and for the order of the confirmation's rounds.
        timeout: Seconds for one launch.
        timing: "warm", or "cold" to evict the caches before each sample.
        store: The results folder, or None to keep nothing.
        fresh: Measure again what the store already has.
        client: Where to measure: a Dask client, a Dask scheduler's address, or a `DevicePool`.
        progress: Show a bar on a long run.
        on_trial: Gets each configuration's row, as a frame, once it is screened. If it returns True the search stops,
            and the best so far is confirmed.
    """
    return tune_each_device(kernel, TuneOptions.among(locals()))


def tune_each_device(
    kernel: Kernel, options: TuneOptions, adjusted: Callable[[Device], TuneOptions] | None = None
) -> Run:
    """Tunes on each different device that matches, at the same time. `adjusted` gives a device its own options."""
    if not isinstance(kernel, Kernel):
        raise WorkbenchError(f"Only a wb.Kernel can be tuned, not a {type(kernel).__name__}.")
    size = len(kernel.space)  # an empty or oversized space is refused before any device is opened
    wanted = (options.device, kernel.source.language)
    with open_pool(options.client) as pool:
        queues = pool.queues(wanted, options.timeout, min(size, options.budget or size))
        tunings = [Tuning(kernel, adjusted(queue.device) if adjusted else options, queue) for queue in queues]
        if len(tunings) == 1:
            return tunings[0].run()
        threads = ThreadPoolExecutor(len(tunings))
        try:
            return Run.across(list(threads.map(Tuning.run, tunings)))
        finally:
            threads.shutdown(wait=False)  # after Ctrl-C, they end as the pool closes
