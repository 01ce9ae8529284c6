"""The searches, by name."""

from collections.abc import Iterable, Sequence

import numpy as np

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.space import Config, Space
from workbench.tuning.search.base import OrderedSearch, Search
from workbench.tuning.search.model_search import ModelSearch
from workbench.tuning.search.prior import Prior, Results

__all__ = ["STRATEGIES", "Search", "make_search"]

STRATEGIES = ("exhaustive", "random", "model")


def make_search(
    space: Space, *, strategy: str, seed: int, start: Sequence[Config] = (), earlier: Iterable[Results] = ()
) -> Search:
    """Returns a search of `space` that begins with those of the `start` configurations that are in it.

    Only the model reads `earlier`, the results of related problems, of which the most relevant come first.
    """
    if strategy == "exhaustive":
        return OrderedSearch(space, iter(range(len(space))), start)
    if strategy == "model":
        return ModelSearch(space, seed, start, Prior(space, earlier))
    if strategy == "random":
        return OrderedSearch(space, iter(np.random.default_rng(seed).permutation(len(space))), start)
    raise WorkbenchError(f"There is no strategy {strategy!r}: the choices are {', '.join(STRATEGIES)}.")
