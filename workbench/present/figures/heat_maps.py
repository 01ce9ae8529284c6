"""Draws a metric over two parameters."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from workbench.present.figures import style
from workbench.present.figures.lettering import draw_numbers
from workbench.present.figures.levels import Levels, combined, levels_of
from workbench.present.figures.metrics import (
    Metric,
    claim,
    flag,
    has_winner_by,
    leaders,
    metric_for,
    outcomes,
    ranking,
    why_empty,
)
from workbench.present.figures.problems import assignments, problems_of, shape_text

_MOST_LABELLED = (10, 12)  # columns and rows beyond which a cell is too small for its text
_MOST_COLOURED_RATIO = 5  # hopeless configurations would otherwise use up the colours
_MOST_NAMED_FAILURES = 30  # more get markers, which draw faster
_FAILED = "#E4E4E4"
_MARK = style.COLOURS[5]
_STATUS_MARKERS = {
    "wrong": "x",
    "build_error": "1",
    "launch_error": "2",
    "unsupported": "_",
    "crashed": "+",
    "timeout": "|",
}


def heat_map(frame: pd.DataFrame, x: str, y: str | None = None, *, metric: str = "time_ms") -> style.Plot:
    """Draws a grid over two parameters. A cell shows the best over the other parameters, or its commonest failure.

    The confirmed winner and its ties are outlined. Panels of one shape share a colour scale.

    Args:
        frame: Trials, such as `run.frame`. Each device, source and shape gets a panel.
        x: The parameter across.
        y: The parameter up, if any.
        metric: The column to show, such as "time_ms", "gb_per_s" or "max_error".
    """
    panels = problems_of(frame, shown=[x, y])
    most_rows = max(len(levels_of(rows, y).labels) for _, rows in panels) if y else 1
    height = float(np.clip(2.3 + 0.36 * most_rows, 3.2, 6.0))
    ranges = _shared_ranges([rows for _, rows in panels], x, y, metric)
    return style.panel_plot(
        panels, lambda axes, rows: draw_heat_map(axes, rows, x, y, metric, ranges.get(id(rows))), height_inches=height
    )


def _shared_ranges(frames: list[pd.DataFrame], x: str, y: str | None, column: str) -> dict[int, np.ndarray]:
    """For panels of one shape, such as before and after an edit, the values that all their cells take together."""
    alike: dict[str, list[pd.DataFrame]] = {}
    for rows in frames if len(frames) > 1 else ():
        alike.setdefault(shape_text(rows), []).append(rows)

    def cell_values(rows: pd.DataFrame) -> np.ndarray:
        cells = combined(*(levels_of(rows, name).codes for name in (x, y) if name))
        return rows[column].to_numpy(float, na_value=np.nan)[leaders(rows, cells, metric_for(rows, column))]

    shared = [(group, np.concatenate(list(map(cell_values, group)))) for group in alike.values() if len(group) > 1]
    return {id(rows): values for group, values in shared for rows in group if len(values)}


def draw_heat_map(
    axes: Axes, rows: pd.DataFrame, x: str, y: str | None, column: str = "time_ms", shared: np.ndarray | None = None
) -> str:
    """Draws one panel, and returns its finding. The unit and colours suit the `shared` values, if there are any."""
    metric = metric_for(rows, column)
    if shared is not None and column == "time_ms":
        metric = metric_for(pd.DataFrame({"status": "ok", column: shared}), column)
    if rows.empty:
        return style.leave_empty(axes, why_empty(rows))
    across = levels_of(rows, x)
    up = levels_of(rows, y) if y else Levels(np.zeros(len(rows), int), [""])
    size = (len(up.labels), len(across.labels))
    cells = up.codes * size[1] + across.codes
    shown = leaders(rows, cells, metric)
    grid = np.full(size, np.nan)
    grid.flat[cells[shown]] = metric.values(rows)[shown]
    labelled = size[1] <= _MOST_LABELLED[0] and size[0] <= _MOST_LABELLED[1]

    key = _outline_winners(axes, rows, cells, size[1]) if has_winner_by(rows, metric) else []
    key += _draw_failures(axes, rows, cells, grid, labelled)
    if len(np.unique(cells)) < grid.size:
        key.append(Patch(facecolor="white", edgecolor="#BBBBBB", label="not tried"))
    if len(shown):
        _draw_values(axes, grid, grid if shared is None else shared * metric.scale, metric, labelled)
    firsts = np.unique(cells, return_index=True)[1]
    marked = np.concatenate([shown, firsts[np.isnan(grid.flat[cells[firsts]])]])
    style.mark(axes, across.codes[marked], up.codes[marked], rows, marked, is_cell=True)
    axes.set(xlim=(-0.5, size[1] - 0.5), ylim=(-0.5, size[0] - 0.5))
    style.set_levels(axes.xaxis, x, across.labels)
    style.set_levels(axes.yaxis, y or "", up.labels)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    style.set_key(axes, key)
    return _finding(rows, cells, grid, list(dict.fromkeys(filter(None, [x, y]))), metric)


def _draw_values(axes: Axes, grid: np.ndarray, spanned: np.ndarray, metric: Metric, labelled: bool) -> None:
    low, high = np.nanmin(spanned), np.nanmax(spanned)

    extend = "neither"
    if spanned is grid and metric.follows_time and 0 < low * _MOST_COLOURED_RATIO < high:
        extend = "max" if metric.better == "low" else "min"
        low, high = (low, low * _MOST_COLOURED_RATIO) if extend == "max" else (high / _MOST_COLOURED_RATIO, high)
    # A span of at least 25 % keeps noise from looking like a real difference.
    if 0 < high < low * 1.25:
        low, high = (high / 1.25, high) if metric.better == "high" else (low, low * 1.25)
    norm = LogNorm(low, high) if low > 0 else Normalize(low, max(high, low + 1e-30))
    colours = colormaps["viridis_r" if metric.better == "low" else "viridis"]
    image = axes.imshow(grid, cmap=colours, norm=norm, origin="lower", aspect="auto", interpolation="nearest")
    if labelled and _is_narrow(axes):
        # A narrow panel has no room for a colour bar, and its cells show their numbers.
        axes.text(1.02, 0.5, metric.label, transform=axes.transAxes, rotation=90, va="center", size=9)
    else:
        _draw_scale(image, metric, extend)
    if labelled:
        is_light = colours(norm(grid))[..., :3] @ [0.3, 0.59, 0.11] > 0.5
        filled = ~np.isnan(grid)
        numbers = [style.number(value) for value in grid[filled]]
        draw_numbers(axes, np.argwhere(filled)[:, ::-1], numbers, np.where(is_light[filled], "black", "white"))


def _draw_scale(image: AxesImage, metric: Metric, extend: str) -> None:
    low, high = image.get_clim()
    ticks = np.geomspace(low, high, 4) if low > 0 else np.unique(np.linspace(low, high, 4))
    bar = image.axes.figure.colorbar(image, ax=image.axes, extend=extend, pad=0.02, aspect=25)
    bar.set_ticks(list(ticks), labels=[style.number(tick) for tick in ticks], fontsize=9)
    bar.minorticks_off()
    bar.set_label(metric.label, fontsize=9)
    bar.ax.set_title("", y=1)  # else each draw measures the bar to place a title
    bar.outline.set_visible(False)


def _draw_failures(axes: Axes, rows: pd.DataFrame, cells: np.ndarray, grid: np.ndarray, labelled: bool) -> list:
    """Marks the cells in which nothing passed, and returns their entries for the legend."""
    in_empty_cell = np.isnan(grid.flat[cells])
    failed = pd.DataFrame({"cell": cells, "status": outcomes(rows).replace("ok", "no value").array})[in_empty_cell]
    commonest = failed.value_counts().reset_index().drop_duplicates("cell")
    axes.add_collection(PolyCollection(_squares(commonest["cell"], grid.shape[1], 0.5), color=_FAILED, linewidth=0))
    key = []
    for status, group in commonest.groupby("status"):
        up, across = np.divmod(group["cell"].to_numpy(), grid.shape[1])
        if labelled and grid.shape[1] <= (6 if _is_narrow(axes) else 8) and len(commonest) <= _MOST_NAMED_FAILURES:
            for column, row in zip(across, up, strict=True):
                text = style.literal(status).replace("_", "\n")
                axes.text(column, row, text, ha="center", va="center", size=9, in_layout=False, linespacing=0.9)
        else:
            marker = _STATUS_MARKERS.get(str(status), ".")
            points = min(7.0, 150 / max(grid.shape))
            axes.plot(across, up, marker, color="#333333", markersize=points)
            key.append(
                Line2D(
                    [], [], marker=marker, color="#333333", linestyle="", label=style.literal(status).replace("_", " ")
                )
            )
    return key


def _outline_winners(axes: Axes, rows: pd.DataFrame, cells: np.ndarray, columns: int) -> list:
    best = np.unique(cells[flag(rows, "best")])
    key = []
    for label, chosen, line in (
        ("winner", best, {"linewidth": 3.0}),
        ("ties with it", np.setdiff1d(cells[flag(rows, "tie")], best), {"linewidth": 1.6, "linestyle": "--"}),
    ):
        if len(chosen):
            look: dict = {"facecolor": "none", "edgecolor": _MARK, **line}
            axes.add_collection(PolyCollection(_squares(chosen, columns, 0.47), zorder=4, **look))
            key.append(Patch(label=label, **look))
    return key


def _is_narrow(axes: Axes) -> bool:
    return style.panel_inches(axes) < 6


def _squares(cells: "np.ndarray | pd.Series", columns: int, half_side: float) -> list[np.ndarray]:
    up, across = np.divmod(np.asarray(cells), columns)
    return list(np.column_stack([across, up])[:, None] + half_side * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]))


def _finding(rows: pd.DataFrame, cells: np.ndarray, grid: np.ndarray, names: list[str], metric: Metric) -> str:
    order = ranking(rows, metric)
    if not len(order):
        return why_empty(rows, metric)
    low, high = np.nanmin(grid), np.nanmax(grid)
    spread = (
        f"; the slowest cell takes {style.ratio(high / low)} as long as the fastest"
        if metric.follows_time and 0 < low < high
        else ""
    )
    return claim(rows, cells, order[0], assignments(rows.iloc[order[0]], names), metric) + spread
