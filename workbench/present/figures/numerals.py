"""Many short numbers as one artist. A hundred of matplotlib's Text objects would take a third of a redraw."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import Affine2D

_POINTS = 8.5
_DIGIT_HEIGHT = 0.73 * _POINTS


def draw_numbers(axes: Axes, places: np.ndarray, texts: Sequence[str], colours: np.ndarray) -> None:
    """Centres each text on its place, in data coordinates."""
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
    font = FontProperties(size=_POINTS)
    twice, once = (text_to_path.get_text_width_height_descent(character * n, font, False)[0] for n in (2, 1))
    return TextPath((0, 0), character, prop=font), twice - once
