"""The layout, colours and number formats that all figures share."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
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
from workbench.present.page_output import PAGE_TYPE, is_report

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
MARKERS = "osD^vPX*"
GREY = "#777777"
VERDICT_COLOURS = {"faster": COLOURS[0], "slower": COLOURS[5], "same": "#333333", "inconclusive": "#999999"}
VERDICT_WORDS = {"same": "the same", "inconclusive": "too noisy to call"}

JUST_MEASURED = "just_measured"
"""The column that marks the rows which an experiment's panel has added."""
# In an output's metadata, from where a report takes it: the day of the oldest stored timing in the figure.
STORED_KEY = "workbench_stored_since"

# A panel of this width can be read on a phone.
_NARROW_INCHES = 4.8
_DPI = 110
_MOST_TICKS = 16
_MOST_DOTS = 4000


@dataclass(frozen=True)
class Marks:
    """Places in a panel that respond to the mouse. Each stands for the row of `rows` at its entry in `positions`."""

    axes: Axes
    places: np.ndarray
    rows: pd.DataFrame
    positions: np.ndarray
    is_cell: bool


class Plot(Figure):
    """A matplotlib Figure that shows itself in a notebook without pyplot.

    Attributes:
        finding: The title, without the line breaks that fit it to the figure.
        marks: The places that respond to the mouse in a widget.
        panel_makers: For each panel, a function that draws it as a narrow figure of its own, for a report's page.
        stored_since: The day of the oldest timing that came from the store, if any did.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.finding = ""
        self.marks: list[Marks] = []
        self.panel_makers: list[Callable[[], Plot]] = []
        self.stored_since = ""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"panel_makers": []}  # type: ignore[operator]

    def as_bytes(self, file_format: str, *, dpi: int = _DPI) -> bytes:
        """Returns the figure as the contents of a "png", "svg" or "pdf" file."""
        if file_format == "png" and dpi == self.dpi:
            return png_of(self)
        file = io.BytesIO()
        self.savefig(file, format=file_format, dpi=dpi)
        return file.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return still_of(self)


def still_of(figure: Figure, *, png: bytes | None = None, page: dict | None = None) -> tuple[dict[str, Any], dict]:
    """Returns a figure as a notebook's output: its data by MIME type, and its metadata."""
    data: dict[str, Any] = {"text/plain": finding_of(figure), "image/png": png or png_of(figure)}
    data["image/svg+xml"] = svg_of(figure)
    if is_report():
        data[PAGE_TYPE] = page or {"labels": [], "choices": [{"values": [], **page_form(figure)}]}
    return data, {STORED_KEY: getattr(figure, "stored_since", "")}


def page_form(figure: Figure) -> dict[str, Any]:
    """Returns a figure as a report's page shows it: a title, and each panel as an SVG of its own."""
    panels = [make() for make in getattr(figure, "panel_makers", ())]
    shown = [panel for panel in panels if any(axes.has_data() or axes.axison for axes in panel.axes)]
    return {
        "title": finding_of(figure),
        "split": bool(panels),
        "panels": list(map(svg_of, shown if panels else [figure])),
    }


def finding_of(figure: Figure) -> str:
    """Returns the figure's title, unbroken unless the user has set another."""
    own, shown = getattr(figure, "finding", ""), figure.get_suptitle()
    return own if "".join(literal(own).split())[:100] == "".join(shown.split())[:100] else shown


def png_of(figure: Figure) -> bytes:
    file = io.BytesIO()
    FigureCanvasAgg(figure).print_png(file, pil_kwargs={"compress_level": 3})  # savefig would draw it twice
    return file.getvalue()


def svg_of(figure: Figure) -> str:
    file = io.StringIO()
    figure.savefig(file, format="svg")
    return file.getvalue()


