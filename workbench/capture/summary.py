"""Tells the user what was captured, and what was left out and why."""

import math
from collections.abc import Iterable

import pandas as pd

NO_LAUNCHES = (
    "No OpenCL kernel was launched. Check that the application uses an OpenCL device and that its loader reads "
    "OCL_ICD_VENDORS. If it accepts only GPUs and there is none, use --as-gpu (as_gpu=True)."
)
# By the causes that the interposer logs.
REASONS = {
    "binary": "It was built from a binary with no source. If that came from a cache, capture with --from-source.",
    "il": "It was built from SPIR-V, with no source.",
    "built-in": "It is built into the device, and has no source.",
    "unified": "It uses unified memory (SVM or USM). If the application can do without USM, capture with --hide-usm.",
    "pipe": "It uses a pipe.",
    "unset": "An argument was set through an extension, or was released before the launch.",
    "pattern": "It was left out: its name doesn't match --kernel.",
    "cap": "It was left out: the capture reached its cap on disk. Raise --max-gb, or narrow it with --kernel.",
    "disk": "It was left out: writing to the disk failed.",
    "host memory": "It was left out: its memory, before and after, is more than half of this machine's.",
    "too many": "These are all its launches after the first 2,000 distinct ones, timed as one.",
    "unreadable": "It failed, or the driver would not copy its memory.",
    "refused": "The driver refused the launch.",
}
UNFINISHED = "The application ended before the launch did."


def summary(frame: pd.DataFrame, exit_status: int | None, folder: str, nbytes: int) -> list[str]:
    status = [f"The application's exit status was {exit_status}."] * bool(exit_status)
    if frame.empty:
        return [NO_LAUNCHES, *status]
    replayable = frame[frame["replayable"]]
    said = [
        f"{launches(frame['launches'].sum())} took {milliseconds(frame['total_ms'].sum())} on "
        f"{' and '.join(frame['device'].unique())}. Of {len(frame):,} distinct, {len(replayable):,} can be replayed: "
        f"{percent(replayable['share'].sum())} of the time."
    ]
    for reason, rows in frame[~frame["replayable"]].groupby("reason", sort=False):
        amount = f"{launches(rows['launches'].sum())}, {percent(rows['share'].sum())} of the time"
        said.append(f"Not replayable: {listed(rows['kernel'].unique(), 3)} ({amount}). {reason}")
    holds = f"'{folder}' ({nbytes / 1e6:,.1f} MB) holds the application's data and kernel sources."
    return [*said, *status, f"{holds} Share it only as you would share those."]


def launches(count: int) -> str:
    return f"{count:,} launch{'es' * (int(count) != 1)}"


def milliseconds(time_ms: float) -> str:
    return f"{time_ms:,.0f} ms" if time_ms >= 1000 else f"{time_ms:.4g} ms"


def listed(names: Iterable[str], most: int) -> str:
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)


def percent(share: float) -> str:
    """Rounds down, so that only everything reads as 100 %."""
    return f"{math.floor(1000 * share + 1e-6) / 10:g} %"
