"""Cross-validation: how slow a rule's choices are on shapes that it wasn't fitted to."""

from collections.abc import Sequence

import numpy as np

from workbench.dispatch.tree import fit_tree
from workbench.kernel.lambdas import Shape

_MAX_FOLDS = 20  # Up to this many shapes, each is left out alone.


def first_legal(choices: Sequence[int], slowdowns: np.ndarray) -> float:
    """The slowdown that a shape gets from these choices: infinite if that one fails, or none is legal."""
    return next((float(slowdowns[choice]) for choice in choices if not np.isnan(slowdowns[choice])), np.inf)


def held_out_slowdowns(
    shapes: Sequence[Shape], slowdowns: np.ndarray, proposed: np.ndarray, *, max_leaves: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """At each shape, the slowdown of a tree and of one fixed configuration, both fitted without that shape.

    `proposed[shape, configuration]` says which shapes put each candidate forward. One that only a left-out
    shape proposed would not have been known without it, so it is left out too.
    """
    by_tree, by_fixed = np.empty(len(shapes)), np.empty(len(shapes))
    order = np.random.default_rng(seed).permutation(len(shapes))
    for left_out in np.array_split(order, min(len(shapes), _MAX_FOLDS)):
        kept = np.setdiff1d(order, left_out)
        known = slowdowns[:, proposed[kept].any(axis=0)]
        tree = fit_tree([shapes[row] for row in kept], known[kept], max_leaves=max_leaves)
        for row in left_out:
            by_tree[row] = first_legal(tree.choices(shapes[row]), known[row])
            by_fixed[row] = first_legal(tree.fallbacks, known[row])
    return by_tree, by_fixed