def panel_plot(
    panels: Sequence[tuple[str, pd.DataFrame]],
    draw: Callable[[Axes, pd.DataFrame], str],
    *,
    height_inches: float | Sequence[float] = 4.0,
    finding: str | None = None,
) -> Plot:
    """Draws titled panels, two to a row.

    Args:
        panels: Each panel's title and rows.
        draw: Draws one panel, and returns its finding.
        height_inches: The height of a panel, or of each.
        finding: The figure's title. By default it is made from the panels' findings.
    """
    heights = np.broadcast_to(height_inches, len(panels))
    days = [_stored_since(rows) for _, rows in panels]
    titles = [
        f"{title}\nstored timings, from {day}" if day else title for (title, _), day in zip(panels, days, strict=True)
    ]
    frames = [rows for _, rows in panels]
    figure, findings = _drawn(titles, frames, draw, heights.max(), 8.0 if len(panels) == 1 else 11.0)
    differ = finding is None and len(set(findings)) > 1
    figure.stored_since = min(filter(None, days), default="")
    if differ:
        for axes, title, own in zip(figure.axes, titles, findings, strict=False):
            set_panel_title(axes, f"{title}\n{own}" if len(panels) > 2 else title)
        finding = "\n".join(f"{name}: {own}" for name, own in zip(_short_names(titles), findings[:4], strict=False))
    finding = findings[0] if finding is None else finding
    set_finding(figure, finding[0].upper() + finding[1:] if finding.startswith(("an ", "with ")) else finding)
    figure.set_figheight(figure.get_figheight() + 0.19 * figure.get_suptitle().count("\n"))

    def narrow(at: int) -> Plot:
        title = f"{titles[at]}\n{findings[at]}" if differ and len(panels) > 2 else titles[at]
        return _drawn([title], [frames[at]], draw, heights[at] - 0.3, _NARROW_INCHES)[0]

    figure.panel_makers = [partial(narrow, at) for at in range(len(panels))]
    return figure


def _drawn(
    titles: Sequence[str],
    frames: Sequence[pd.DataFrame],
    draw: Callable[[Axes, pd.DataFrame], str],
    height_inches: float,
    width_inches: float,
) -> tuple[Plot, list[str]]:
    columns = min(len(titles), 2)
    rows = math.ceil(len(titles) / columns)
    figure = Plot(figsize=(width_inches, height_inches * rows), dpi=_DPI, layout="constrained")
    every = [_styled(figure.add_subplot(rows, columns, at + 1)) for at in range(len(titles))]
    findings = []
    for axes, title, frame in zip(every, titles, frames, strict=True):
        findings.append(draw(axes, frame))
        set_panel_title(axes, title.strip())
    extra = max(_x_labels_inches(axes)[1] + 0.15 * (axes.get_title("left").count("\n") - 1) for axes in every)
    figure.set_figheight(rows * (height_inches + extra))
    if rows == 1 and not any(axes.axison or axes.has_data() for axes in every):
        figure.set_figheight(1.2)
    return figure, findings


def _short_names(titles: Sequence[str]) -> list[str]:
    """Names each panel by the lines of its title that the others don't all share."""
    lines = [title.splitlines() for title in titles]
    common = set(lines[0]).intersection(*lines)
    own = [[line for line in each if line not in common and not line.startswith("stored")] for each in lines]
    return [shortened(", ".join(each), 70) or f"Panel {at}" for at, each in enumerate(own, start=1)]


def _stored_since(rows: pd.DataFrame) -> str:
    if "cached" not in rows or "measured_at" not in rows:
        return ""
    moments = rows["measured_at"][(rows["cached"] == 1).to_numpy(bool, na_value=False)].dropna()
    is_recorded = "origin" in rows and len(rows) and str(rows["origin"].iloc[0]).startswith("recorded")
    return "" if is_recorded or moments.empty else str(moments.min())[:10]


def mark(
    axes: Axes, x: Any, y: Any, rows: pd.DataFrame, positions: np.ndarray | None = None, *, is_cell: bool = False
) -> None:
    """Makes these places respond to the mouse. They stand for `rows` in order, or for those at `positions`."""
    figure: Any = axes.figure
    places = np.column_stack([np.asarray(x, float), np.asarray(y, float)])
    figure.marks.append(Marks(axes, places, rows, np.arange(len(rows)) if positions is None else positions, is_cell))


def message_plot(message: str) -> Plot:
    """Makes a figure that holds only a message, in place of one that has nothing to show."""
    return panel_plot([("", pd.DataFrame())], lambda axes, _: leave_empty(axes, message))


def _styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#E6E6E6", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.set_prop_cycle(color=COLOURS)
    axes.tick_params(labelsize=9)
    return axes


