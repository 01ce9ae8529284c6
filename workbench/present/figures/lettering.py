"""Fits text into a figure, and draws many numbers quickly."""

import re
import textwrap
from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import Affine2D

_KEY = re.compile(r"(\w+)=")
_MOST_LABEL_CHARACTERS = 36
_MOST_LINE_CHARACTERS = 320
_POINTS = 9
_DIGIT_HEIGHT = 0.73 * _POINTS


def wrapped(text: str, inches: float, points: float, *, bold: bool = False) -> str:
    """Breaks text into lines that fit a width, going by each character's own width."""
    lines = []
    for line in text.splitlines():
        characters = min(len(line), _MOST_LINE_CHARACTERS) or 1
        while True:
            parts = textwrap.wrap(shortened(line, _MOST_LINE_CHARACTERS), characters)
            if characters == 1 or all(width_inches(part, points, bold=bold) <= inches for part in parts):
                break
            characters = int(characters * 0.95) or 1
        lines += parts
    return "\n".join(lines)


def width_inches(text: str, points: float, *, bold: bool = False) -> float:
    return max(sum(_advance(character, bold) for character in line) for line in text.split("\n")) * points / 72


def shortened(text: str, most: int) -> str:
    """Cuts out the middle of a long text. Names often differ only at the end, so both ends stay."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def fitted_labels(name: str, labels: Sequence[str]) -> tuple[str, list[str]]:
    """Returns an axis's name and labels. From long labels such as "rows=8, cols=4", the keys move into the name."""
    keys = {tuple(_KEY.findall(label)) for label in labels}
    if not name and len(keys) == 1 and max(map(len, labels)) > _MOST_LABEL_CHARACTERS:
        name, labels = ", ".join(keys.pop()), [_KEY.sub("", label) for label in labels]
    return name, [shortened(label, _MOST_LABEL_CHARACTERS) for label in labels]


def draw_numbers(axes: Axes, places: np.ndarray, texts: Sequence[str], colours: np.ndarray) -> None:
    """Centres each text on its place in the data. A hundred Text objects would take a third of a redraw."""
    outlines = PathCollection(
        list(map(_outline, texts)),
        offsets=places,
        offset_transform=axes.transData,
        transform=Affine2D().scale(1 / 72) + axes.figure.dpi_scale_trans,
        facecolors=list(colours),
        linewidths=0,
        zorder=3,
    )
    axes.add_collection(outlines, autolim=False)


def _outline(text: str) -> Path:
    glyphs, widths = zip(*map(_glyph, text), strict=True)
    starts = np.cumsum([0, *widths[:-1]]) - sum(widths) / 2
    vertices = [glyph.vertices + np.array([x, -_DIGIT_HEIGHT / 2]) for glyph, x in zip(glyphs, starts, strict=True)]
    return Path(np.concatenate(vertices), np.concatenate([glyph.codes for glyph in glyphs]))


@cache
def _glyph(character: str) -> tuple[Path, float]:
    return TextPath((0, 0), character, size=_POINTS), _advance(character, False) * _POINTS


@cache
def _advance(character: str, bold: bool) -> float:
    """Returns the width of a character in a font of size 1."""
    font = FontProperties(size=100, weight="bold" if bold else "normal")
    with_it, without = (
        text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{character}|", "||")
    )
    return (with_it - without) / 100
