"""Draws how much each parameter matters."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse

from workbench.present.figures import style
from workbench.present.figures.levels import Levels, combined, levels_of
from workbench.present.figures.metrics import TIME, ranking, why_empty
from workbench.present.figures.problems import problems_of, varying_parameters

# A value's cost is the median over this many of the fastest pairs that differ in that parameter alone.
_PAIRS = 5
# Single screenings differ by this much for no reason.
_SMALLEST_COST = 1.05
# A parameter with more values is fitted in this many ranges of them.
_MOST_FITTED_VALUES = 128


def importance(frame: pd.DataFrame) -> style.Plot:
    """Draws the share of the variance in log time that only each parameter explains, and its worst value's cost.

    A cost comes only from configurations that differ in that parameter alone. A search may have left no such pair.

    Args:
        frame: Trials, such as `run.frame`. Each device, source and shape gets a panel.
    """
    panels = problems_of(frame)
    heights = [max(3.0, 1.9 + 0.32 * len(varying_parameters(rows))) for _, rows in panels]
    return style.panel_plot(panels, _draw, height_inches=heights)


def by_importance(rows: pd.DataFrame, names: list[str]) -> list[str]:
    """Sorts parameters by their share of the variance, with those that don't vary last."""
    times_ms = TIME.values(rows)
    timed = times_ms > 0
    levels = {name: levels_of(rows, name) for name in names}
    shares = _own_shares(np.log(times_ms[timed]), [each.codes[timed] for each in levels.values()])
    share_of = dict(zip(names, shares, strict=True))
    return sorted(names, key=lambda name: (len(levels[name].labels) < 2, -round(share_of[name], 9)))


def _draw(axes: Axes, rows: pd.DataFrame) -> str:
    timed = rows.iloc[ranking(rows)]
    if timed.empty:
        return style.leave_empty(axes, why_empty(rows))
    levels = {name: levels_of(timed, name) for name in varying_parameters(timed)}
    if not levels:
        return style.leave_empty(axes, "No parameter varies among the timed configurations")
    times_ms = TIME.values(timed)
    found = _own_shares(np.log(times_ms), [each.codes for each in levels.values()])
    shares, names = zip(*sorted(zip(found, levels, strict=True), key=lambda pair: -pair[0]), strict=True)
    places = range(len(names))
    axes.barh(places, np.array(shares) * 100, height=0.6)
    for place, name in enumerate(names):
        rest = combined(np.zeros(len(timed), int), *(each.codes for other, each in levels.items() if other != name))
        note = style.literal(_cost(times_ms, levels[name], rest))
        axes.text(1.02, place, note, transform=axes.get_yaxis_transform(), va="center", size=9)
    axes.set_yticks(places, [style.literal(style.shortened(name, 20)) for name in names])
    axes.set(xlim=(0, max(max(shares) * 105, 10)), ylim=(max(len(names), 2) - 0.5, -0.5))
    axes.set_xlabel("variance of log time explained (%)\ncosts: that value changed alone", fontsize=9)
    axes.grid(axis="y", visible=False)
    if shares[0] < 0.01:
        return "These configurations don't show that any one parameter matters"
    return f"{names[0]} matters most: it explains {shares[0] * 100:.0f} % of the variance in time"


def _cost(times_ms: np.ndarray, levels: Levels, rest: np.ndarray) -> str:
    """Says what the worst value costs beside the best row's value. The rows are in rank order.

    `rest` is equal for rows whose other parameters are equal.
    """
    is_best = levels.codes == levels.codes[0]
    base_ms = pd.Series(times_ms[is_best]).groupby(rest[is_best]).first().reindex(rest).to_numpy()
    pairs = pd.DataFrame({"value": levels.codes, "base": base_ms, "cost": times_ms / base_ms})[~is_best].dropna()
    if pairs.empty:
        return "never changed alone"
    costs = pairs.sort_values("base").groupby("value").head(_PAIRS).groupby("value")["cost"].median()
    if costs.max() < _SMALLEST_COST:
        return "no cost seen"
    return f"{style.shortened(levels.labels[int(costs.idxmax())], 10)} costs {style.ratio(costs.max())}"


def _own_shares(values: np.ndarray, codes: list[np.ndarray]) -> list[float]:
    """For each parameter, the share of the variance that an additive model loses without it.

    A search tries good values together, so a parameter that does nothing can go along with one that matters. This
    gives it no credit for that. What its number of values would explain by chance is taken off.
    """
    if len(values) < 2 or not values.var() or not codes:
        return [0.0] * len(codes)
    centred, blocks = values - values.mean(), []
    for each in map(combined, codes):
        ranges = each * min(each.max() + 1, _MOST_FITTED_VALUES) // (each.max() + 1)
        blocks.append(sparse.csr_array((np.ones(len(each)), (np.arange(len(each)), ranges))))
    design = sparse.hstack([sparse.csr_array(np.ones((len(values), 1))), *blocks])
    owners = np.repeat(np.arange(-1, len(blocks)), [1, *(block.shape[1] for block in blocks)])
    gram, moments, total = (design.T @ design).toarray(), design.T @ centred, centred @ centred

    def fit(kept: np.ndarray) -> tuple[float, int]:
        weights, _, rank, _ = np.linalg.lstsq(gram[np.ix_(kept, kept)], moments[kept], rcond=1e-10)
        return float(weights @ moments[kept]), int(rank)

    explained, rank = fit(np.ones(len(owners), bool))
    noise = (total - explained) / max(len(values) - rank, 1)
    without = (fit(owners != number) for number in range(len(codes)))
    return [max(0.0, (explained - less - (rank - lower) * noise) / total) for less, lower in without]
