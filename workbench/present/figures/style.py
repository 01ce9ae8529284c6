"""The one look that all figures share."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from workbench.present.figures.lettering import fitted_labels, width_inches, wrapped
from workbench.present.figures.lettering import shortened as shortened

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
MARKERS = "osD^vPX*"
GREY = "#777777"
VERDICT_COLOURS = {"faster": COLOURS[0], "slower": COLOURS[5], "same": "#333333", "inconclusive": "#AAAAAA"}

PANEL_WIDTH_INCHES = 5.0
_DPI = 110
_MOST_TICKS = 16
_MOST_DOTS = 4000


class Plot(Figure):
    """A Figure that shows itself in a notebook, without pyplot, and leaves an SVG there for reports."""

    def as_bytes(self, file_format: str, *, dpi: int = _DPI) -> bytes:
        file = io.BytesIO()
        if file_format == "png" and dpi == self.dpi:  # savefig would go through the whole figure twice
            FigureCanvasAgg(self).print_png(file, pil_kwargs={"compress_level": 3})
        else:
            self.savefig(file, format=file_format, dpi=dpi)
        return file.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {
            "text/plain": self.get_suptitle(),
            "image/png": self.as_bytes("png"),
            "image/svg+xml": self.as_bytes("svg").decode(),
        }


def new_plot(panels: int = 1, *, height_inches: float = 3.8, **sharing: Any) -> tuple[Plot, list[Axes]]:
    """Panels side by side. `sharing` goes to `Figure.subplots`."""
    figure = Plot(figsize=(max(7.0, PANEL_WIDTH_INCHES * panels), height_inches), dpi=_DPI, layout="constrained")
    axes = list(figure.subplots(1, max(1, panels), squeeze=False, **sharing)[0])
    return figure, list(map(_styled, axes))


def panel_plot(
    panels: Sequence[tuple[str, pd.DataFrame]],
    draw: Callable[[Axes, pd.DataFrame], str],
    *,
    height_inches: float = 4.0,
) -> Plot:
    """Two panels to a row. `draw` returns a panel's finding, and the title is made from those."""
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    size = (8.0, height_inches) if len(panels) == 1 else (11.0, (height_inches + 0.2) * rows)
    figure = Plot(figsize=size, dpi=_DPI, layout="constrained")
    findings = []
    for position, (title, frame) in enumerate(panels, start=1):
        axes = _styled(figure.add_subplot(rows, columns, position))
        findings.append(draw(axes, frame))
        set_panel_title(axes, title if rows == 1 else f"{title}\n{findings[-1]}")
    figure.set_figheight(size[1] + rows * max(_x_labels_inches(axes)[1] - 0.15 for axes in figure.axes))
    if rows == 1 and not any(axes.axison for axes in figure.axes):
        figure.set_figheight(1.2)
    if len(set(findings)) == 1:
        set_finding(figure, findings[0])
    elif rows == 1:
        set_finding(figure, f"Left: {findings[0]}\nRight: {findings[1]}")
    else:
        set_finding(figure, f"Top left: {findings[0]}")
    return figure


def message_plot(message: str) -> Plot:
    """In place of a figure that has nothing to show."""
    return panel_plot([("", pd.DataFrame())], lambda axes, _: leave_empty(axes, message))


def _styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#E6E6E6", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.set_prop_cycle(color=COLOURS)
    axes.tick_params(labelsize=9)
    return axes


def set_finding(figure: Figure, finding: str) -> None:
    lines = wrapped(finding, figure.get_figwidth() * 0.95, 11, bold=True)
    figure.suptitle(literal(lines), x=0.01, ha="left", fontsize=11, fontweight="bold")


def set_panel_title(axes: Axes, title: str) -> None:
    lines = wrapped(title, _inches_from_left_edge(axes), 9)
    axes.set_title(literal(lines), loc="left", y=1, fontsize=9, color="#444444")


