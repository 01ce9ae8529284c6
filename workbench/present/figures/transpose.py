"""The transpose notebook's figure and conclusions."""

import pandas as pd

from workbench.present.figures import style
from workbench.present.figures.answers import listed, place
from workbench.present.figures.speedups import speedups_plot
from workbench.present.findings import Findings


def answer(frame: pd.DataFrame) -> Findings:
    """Says what following the advice gained on each device, from a row for each version."""
    devices = list(style.panels_of(frame))
    kept = [rows[rows["kept"]] for _, rows in devices]
    sentences = [_outcome(place(name), rows) for (name, _), rows in zip(devices, kept, strict=True)]
    gained = sum(len(rows) > 1 for rows in kept)
    opening = "Yes." if gained == len(kept) else "Not on every device." if gained else "No."
    table = frame[["origin", "change", "cause", "time_ms", "copy_share"]].assign(
        time_ms=frame["time_ms"].map(style.duration), copy_share=frame["copy_share"].map("{:.0%}".format)
    )
    table.columns = pd.Index(["Device", "Version", "Cause that was named", "Time", "Share of a copy's rate"])
    advice = (
        "Run wb.profile on your own kernel, cure the first cause that it names, and check the gain with wb.compare."
    )
    return Findings((f"{opening} {sentences[0]}", *sentences[1:]), advice, table)


def _outcome(name: str, kept: pd.DataFrame) -> str:
    first, last = kept.iloc[0], kept.iloc[-1]
    if len(kept) == 1:
        return f"On {name}, no advice gave a gain that a paired run could show."
    return (
        f"On {name}, curing {listed(list(kept['cause'][1:]))} makes the transpose "
        f"{style.ratio(kept['speedup'][1:].prod())} as fast, from {first['copy_share']:.0%} to "
        f"{last['copy_share']:.0%} of a plain copy's rate."
    )


def diagnoses(frame: pd.DataFrame) -> Findings:
    """Quotes the diagnosis of each version."""
    return Findings(tuple(f"On {place(str(row.origin))}, {row.change}: {row.diagnosis}" for row in frame.itertuples()))


def steps(frame: pd.DataFrame) -> style.Plot:
    """Draws each change's speed-up over the version before it."""
    changes = frame.dropna(subset="speedup")
    if changes.empty:
        return style.message_plot("The diagnosis named no cause that this kernel has a cure for")
    finding = f"{changes['kept'].sum()} of the {len(changes)} changes that the advice led to made the transpose faster"
    rows = changes.assign(label=changes["change"] + ", for " + changes["cause"])
    return speedups_plot(rows, "label", finding, "speed-up over the version before")
