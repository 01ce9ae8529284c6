"""The scatter study's figures and conclusions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from workbench.present.figures import style

_STATE_COLOURS = {"right": "#DDDDDD", "wrong": style.COLOURS[5], "never written": style.COLOURS[0]}
_MOST_LAUNCHES = 1e8


def wrong_elements(elements: pd.DataFrame) -> style.Plot:
    """For one device: a square of 7x7 for each of the first boxes and channels, in a panel for each exhibit."""
    exhibits = list(elements.groupby("exhibit", sort=False))
    figure, axes = style.new_plot(len(exhibits), height_inches=4.6)
    for each, (name, rows) in zip(axes, exhibits, strict=True):
        pitch = rows["row"].max() + 2  # with a blank line between squares
        down, across = rows["box"] * pitch + rows["row"], rows["channel"] * pitch + rows["column"]
        picture = np.full((down.max() + 1, across.max() + 1), np.nan)
        picture[down, across] = rows["state"].map(list(_STATE_COLOURS).index)
        each.imshow(picture, cmap=ListedColormap(list(_STATE_COLOURS.values())), vmin=0, vmax=2)
        for axis, column in ((each.xaxis, "channel"), (each.yaxis, "box")):
            numbers = rows[column].unique()
            axis.set_ticks(numbers * pitch + pitch / 2 - 1, list(map(str, numbers)))
            axis.set_label_text(column)
        each.grid(visible=False)
        each.spines[:].set_visible(False)
        style.set_panel_title(each, f"Exhibit: {name}")
    swatches = [Patch(color=colour, label=state) for state, colour in _STATE_COLOURS.items()]
    figure.legend(handles=swatches, loc="outside lower center", ncols=len(swatches), frameon=False, fontsize=9)
    shares = " and ".join(f"{rows['wrong_share'].iloc[0]:.0%}" for _, rows in exhibits)
    style.set_finding(figure, f"The faults spoil {shares} of the output")
    return figure


def costs(frame: pd.DataFrame) -> style.Plot:
    """For one topic: the time with its feature over the time without."""
    panels = list(style.panels_of(frame))
    figure, axes = style.new_plot(len(panels), height_inches=2.0 + 0.35 * max(len(rows) for _, rows in panels))
    for each, (name, rows) in zip(axes, panels, strict=True):
        ratio, low, high = (1 / rows[column] for column in ("speedup", "speedup_high", "speedup_low"))
        places = range(len(rows))
        each.barh(places, ratio, 0.6, color=style.COLOURS[4])
        each.hlines(places, low, high, color="black", linewidth=1)
        for place, row, end in zip(places, rows.to_dict("records"), ratio, strict=True):
            text = f"  {1 / row['speedup']:.2f}x, {style.duration(row['b_ms'])}"
            each.text(end, place, text, va="bottom", size=8)
        each.axvline(1, color=style.GREY, linewidth=0.8)
        each.set_yticks(places, rows["case"])
        each.set(xlim=(0, 1.9 * ratio.max()), ylim=(len(rows) - 0.5, -0.5))
        each.set_xlabel("time with / without; 95 % interval", fontsize=9)
        each.grid(axis="y", visible=False)
        style.set_panel_title(each, name)
    style.set_finding(figure, f"With {frame['topic'].iloc[0]}, a launch takes {_range(frame)} the time")
    return figure


def break_even(frame: pd.DataFrame) -> style.Plot:
    """For one case of dynamic shapes: what a new shape costs, against how often it is launched."""
    panels = [(f"{name}\n{rows['case'].iloc[0]}", rows) for name, rows in style.panels_of(frame)]
    return style.panel_plot(panels, _draw_break_even)


def _draw_break_even(axes: Axes, rows: pd.DataFrame) -> str:
    row, launches = rows.iloc[0], np.geomspace(1, _MOST_LAUNCHES)
    static_ms = row["build_ms"] / launches + row["a_ms"]
    ratio, *bounds = (row["a_ms"] / row[column] / static_ms for column in ("speedup", "speedup_low", "speedup_high"))
    axes.semilogx(launches, ratio, label="dynamic / static")
    axes.fill_between(launches, *bounds, alpha=0.2, linewidth=0, label="95 % interval")
    axes.axhline(1, color=style.GREY, linewidth=0.8)
    if row["verdict"] == "slower":
        axes.axvline(_launches_to_repay(row), color=style.GREY, linestyle=":", label="break-even")
    axes.set(xlabel="launches of one shape", ylabel="total time, builds included")
    axes.legend(frameon=False, fontsize=9, loc="lower right")
    return _repayment(row).capitalize()


def fault_conclusions(faults: pd.DataFrame) -> list[str]:
    sentences = []
    for origin, rows in style.panels_of(faults):
        mended = rows["FAULT"] == "none"
        caught, passed = (rows["status"][~mended] == "wrong").sum(), (rows["status"][mended] == "ok").sum()
        sentences.append(
            f"{origin}: the check caught {caught} of {(~mended).sum()} faults, "
            f"and passed {passed} of {mended.sum()} mended kernels."
        )
    return sentences


def conclusions(frame: pd.DataFrame) -> list[str]:
    """A sentence for each device, for one topic."""
    return [
        f"With {rows['topic'].iloc[0]}, {origin}: a launch takes {_range(rows)} the time, "
        f"the most at '{rows['case'].iloc[rows['speedup'].argmin()]}'."
        for origin, rows in style.panels_of(frame)
    ]


def break_even_conclusions(frame: pd.DataFrame) -> list[str]:
    return [f"{row['origin']}, {row['case']}: {_repayment(row)}." for _, row in frame.iterrows()]


def _range(rows: pd.DataFrame) -> str:
    return " to ".join(dict.fromkeys(f"{1 / speedup:.2f}x" for speedup in rows["speedup"].agg(["max", "min"])))


def _launches_to_repay(row: pd.Series) -> float:
    return row["build_ms"] / (row["a_ms"] / row["speedup"] - row["a_ms"])


def _repayment(row: pd.Series) -> str:
    build = f"a static build takes {style.duration(row['build_ms'])}"
    if row["verdict"] != "slower":
        return f"{build}, and no launch was shown to be faster for it"
    return f"{build}, and repays that after about {float(f'{_launches_to_repay(row):.2g}'):,.0f} launches of its shape"