def set_finding(figure: Plot, finding: str) -> None:
    """Sets the figure's title."""
    figure.finding = finding
    lines = wrapped(finding, figure.get_figwidth() * 0.95, 11, bold=True)
    figure.suptitle(literal(lines), x=0.01, ha="left", fontsize=11, fontweight="bold")


def set_panel_title(axes: Axes, title: str) -> None:
    lines = wrapped(title, _inches_from_left_edge(axes), 9)
    axes.set_title(literal(lines), loc="left", y=1, fontsize=9, color="#444444")


def set_key(axes: Axes, entries: Sequence[Artist] | None = None) -> Legend | None:
    """Adds a legend under the axes, where it hides no data. By default it lists whatever has a label."""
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
        fontsize=9,
        borderpad=0,
        columnspacing=1.2,
    )


def set_levels(axis: Axis, name: str, labels: Sequence[str]) -> None:
    """Labels evenly spaced ticks from 0, thinning and slanting the labels where they would overlap."""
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
    """Sets a logarithmic scale with plain numbers. Call it after drawing."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    steps = (1, 2, 5) if high / low < 50 else (1, 3) if high / low < 1000 else (1,)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if high / low < 5 else LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}{suffix}"))
    axis.set_minor_locator(NullLocator())


def draw_crowd(axes: Axes, x: np.ndarray, y: np.ndarray, rows: pd.DataFrame, label: str) -> None:
    """Draws a faint dot for each row. Of a great many it draws an even sample, which looks the same."""
    kept = np.argsort(y)[np.linspace(0, len(y) - 1, min(len(y), _MOST_DOTS)).astype(int)]
    axes.plot(x[kept], y[kept], ".", color="#BBBBBB", markersize=4, label=label, zorder=1, rasterized=len(kept) > 500)
    mark(axes, x[kept], y[kept], rows, kept)


def leave_empty(axes: Axes, reason: str) -> str:
    """Hides the axes, and returns `reason` as the finding."""
    axes.set_axis_off()
    return reason


def _inches_from_left_edge(axes: Axes) -> float:
    """Estimates the room for text that starts at the left edge of the axes."""
    labels = (width_inches(label.get_text(), 9) for label in axes.get_yticklabels())
    return max(1.5, panel_inches(axes) - max(max(labels, default=0) + 0.6, _x_labels_inches(axes)[0] + 0.1))


def _x_labels_inches(axes: Axes) -> tuple[float, float]:
    """Estimates how far the tick labels reach to the left of their ticks, and how far down."""
    labels = axes.get_xticklabels()
    angle = math.radians(labels[0].get_rotation()) if labels else 0.0
    width = max((width_inches(label.get_text(), 9) for label in labels), default=0) if angle else 0
    lines = 1 + max((label.get_text().count("\n") for label in labels), default=0)
    return width * math.cos(angle), width * math.sin(angle) + lines * 0.15


def panel_inches(axes: Axes) -> float:
    place = axes.get_subplotspec()
    return axes.figure.bbox.width / axes.figure.dpi / (place.get_gridspec().ncols if place else 1)


def number(value: float) -> str:
    """Formats a number to three digits, with no exponent for thousands."""
    return f"{value:,.0f}" if 999 <= abs(value) < 1e7 else f"{value:.3g}"


def ratio(value: float) -> str:
    """Formats a ratio, with a third decimal near 1."""
    return f"{value:.{3 if 0.9 < value < 1.1 else 2}f}x" if value < 10 else f"{number(value)}x"


def literal(text: object) -> str:
    """Escapes dollar signs, between which matplotlib would read mathematics."""
    return str(text).replace("$", r"\$")


def panels_of(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Splits rows by device, keeping live and recorded rows apart. Yields each part's name and rows."""
    column = next((name for name in ("origin", "device") if name in frame), None)
    if column is None or frame.empty:
        yield "", frame
    else:
        yield from ((str(name), rows) for name, rows in frame.groupby(column, sort=False))


def time_unit(typical_ms: float) -> tuple[str, float]:
    """Returns the unit that suits a time, and what to multiply milliseconds by."""
    return ("µs", 1e3) if typical_ms < 0.999 else ("s", 1e-3) if typical_ms >= 2000 else ("ms", 1.0)


def duration(time_ms: float) -> str:
    unit, scale = time_unit(time_ms)
    return f"{number(time_ms * scale)} {unit}"
