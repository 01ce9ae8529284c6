"""The searches, by name."""

from collections.abc import Sequence

import numpy as np

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.space import Config, Space
from workbench.tuning.search.base import OrderedSearch, Search
from workbench.tuning.search.model_search import ModelSearch

__all__ = ["STRATEGIES", "Search", "make_search"]

STRATEGIES = ("exhaustive", "random", "model")


def make_search(space: Space, *, strategy: str, seed: int, start: Sequence[Config] = ()) -> Search:
    """Returns a search of `space` that begins with those of the `start` configurations that are in it."""
    if strategy == "exhaustive":
        return OrderedSearch(space, iter(range(len(space))), start)
    if strategy == "model":
        return ModelSearch(space, seed, start)
    if strategy == "random":
        return OrderedSearch(space, iter(np.random.default_rng(seed).permutation(len(space))), start)
    raise WorkbenchError(f"There is no strategy {strategy!r}: the choices are {', '.join(STRATEGIES)}.")
