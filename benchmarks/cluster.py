"""A SIMULATION of tuning on many devices: real Dask workers, whose devices replay a recorded space by sleeping.

    python benchmarks/cluster.py efficiency RECORDED.json.gz
    python benchmarks/cluster.py quality RECORDED.json.gz [MORE...] [--no-dask --seeds 100]

With --no-dask, the search gets its results in the same kind of order, without waiting: that affords many more seeds.
The files are Kernel Tuner caches or T4 results. No kernel runs, and no time here is a kernel's measured time.
"""

import argparse
import heapq
import logging
import math
import random
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
from distributed import Client, LocalCluster, get_worker
from scipy import stats

import workbench as wb
from workbench.cluster.host import Host, Offer
from workbench.cluster.pool import ClusterPool
from workbench.devices.builders import MAX_BUILDERS
from workbench.kernel.plan import Built
from workbench.measuring.trial import Accuracy, Failure, Screening
from workbench.tuning.search.strategies import make_search

DEVICE = wb.Device("simulated device", "gpu", "replay", "opencl")
# The mean times to compile and to benchmark a configuration in the benchmark hub's recorded spaces.
BUILD_S, SCREEN_S = 0.9, 3.1


def jittered(typical_s: float, delays: random.Random) -> float:
    return typical_s * delays.uniform(0.5, 1.5)


class ReplayedSession:
    """Stands in for `DeviceSession`. A job's only argument is its recorded time."""

    device, timeout_s = DEVICE, 10.0

    def __init__(self, pace: float) -> None:
        self._pace = pace
        self.worker = SimpleNamespace(take_output=str)
        self._built: set[str] = set()

    def _sleep(self, typical_s: float) -> None:
        time.sleep(self._pace * jittered(typical_s, random.Random()))

    def prebuild(self, builds) -> None:
        missing = {build.key for build in builds} - self._built
        self._built |= missing
        for _ in range(math.ceil(len(missing) / MAX_BUILDERS)):
            self._sleep(BUILD_S)

    def make_room(self, builds) -> None:
        pass

    def built(self, job) -> Built:
        self.prebuild([job.build])
        return Built(b"")

    def screen(self, job, timing, leader_ms) -> Screening:
        self._sleep(SCREEN_S)
        return Screening(Accuracy(), (self.sample(job, timing),))

    def sample(self, job, timing) -> float:
        time_ms = float(np.frombuffer(job.plan.slots[0].scalar)[0])
        if math.isnan(time_ms):
            raise Failure("launch_error", "It failed when it was recorded.")
        time.sleep(time_ms / 1000 * self._pace)
        return time_ms


class ReplayedHost(Host):
    def __init__(self, pace: float) -> None:
        super().__init__()
        session = ReplayedSession(pace)
        self.pool = SimpleNamespace(session=lambda *_: session, close=list)

    def offers(self, wanted) -> list[Offer]:
        return [Offer(DEVICE, get_worker().address, {"simulated": True})]

    def reserved(self, devices) -> nullcontext:
        return nullcontext()


@cache
def recorded(path: str):
    frame = wb.load(path)
    names = frame.attrs["parameters"]
    configs = frame[names].to_dict("records")
    times = {tuple(config.values()): time_ms for config, time_ms in zip(configs, frame["time_ms"], strict=True)}
    kernel = wb.Kernel(
        wb.Source.from_text(" ".join(names), "opencl"),
        "replayed",
        args={"recorded_ms": lambda **config: np.float64(times[tuple(config.values())])},
        space=wb.Space.from_columns({name: frame[name].tolist() for name in names}),
        global_size=1,
    )
    return frame, kernel


def tune_on(client: Client, path: str, budget: int, seed: int, pace: float) -> wb.Run:
    with ClusterPool(client, partial(ReplayedHost, pace)) as cluster:
        return wb.tune(recorded(path)[1], budget=budget, seed=seed, store=None, client=cluster, progress=False)


def best_ms_out_of_order(workers: int, path: str, budget: int, seed: int) -> float:
    """Each idle worker gets one configuration, as on a cluster, and reports after a delay in simulated time."""
    kernel, delays = recorded(path)[1], random.Random(seed)
    search = make_search(kernel.space, strategy="model", seed=seed)
    running: list[tuple[float, dict]] = []
    now_s, found_ms = 0.0, []
    while len(found_ms) < budget:
        for config in search.ask(min(workers, budget - len(found_ms)) - len(running)):
            heapq.heappush(running, (now_s + jittered(BUILD_S, delays) + jittered(SCREEN_S, delays), config))
        now_s, config = heapq.heappop(running)
        found_ms.append(kernel.args["recorded_ms"](**config))
        search.tell(config, found_ms[-1])
    return np.nanmin(found_ms)


def efficiency(client: Client, path: str, budget: int, workers: int) -> None:
    recorded(path)
    start = time.monotonic()
    run = tune_on(client, path, budget, seed=0, pace=1.0)
    elapsed_s = time.monotonic() - start
    # One device would build and screen each in turn. Its final, with nothing left to build, is counted as free.
    serial_s = len(run.frame) * (BUILD_S + SCREEN_S)
    print(
        f"simulated: {len(run.frame)} evaluations of {BUILD_S + SCREEN_S:g} s on {workers} workers take "
        f"{elapsed_s:.1f} s, the final included: efficiency {serial_s / workers / elapsed_s:.0%}"
    )


def quality(best_ms: Callable[[str, int, int], float], paths: list[str], budget: int, seeds: int) -> None:
    serial, parallel = [], []
    for path in paths:
        frame = recorded(path)[0]
        for seed in range(seeds):
            serial.append(frame["time_ms"].min() / wb.replay(frame, budget=budget, seed=seed).time_ms)
            parallel.append(frame["time_ms"].min() / best_ms(path, budget, seed))
    # One search's luck is worth 0.1 or so, which takes many seeds to average out.
    gaps = np.subtract(serial, parallel)
    reach = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps)
    print(
        f"simulated: share of the optimum after {budget} evaluations, over {len(serial)} searches: "
        f"serial {statistics.mean(serial):.3f}, cluster {statistics.mean(parallel):.3f}; the cluster is "
        f"{gaps.mean():.3f} behind (95 % interval {gaps.mean() - reach:.3f} to {gaps.mean() + reach:.3f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["efficiency", "quality"])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--budget", type=int, help="400 for efficiency, 200 for quality")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--no-dask", action="store_true", help="for quality")
    options = parser.parse_args()
    searches = options.files, options.budget or 200, options.seeds
    if options.what == "quality" and options.no_dask:
        quality(partial(best_ms_out_of_order, options.workers), *searches)
        return
    setup = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=options.workers, threads_per_worker=1, **setup) as cluster, Client(cluster) as client:
        tune_on(client, options.files[0], options.workers, seed=0, pace=0.01)  # the workers' imports
        if options.what == "efficiency":
            efficiency(client, options.files[0], options.budget or 400, options.workers)
        else:
            quality(lambda *search: tune_on(client, *search, pace=0.05).time_ms, *searches)


if __name__ == "__main__":
    main()
