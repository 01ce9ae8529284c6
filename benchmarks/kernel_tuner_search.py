"""Kernel Tuner's strategies on a recorded space, through its own simulation runner."""

import random

import numpy as np
from constraint import FunctionConstraint
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.runners.simulation import SimulationRunner
from kernel_tuner.searchspace import Searchspace
from kernel_tuner.util import RuntimeFailedConfig, TuningBudget

Times = dict[tuple, float]  # By configuration; NaN for a failure.


class KernelTunerSearch:
    """`tune_kernel` would read the file and build the space again for each seed, and would leave the failed
    configurations out of it, which no live run can. So this calls the strategies as `tune_kernel` does."""

    def __init__(self, names: list[str], times: Times) -> None:
        self._names = names
        self._values = {name: sorted(set(column)) for name, column in zip(names, zip(*times, strict=True), strict=True)}
        self._space = Searchspace(self._values, FunctionConstraint(lambda *point: point in times), max_threads=1 << 30)
        assert self._space.size == len(times)
        self._cache: dict[str, dict] = {}
        self.set_times(times)

    def set_times(self, times: Times) -> None:
        for point, time_ms in times.items():
            outcome = {"__error__": RuntimeFailedConfig()} if np.isnan(time_ms) else {"time": time_ms}
            self._cache[",".join(map(str, point))] = dict(zip(self._names, point, strict=True)) | outcome

    def tried(self, strategy: str, *, budget: int, seed: int) -> list[tuple]:
        """The distinct configurations that it evaluates, in order."""
        random.seed(seed)
        np.random.seed(seed)
        runner = SimulationRunner(None, Options(kernel_name="recorded"), Options(quiet=True), 1, None)
        options = Options(
            tune_params=self._values,
            restrictions=self._space.restrictions,
            cache=self._cache,
            objective=["time"],
            objective_higher_is_better=[False],
            strategy_options=Options(max_fevals=budget),
            max_fevals=budget,
            budget=TuningBudget(max_fevals=budget),
            metrics=None,
            verbose=False,
        )
        results = strategy_map[strategy].tune(self._space, runner, options)
        points = (tuple(result[name] for name in self._names) for result in results if result)
        return list(dict.fromkeys(points))[:budget]
