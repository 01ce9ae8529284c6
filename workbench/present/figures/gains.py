"""Draws speed-ups that are read from stored rows. Those were timed at different moments, so they get no verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.kernel.errors import WorkbenchError
from workbench.present.figures import style
from workbench.present.figures.levels import combined, count_of, levels_of, text_of
from workbench.present.figures.metrics import TIME, interval_ms, leaders, outcomes
from workbench.present.figures.problems import Panel, configurations_of, settings_of, shapes_of
from workbench.present.figures.speedups import draw_speedups, speedups_inches, tally

MOST_SHAPES = 24
UNMATCHED = "no matching pair"


@dataclass(frozen=True)
class Match:
    """For each shape, the positions in `rows` of side a and side b. It is -1 where that side was not timed."""

    rows: pd.DataFrame
    a_name: str
    b_name: str
    shapes: list[str]
    a: np.ndarray
    b: np.ndarray
    gaps: list[str]
    """Why a shape lacks a side."""

    @property
    def frame(self) -> pd.DataFrame:
        times_ms = np.append(TIME.values(self.rows), np.nan)
        a_ms, b_ms = times_ms[self.a], times_ms[self.b]
        frame = pd.DataFrame({"shape": self.shapes, "a": self.a_name, "b": self.b_name, "a_ms": a_ms, "b_ms": b_ms})
        return frame.assign(speedup=frame["a_ms"] / frame["b_ms"], missing=self.gaps, basis="stored rows")


def match_values(rows: pd.DataFrame, parameter: str, a: Any, b: Any, *, retuned: bool = False) -> Match:
    """Matches two values of a parameter. The other parameters are equal on both sides, unless each is `retuned`."""
    levels = levels_of(rows, parameter)
    is_a, is_b = levels.rows_with(text_of(a)), levels.rows_with(text_of(b))
    rest = None if retuned else configurations_of(rows, without=parameter)
    return _match(rows, (f"{parameter}={text_of(a)}", f"{parameter}={text_of(b)}"), is_a, is_b, rest)


def match_settings(a: Panel, b: Panel) -> Match:
    """Matches the winners of two devices, or of two versions of a source."""
    rows = pd.concat([a[1], b[1]])
    is_a = np.arange(len(rows)) < len(a[1])
    return _match(rows, (a[0], b[0]), is_a, ~is_a, None)


def _match(
    rows: pd.DataFrame, names: tuple[str, str], is_a: np.ndarray, is_b: np.ndarray, rest: np.ndarray | None
) -> Match:
    shapes, labels = shapes_of(rows)
    timed = ~np.isnan(TIME.values(rows))
    allowed = timed
    if rest is not None:
        groups = combined(shapes, rest)
        in_both = np.isin(groups, np.intersect1d(groups[is_a & timed], groups[is_b & timed]))
        allowed = timed & np.isin(groups, groups[_leaders_among(rows, shapes, in_both & (is_a | is_b))])
    sides = np.full((2, count_of(shapes)), -1)
    for side, mask in zip(sides, (is_a, is_b), strict=True):
        found = _leaders_among(rows, shapes, mask & allowed)
        side[shapes[found]] = found
    statuses = outcomes(rows).to_numpy()
    reasons = [
        dict(zip(shapes[mask], statuses[mask], strict=True)) | dict.fromkeys(shapes[mask & timed], "")
        for mask in (is_a, is_b)
    ]
    gaps = []
    for shape in range(len(labels)):
        said = [f"{side}: {why}" for side, of in zip("ab", reasons, strict=True) if (why := of.get(shape, "not tried"))]
        gaps.append("" if sides[:, shape].min() >= 0 else ", ".join(said) or UNMATCHED)
    return Match(rows, *names, labels, sides[0], sides[1], gaps)


def _leaders_among(rows: pd.DataFrame, codes: np.ndarray, mask: np.ndarray) -> np.ndarray:
    among = np.flatnonzero(mask)
    judged = rows[[name for name in ("status", "time_ms", "best", "tie", "objective") if name in rows]]
    return among[leaders(judged.iloc[among], codes[among])]


def gain(frame: pd.DataFrame, parameter: str, a: Any, b: Any, *, retuned: bool = False) -> style.Plot:
    """Draws the speed-up from changing one parameter, at each shape. The rows are not paired, so it has no verdict.

    Args:
        frame: Trials of one device and source, such as `sweep.frame`.
        parameter: The parameter to change.
        a: Its value before.
        b: Its value after.
        retuned: Give each side its own best values of the other parameters, in place of the same ones.
    """
    panels = settings_of(frame)
    if len(panels) > 1:
        raise WorkbenchError("These rows come from several devices or sources. Select one with frame.query(...).")
    return match_plot(match_values(frame, parameter, a, b, retuned=retuned), panels[0][0])


def side_by_side(a: pd.DataFrame, b: pd.DataFrame) -> style.Plot:
    """Draws the speed-up of one frame's best over another's, at each shape.

    Args:
        a: Trials of one device and source, such as those before an edit.
        b: Trials of another.
    """
    panels = [settings_of(a), settings_of(b)]
    if any(len(each) > 1 for each in panels):
        raise WorkbenchError("Each side must come from one device and source. Select one with frame.query(...).")
    a_name, b_name = (
        " · ".join(str(rows[name].iloc[0]) for name in ("device", "source") if name in rows and len(rows))
        for rows in (a, b)
    )
    return match_plot(match_settings((a_name, a), (b_name, b)))


def match_plot(match: Match, setting: str = "", paired: pd.DataFrame | None = None) -> style.Plot:
    """Draws a match from its stored rows, or from `paired`, the frame of a paired run of it."""
    table = match.frame if paired is None else paired
    step = 1 + (len(table) - 1) // MOST_SHAPES if len(table) else 1
    shown = table.iloc[::step]
    if paired is None:
        bounds = [_bounds(match.rows, a, b) for a, b in zip(match.a[::step], match.b[::step], strict=True)]
        low, high = np.reshape(bounds, (-1, 2)).T
        times = [
            f"({style.duration(a)} → {style.duration(b)})" for a, b in zip(shown["a_ms"], shown["b_ms"], strict=True)
        ]
        notes = [gap or text for gap, text in zip(shown["missing"], times, strict=True)]
        shown = shown.assign(speedup_low=low, speedup_high=high, verdict=notes)
    thinned = f"{len(shown)} of {len(table)} shapes are drawn" if step > 1 else ""
    title = "\n".join(filter(None, [setting, f"a: {match.a_name}", f"b: {match.b_name}", thinned]))

    def draw(axes: Axes, rows: pd.DataFrame) -> str:
        draw_speedups(axes, rows, "shape", "speed-up of b over a")
        if paired is None:
            axes.set_xlabel("speed-up of b over a\nlines: the samples' scatter, without drift", fontsize=9)
        return _finding(table, is_paired=paired is not None)

    return style.panel_plot([(title, shown)], draw, height_inches=speedups_inches(list(shown["shape"])))


def _bounds(rows: pd.DataFrame, a: int, b: int) -> tuple[float, float]:
    if min(a, b) < 0 or "samples_ms" not in rows:
        return np.nan, np.nan
    (a_low, a_high), (b_low, b_high) = map(interval_ms, rows["samples_ms"].iloc[[a, b]])
    return a_low / b_high, a_high / b_low


def _finding(table: pd.DataFrame, *, is_paired: bool) -> str:
    speedups = table["speedup"].dropna()
    if speedups.empty:
        return "No shape has a time for both a and b"
    span = " to ".join(dict.fromkeys(map(style.ratio, (speedups.min(), speedups.max()))))
    if is_paired:
        return f"Paired run: b has {span} the speed of a; {tally(table)}"
    return f"Stored rows, not paired: b has {span} the speed of a"
