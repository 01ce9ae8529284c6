"""Converts between other tuners' results and frames."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from workbench.kernel.errors import WorkbenchError
from workbench.store.formats.recording import Result
from workbench.store.frames import frame_of


def frame_of_results(results: Sequence[Result]) -> pd.DataFrame:
    """Returns a frame with the usual columns, then the file's own. If the file names no winner, the fastest is best."""
    blank = frame_of([])
    flags, floats = list(blank.select_dtypes(bool)), list(blank.select_dtypes(float))
    defaults = dict.fromkeys(blank, "") | dict.fromkeys(flags, False) | dict.fromkeys(floats)
    rows = [
        {
            **(defaults | {"cached": True, "environment": {}} | result.details),
            **{"status": result.status, "samples_ms": result.samples_ms},
            **dict.fromkeys(["time_ms", "screen_ms"], result.time_ms),
            **(result.shape | result.config),
        }
        for result in results
    ]
    attrs = {
        "parameters": list(dict.fromkeys(name for result in results for name in result.config)),
        "shape_keys": list(dict.fromkeys(name for result in results for name in result.shape)),
    }
    others = (name for result in results for name in result.details)
    frame = pd.DataFrame(
        rows, columns=list(dict.fromkeys([*attrs["shape_keys"], *attrs["parameters"], *blank, *others]))
    )
    frame = frame.astype(dict.fromkeys(floats, float) | dict.fromkeys(flags, bool))
    if frame["time_ms"].notna().any() and not any("best" in result.details for result in results):
        frame["best"] = frame["tie"] = frame.index == frame["time_ms"].idxmin()
    frame.attrs = attrs
    return frame


def results_of_frame(frame: pd.DataFrame) -> Iterator[Result]:
    if "parameters" not in frame.attrs or not {"status", "time_ms"} <= set(frame):
        raise WorkbenchError("This needs a frame of results, with all its columns, as tune, sweep and load return.")
    # In a frame of several kernels, a column of whole numbers with gaps has turned to floats.
    gappy = {
        name for name in frame.select_dtypes(float) if frame[name].hasnans and (frame[name].dropna() % 1 == 0).all()
    }

    def take(row: dict[str, Any], kind: str) -> dict[str, Any]:
        present = [name for name in frame.attrs.get(kind, ()) if name in row]
        return {name: int(row.pop(name)) if name in gappy else row.pop(name) for name in present}

    for record in frame.to_dict("records"):
        row = {name: value for name, value in record.items() if pd.isna(value) is not True}
        row.pop("screen_ms", None)
        yield Result(
            config=take(row, "parameters"),
            shape=take(row, "shape_keys"),
            status=row.pop("status"),
            time_ms=row.pop("time_ms", None),
            samples_ms=tuple(row.pop("samples_ms", ())),
            details=row,
        )