def set_key(axes: Axes, entries: Sequence[Artist] | None = None) -> Legend | None:
    """A legend under the axes, where it hides no data. By default, of whatever has a label."""
    entries = axes.get_legend_handles_labels()[0] if entries is None else entries
    if not entries:
        return None
    longest = max(len(str(entry.get_label())) for entry in entries)
    below_points = 22 + 72 * _x_labels_inches(axes)[1]
    figure: Any = axes.figure
    return axes.legend(
        handles=list(entries),
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=offset_copy(axes.transAxes, figure, y=-below_points, units="points"),
        ncols=max(1, int(_inches_from_left_edge(axes) * 14 / (longest + 7))),
        frameon=False,
        fontsize=8.5,
        borderpad=0,
        columnspacing=1.2,
    )


def set_levels(axis: Axis, name: str, labels: Sequence[str]) -> None:
    """Evenly spaced values from 0, thinned out and slanted as they need to be."""
    step = max(1, math.ceil(len(labels) / _MOST_TICKS))
    name, texts = fitted_labels(name, labels[::step])
    crowded = False
    if axis is axis.axes.xaxis and texts:
        room = (panel_inches(axis.axes) - 2) / len(texts)
        broken = [wrapped(text, room, 9) for text in texts]
        # Only long names are broken over lines: a broken number would be misread.
        crowded = broken != texts and (room < 0.9 or any(text.count("\n") > 2 for text in broken))
        texts = texts if crowded else broken
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(0, len(labels), step), list(map(literal, texts)), **slant)
    axis.set_label_text(literal(wrapped(name, 2.6, 10)))


def set_log(axes: Axes, which: Literal["x", "y"], suffix: str = "") -> None:
    """A logarithmic scale with plain numbers. Call it after drawing."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    steps = (1, 2, 5) if high / low < 50 else (1, 3) if high / low < 1000 else (1,)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if high / low < 5 else LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}{suffix}"))
    axis.set_minor_locator(NullLocator())


def draw_crowd(axes: Axes, x: np.ndarray, y: np.ndarray, label: str) -> None:
    """Faint dots. Of a great many, an even sample through the range of `y` looks the same and draws faster."""
    kept = np.argsort(y)[np.linspace(0, len(y) - 1, min(len(y), _MOST_DOTS)).astype(int)]
    axes.plot(x[kept], y[kept], ".", color="#BBBBBB", markersize=4, label=label, zorder=1, rasterized=len(kept) > 500)


def leave_empty(axes: Axes, reason: str) -> str:
    """Returns `reason`, to be the finding."""
    axes.set_axis_off()
    return reason


def _inches_from_left_edge(axes: Axes) -> float:
    """About how much room there is for text that starts where the axes do."""
    labels = (width_inches(label.get_text(), 9) for label in axes.get_yticklabels())
    return max(1.5, panel_inches(axes) - max(max(labels, default=0) + 0.6, _x_labels_inches(axes)[0] + 0.1))


def _x_labels_inches(axes: Axes) -> tuple[float, float]:
    """About how far the tick labels reach to the left of their ticks when slanted, and how far down."""
    labels = axes.get_xticklabels()
    angle = math.radians(labels[0].get_rotation()) if labels else 0.0
    width = max((width_inches(label.get_text(), 9) for label in labels), default=0) if angle else 0
    lines = 1 + max((label.get_text().count("\n") for label in labels), default=0)
    return width * math.cos(angle), width * math.sin(angle) + lines * 0.15


def panel_inches(axes: Axes) -> float:
    place = axes.get_subplotspec()
    return axes.figure.bbox.width / axes.figure.dpi / (place.get_gridspec().ncols if place else 1)


def number(value: float) -> str:
    """Three digits, and no exponent for thousands."""
    return f"{value:,.0f}" if 999 <= abs(value) < 1e7 else f"{value:.3g}"


def ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{number(value)}x"


def literal(text: object) -> str:
    """matplotlib reads text between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def panels_of(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Rows from different devices, or live and recorded, never share a panel."""
    column = next((name for name in ("origin", "device") if name in frame), None)
    if column is None or frame.empty:
        yield "", frame
    else:
        yield from ((str(name), rows) for name, rows in frame.groupby(column, sort=False))


def time_unit(typical_ms: float) -> tuple[str, float]:
    """The unit that suits a time, and what to multiply milliseconds by."""
    return ("µs", 1e3) if typical_ms < 0.999 else ("s", 1e-3) if typical_ms >= 2000 else ("ms", 1.0)


def duration(time_ms: float) -> str:
    unit, scale = time_unit(time_ms)
    return f"{number(time_ms * scale)} {unit}"
