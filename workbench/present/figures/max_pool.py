"""The max pooling study's figures and conclusions."""

import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import style
from workbench.present.figures.answers import MEASURE_AGAIN, Summary, advice_for, place, table_of
from workbench.present.figures.parameters import draw_time_against
from workbench.present.figures.speedups import geometric_mean, speedups_plot, tallies
from workbench.present.findings import Findings


def answer(frame: pd.DataFrame) -> Findings:
    """Names the method that gains most on the whole SPPF block, or on all rows if none is of that block."""
    return conclusions(frame[frame["sppf"]] if frame["sppf"].any() else frame)


def conclusions(frame: pd.DataFrame) -> Findings:
    """Names the method with the highest speed-up over the general path, for each device and kind of work."""
    sentences, cells, advice = [], [], {}
    for origin, on_device in style.panels_of(frame):
        for work, rows in on_device.groupby("work", sort=False):
            summaries = {method: Summary.of(each) for method, each in rows.groupby("method", sort=False)}
            name, best = max(summaries.items(), key=lambda pair: (pair[1].outcome == "faster", pair[1].mean.estimate))
            whole = "the SPPF block" if work == "SPPF block" else work
            clause = best.clause(f"for {whole}, the {name} method", "the general path")
            level = [
                str(method)
                for method, each in summaries.items()
                if each.outcome == "faster" and each.mean.high >= best.mean.low
            ]
            sentences.append(
                f"{'Too noisy to tell: on' if best.outcome == 'noisy' else 'On'} {place(origin)}, {clause}."
            )
            choices = {
                "faster": f"Use the {' or the '.join(level)} method.",
                "noisy": MEASURE_AGAIN,
                "mixed": "Choose for each shape.",
            }
            advice[origin] = choices.get(best.outcome, "Keep the general path.")
            cells += [
                {"Device": origin, "Work": work, "Method": method} | each.cells for method, each in summaries.items()
            ]
    return Findings(tuple(sentences), advice_for(advice), table_of(cells))


def methods(trials: pd.DataFrame) -> style.Plot:
    """Draws each method's best bandwidth at each shape, for one kind of work."""
    return style.panel_plot(list(style.panels_of(trials[trials["best"]])), _draw_methods, height_inches=4.4)


def _draw_methods(axes: Axes, rows: pd.DataFrame) -> str:
    cases, count = list(rows["case"].unique()), rows["method"].nunique()
    width = 0.84 / count
    for number, (method, bars) in enumerate(rows.groupby("method", sort=False)):
        places = bars["case"].map(cases.index) + (number - (count - 1) / 2) * width
        drawn = axes.bar(places, bars["gb_per_s"], width, label=method)
        axes.bar_label(drawn, list(map(style.duration, bars["time_ms"])), size=9, rotation=90, padding=3)
        style.mark(axes, places, bars["gb_per_s"], bars)
    axes.set_xticks(range(len(cases)), rows.drop_duplicates("case").apply(_shape, axis="columns"))
    axes.set(ylabel="GB/s of input and output", ylim=(0, 1.35 * rows["gb_per_s"].max()))
    axes.grid(axis="x", visible=False)
    style.set_key(axes)
    return f"{rows.groupby('method')['time_ms'].agg(geometric_mean).idxmin()} has the lowest times, unpaired"


def gains(frame: pd.DataFrame) -> style.Plot:
    """Draws each method's speed-up over the general path, for one kind of work."""
    labelled = frame.assign(label=frame["method"] + ", " + frame.apply(_shape, axis="columns"))
    finding = f"Each method against the general path\n{tallies(frame)}"
    return speedups_plot(labelled.sort_values("method", kind="stable"), "label", finding)


def rows_in_a_tile(trials: pd.DataFrame) -> style.Plot:
    """Draws time against ROWS for one shape, with a line for each method."""
    panels = [(f"{name}\n{_shape(rows.iloc[0])}", rows) for name, rows in style.panels_of(trials)]
    return style.panel_plot(panels, _draw_rows, height_inches=4.4)


def _draw_rows(axes: Axes, rows: pd.DataFrame) -> str:
    return draw_time_against(axes, rows[rows["method"] != "general"], "ROWS", "method")


def _shape(row: pd.Series) -> str:
    return f"[{row['images']}, {row['channels']}, {row['height']}, {row['width']}]"
