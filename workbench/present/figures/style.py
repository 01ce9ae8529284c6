"""The one look that all figures share."""

import io
import textwrap
from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
MARKERS = "osD^vPX*"
GREY = "#777777"
VERDICT_COLOURS = {"faster": COLOURS[0], "slower": COLOURS[5], "same": "#333333", "inconclusive": "#AAAAAA"}

PANEL_WIDTH_INCHES = 5.0
_CHARACTERS_PER_INCH = 10.5
_DPI = 110


class Plot(Figure):
    """A Figure that shows itself in a notebook, without pyplot, and leaves an SVG there for reports."""

    def as_bytes(self, file_format: str) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format=file_format, dpi=_DPI)
        return file.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {
            "text/plain": self.get_suptitle(),
            "image/png": self.as_bytes("png"),
            "image/svg+xml": self.as_bytes("svg").decode(),
        }


def new_plot(panels: int = 1, *, height_inches: float = 3.8, **sharing: Any) -> tuple[Plot, list[Axes]]:
    """Panels side by side. `sharing` goes to `Figure.subplots`."""
    figure = Plot(figsize=(max(7.0, PANEL_WIDTH_INCHES * panels), height_inches), layout="constrained")
    axes = list(figure.subplots(1, max(1, panels), squeeze=False, **sharing)[0])
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(color="#E6E6E6", linewidth=0.7)
        each.set_axisbelow(True)
        each.set_prop_cycle(color=COLOURS)
        each.tick_params(labelsize=9)
    return figure, axes


def set_finding(figure: Figure, finding: str) -> None:
    width = int(figure.get_figwidth() * _CHARACTERS_PER_INCH)
    lines = "\n".join(textwrap.fill(line, width) for line in finding.splitlines())
    figure.suptitle(literal(lines), x=0.01, ha="left", fontsize=11, fontweight="bold")


def set_panel_title(axes: Axes, title: str) -> None:
    lines = "\n".join(textwrap.fill(line, 56) for line in title.splitlines())
    axes.set_title(literal(lines), loc="left", fontsize=9, color="#444444")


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
    return ("µs", 1e3) if typical_ms < 0.5 else ("s", 1e-3) if typical_ms >= 2000 else ("ms", 1.0)


def duration(time_ms: float) -> str:
    unit, scale = time_unit(time_ms)
    return f"{time_ms * scale:.3g} {unit}" if time_ms * scale < 999 else f"{time_ms * scale:,.0f} {unit}"
