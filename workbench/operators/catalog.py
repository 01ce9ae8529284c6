"""Finds the bundled operators by name, and runs their studies and their scoreboard."""

import importlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import workbench as wb

if TYPE_CHECKING:
    import pandas as pd

GPU, NATIVE, CPU = ("gpu",), ("native",), ("cpu", "native")
"""Kinds of device, for a `wb.Case`."""
Step = tuple[str, Callable[..., Any], Mapping[str, Any]]
"""One step of a study: the table that it adds to, the function that measures, and its keywords."""


def operator_names() -> list[str]:
    """Lists the folders here whose `definition.py` has an `OPERATOR`."""
    return sorted(file.parent.name for file in Path(__file__).parent.glob("*/definition.py"))


def find_operator(name: str) -> wb.Operator:
    """Returns the bundled operator of this name, or raises with the choices."""
    folder = name.replace("-", "_")
    if folder not in operator_names():
        raise wb.WorkbenchError(f"There is no operator '{name}': the choices are {', '.join(operator_names())}.")
    return importlib.import_module(f"{__package__}.{folder}.definition").OPERATOR


def study(
    name: str,
    *,
    device: "str | wb.Device | None" = None,
    quick: bool = False,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
) -> "dict[str, pd.DataFrame]":
    """Runs a bundled operator's study, and returns its tables by name: rows measured now, then recorded ones.

    The column `origin` reads "live: <device>" or "recorded: <device>".

    Args:
        name: The operator.
        device: As for `tune`. If it is "gpu" and there is none, the tables hold recorded rows alone.
        quick: Use small shapes and few samples.
        store: The results folder.
    """
    operator = find_operator(name)
    return _live_and_recorded(name, device, lambda: operator.study(wb.find_device(device), quick=quick, store=store))


def scoreboard(
    names: Sequence[str] = (),
    *,
    device: "str | wb.Device | None" = None,
    case: str = "",
    peer: str = "",
    budget: int | None = None,
    limit_s: float = 1.0,
    store: wb.FilePath | None = wb.DEFAULT_STORE,
) -> "pd.DataFrame":
    """Times bundled operators beside their baselines, as `workbench bench` does, and adds the recorded boards.

    Args:
        names: The operators. By default, all.
        device: As for `tune`. If it is "gpu" and there is none, the board holds recorded rows alone.
        case: Only cases whose name holds this.
        peer: Only baselines whose name holds this.
        budget: Configurations to try for each case. By default, the operator's own budget.
        limit_s: Seconds of sampling for each baseline.
        store: The results folder.
    """
    import pandas as pd

    operators = list(map(find_operator, names or operator_names()))
    rows = wb.bench(operators, device=device, case=case, peer=peer, budget=budget, limit_s=limit_s, store=store)
    return _live_and_recorded("scoreboard", device, lambda: {"scoreboard": pd.DataFrame(rows)})["scoreboard"]


def run_steps(device: wb.Device, steps: Iterable[Step]) -> "dict[str, pd.DataFrame]":
    """Runs a study's steps in order with one set of workers, and joins the rows of each table."""
    tables: dict[str, list[pd.DataFrame]] = {}
    with wb.DevicePool() as pool:
        for table, step, case in steps:
            for frame in call_step(step, case, {"device": device, "pool": pool}):
                tables.setdefault(table, []).append(frame)
    return {table: wb.concat(frames) for table, frames in tables.items()}


def as_live(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Labels rows as measured on this machine, in the column `origin`."""
    if "device" not in frame:
        raise wb.WorkbenchError("The results need a column 'device', as the frames of tune, sweep and compare have.")
    return frame.assign(origin="live: " + frame["device"].astype(str))


def call_step(
    step: Callable[..., Any], case: Mapping[str, Any], offered: Mapping[str, Any]
) -> "Iterator[pd.DataFrame]":
    """Calls a measuring function with a case and those of `offered` that it names, and yields its frames."""
    import pandas as pd

    results = step(**case, **{name: offered[name] for name in offered if name in inspect.signature(step).parameters})
    for each in results if isinstance(results, Iterable) and not isinstance(results, pd.DataFrame) else [results]:
        if not isinstance(each, pd.DataFrame):
            raise wb.WorkbenchError(f"A measuring function must return or yield frames, not a {type(each).__name__}.")
        yield each


def _live_and_recorded(
    name: str, device: "str | wb.Device | None", measure: "Callable[[], dict[str, pd.DataFrame]]"
) -> "dict[str, pd.DataFrame]":
    earlier = wb.recorded(name)
    if earlier and device in (None, "gpu") and not any(each.is_gpu for each in wb.devices()):
        shown = "only recorded results are shown" if device else "live results are from its CPU"
        print(f"This machine has no GPU, so {shown}.")
        if device:
            return earlier
    live = {table: as_live(frame) for table, frame in measure().items()}
    return {table: wb.concat([each[table] for each in (live, earlier) if table in each]) for table in live | earlier}
