"""A small decision tree from shape to configuration.

It is grown to lose the least time, not to name each shape's winner: between two configurations that nearly
tie, the label is noise and the choice is free.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.dispatch.formulas import Formula, Shape, evaluate

MAX_LEAVES = 8
UNTRIED_SLOWDOWN = 2.0  # Assumed of a configuration at a shape where it was never timed.
_FAILURE = 1e3  # The loss of a configuration that fails at a shape: more than any slowness.
_MIN_GAIN = 0.05  # A branch must save this much in all: 5 % on one shape, or 1 % on each of five.
_MOST_BAND_EDGES = 32
_SECOND_KEY_COST = 0.02  # A test on two keys must beat a test on one by this much.


@dataclass(frozen=True)
class Branch:
    test: Formula
    then: "Branch | int"
    otherwise: "Branch | int"


@dataclass(frozen=True)
class Tree:
    """A decision tree whose leaves and fallbacks are indices of configurations, the best fallback first."""

    root: Branch | int
    fallbacks: tuple[int, ...]

    def choices(self, shape: Shape) -> tuple[int, ...]:
        """Returns the configurations for `shape` in order of preference. The caller takes the first legal one."""
        node = self.root
        while isinstance(node, Branch):
            node = node.then if evaluate(node.test, shape) else node.otherwise
        return (node, *self.fallbacks)


def leaves(node: Branch | int) -> list[int]:
    return [*leaves(node.then), *leaves(node.otherwise)] if isinstance(node, Branch) else [node]


def fit_tree(shapes: Sequence[Shape], slowdowns: np.ndarray, *, max_leaves: int = MAX_LEAVES) -> Tree:
    """Fits a tree that minimizes the total log slowdown.

    `slowdowns[shape, configuration]` is the time over that shape's best: NaN if illegal, infinite if it fails.
    """
    legal = ~np.isnan(slowdowns)
    losses = np.where(np.isfinite(slowdowns), np.log(slowdowns), _FAILURE)
    fallbacks = _fallbacks(losses, legal)
    # Where a leaf's choice is illegal, the shape gets its first legal fallback.
    rescue = np.array(fallbacks)[legal[:, fallbacks].argmax(axis=1)]
    losses = np.where(legal, losses, losses[np.arange(len(shapes)), rescue, None] + 1e-9)

    # A node is named by its path from the root. The leaf with the most to gain splits next.
    members: dict[str, np.ndarray] = {"": np.arange(len(shapes))}
    offers = {"": _best_split(shapes, losses, members[""])}
    tests: dict[str, Formula] = {}
    while len(offers) < max_leaves or any(offer[0] > _FAILURE / 2 for offer in offers.values()):
        path = max(offers, key=lambda leaf: offers[leaf][0])
        gain, test = offers.pop(path)
        if gain < _MIN_GAIN:
            break
        tests[path] = test
        passes = np.array([evaluate(test, shapes[row]) for row in members[path]], bool)
        for child, rows in ((path + "y", members[path][passes]), (path + "n", members[path][~passes])):
            members[child], offers[child] = rows, _best_split(shapes, losses, rows)

    def node(path: str) -> Branch | int:
        if path in tests:
            return Branch(tests[path], node(path + "y"), node(path + "n"))
        return int(losses[members[path]].sum(axis=0).argmin())

    return Tree(node(""), fallbacks)


def _fallbacks(losses: np.ndarray, legal: np.ndarray) -> tuple[int, ...]:
    """Orders all configurations so that each is the best for the shapes where those before it are illegal."""
    order: list[int] = []
    uncovered = np.ones(len(losses), bool)
    while len(order) < losses.shape[1]:
        totals = losses[uncovered].sum(axis=0) + 1e-6 * losses.mean(axis=0)
        totals[order] = np.inf
        order.append(int(totals.argmin()))
        uncovered &= ~legal[:, order[-1]]
    return tuple(order)


def _best_split(shapes: Sequence[Shape], losses: np.ndarray, rows: np.ndarray) -> tuple[float, Formula]:
    here, losses = [shapes[row] for row in rows], losses[rows]
    totals = losses.sum(axis=0)
    best: tuple[float, Formula] = (0.0, None)
    for test, passes, cost in _tests(here):
        passed = passes @ losses
        gain = totals.min() - passed.min() - (totals - passed).min() - cost
        if gain > best[0] + 1e-9:
            best = (gain, test)
    return best


def _tests(shapes: list[Shape]) -> Iterator[tuple[Formula, np.ndarray, float]]:
    """Yields each possible split: its test, which shapes pass it, and a penalty for being harder to read."""
    sizes = {}
    for key in shapes[0]:
        column = [shape[key] for shape in shapes]
        if len(set(column)) == 1:
            continue
        if any(isinstance(value, str | bool) for value in column):
            for value in dict.fromkeys(column):
                yield ("==", ("shape", key), value), np.array([each == value for each in column]), 0.0
            continue
        values = np.array(column, float)
        for cut in _cuts(values):
            yield ("<=", ("shape", key), cut), values <= cut, 0.0
        yield from _bands(("shape", key), values)
        if values.min() > 0:
            sizes[("shape", key)] = values
    for (one, ones), (other, others) in itertools.combinations(sizes.items(), 2):
        for cut in _cuts(ones * others):
            yield ("<=", ("*", one, other), cut), ones * others <= cut, _SECOND_KEY_COST
        for cut in _cuts(ones / others):
            yield ("<=", one, ("*", cut, other)), ones <= cut * others, _SECOND_KEY_COST


def _bands(key: Formula, values: np.ndarray) -> Iterator[tuple[Formula, np.ndarray, float]]:
    """Yields tests for a range of values, as neither single cut around a middle regime gains anything alone."""
    cuts = list(_cuts(values))
    cuts = cuts[:: 1 + len(cuts) // _MOST_BAND_EDGES]
    for position, low in enumerate(cuts):
        for high in cuts[position + 2 :]:
            yield ("and", (">", key, low), ("<=", key, high)), (low < values) & (values <= high), _MIN_GAIN


def _cuts(values: np.ndarray) -> Iterator[float]:
    """Yields a round number near the middle of each gap between the values; for sizes, the geometric middle."""
    for low, high in itertools.pairwise(np.unique(values).tolist()):
        middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
        rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
        cut = next((each for each in rounded if low < each < high), low)
        if low.is_integer() and high.is_integer() and abs(cut) < 2**63:
            cut = math.floor(cut)
        yield cut
