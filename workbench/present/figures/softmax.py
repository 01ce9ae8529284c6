"""The softmax study's figures and conclusions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.present.figures import answers, style
from workbench.present.figures.answers import grouped_answer
from workbench.present.figures.levels import levels_of
from workbench.present.figures.parameters import draw_time_against
from workbench.present.figures.speedups import speedups_plot, tallies
from workbench.present.findings import Findings

_ATTRIBUTE, _CONTROL = "reqd_work_group_size", "A/A control"
_ADVICE = {
    "faster": "Add the attribute to static-shape builds.",
    "slower": "Leave the attribute out.",
    "same": "Expect no speed from the attribute, and tune the work-group size.",
    "mixed": "Measure the attribute at your own shapes before you add it.",
}


def answer(frame: pd.DataFrame) -> Findings:
    """Says whether the attribute helps, from the study's `gains`."""
    rows = frame[frame["change"] == _ATTRIBUTE]
    return answers.answer(rows, f"softmax with {_ATTRIBUTE}", "softmax without it", advice=_ADVICE)


def conclusions(frame: pd.DataFrame, change: str | None = None) -> Findings:
    """Says what one change gains, or each, from the study's `gains`."""
    if change == _ATTRIBUTE:
        return answer(frame)
    rows = frame if change is None else frame[frame["change"] == change]
    return grouped_answer(rows, "change", "Change", "the speed-up", "from {}")


def machine_code(frame: pd.DataFrame) -> Findings:
    """Says whether the attribute changes the machine code on each device, from the study's `builds`."""
    sentences = []
    for name, rows in style.panels_of(frame):
        same, different = (int(rows["same_code"].eq(value).sum()) for value in (True, False))
        shapes = f"of {len(rows)} shape{'s' * (len(rows) > 1)}"
        if same + different == 0:
            sentences.append(f"On {answers.place(name)}, the driver doesn't show enough of the code to compare.")
        elif different == 0:
            sentences.append(f"On {answers.place(name)}, the attribute gives the same machine code at {same} {shapes}.")
        else:
            sentences.append(
                f"On {answers.place(name)}, the attribute changes the machine code at {different} {shapes}."
            )
    table = pd.DataFrame(
        {"Device": frame["origin"], "Shape": _labels(frame), "Without (a) and with (b)": frame["finding"]}
    )
    return Findings(tuple(sentences), table=table)


def attribute_beside_control(frame: pd.DataFrame) -> style.Plot:
    """Draws the attribute's gain at each shape, above the result of comparing a kernel with itself."""
    rows = frame[frame["change"].isin([_ATTRIBUTE, _CONTROL])]
    is_control = rows["change"] == _CONTROL
    rows = rows.assign(label=np.where(is_control, "A/A control: ", "") + _labels(rows))
    finding = f"Softmax with {_ATTRIBUTE}, against softmax without it\n{tallies(rows[~is_control])}"
    return speedups_plot(rows.iloc[np.argsort(is_control, kind="stable")], "label", finding)


def gains(frame: pd.DataFrame) -> style.Plot:
    """Draws one change's gain at each shape."""
    finding = f"The change '{frame['change'].iloc[0]}'\n{tallies(frame)}"
    return speedups_plot(frame.assign(label=_labels(frame)), "label", finding)


def _labels(rows: pd.DataFrame) -> pd.Series:
    labels = rows["dtype"] + " [" + rows["rows"].astype(str) + ", " + rows["cols"].astype(str) + "]"
    if "WG" in rows:
        labels += rows["WG"].map(lambda size: "" if pd.isna(size) else f", work-group {size:g}")
    return labels


def group_sizes(frame: pd.DataFrame) -> style.Plot:
    """Draws time against work-group size for one shape and type, with OpenVINO's choice marked."""
    shapes = ((name, rows) for name, on_device in style.panels_of(frame) for _, rows in on_device.groupby("rows"))
    panels = [(f"{name}\n{_labels(rows.drop(columns='WG')).iloc[0]}", rows) for name, rows in shapes]
    return style.panel_plot(panels, _draw_group_sizes, height_inches=4.2)


def _draw_group_sizes(axes: Axes, rows: pd.DataFrame) -> str:
    finding = draw_time_against(axes, rows, "WG", "VEC" if "VEC" in rows else None)
    opening, rows = ("with VEC=1", rows) if "VEC" in rows else ("with its own kernel", rows.assign(VEC=1))
    timed = rows.dropna(subset="time_ms")
    axes.set_xlabel("work-group size")
    if "upstream_wg" not in timed or (ruled := timed.query("WG == upstream_wg and VEC == 1")).empty:
        return finding
    size = ruled["WG"].iloc[0]
    position = levels_of(timed, "WG").labels.index(f"{size:g}")
    axes.axvline(position, color=style.GREY, linestyle=":", label="OpenVINO's choice")
    style.set_key(axes)
    own_ms, best = ruled["time_ms"].min(), timed.query("VEC == 1").nsmallest(1, "time_ms").iloc[0]
    if best["WG"] == size or ruled["tie"].any():
        return f"{opening}, no size was shown to beat OpenVINO's choice of {size:g}, at {style.duration(own_ms)}"
    return (
        f"{opening}, OpenVINO's choice of {size:g} takes {style.duration(own_ms)}, "
        f"and {best['WG']:g} takes {style.duration(best['time_ms'])}"
    )
