"""Trials as a DataFrame."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from workbench.kernel.columns import COLUMNS
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.problem import Problem
from workbench.measuring.trial import ENERGY_COLUMNS, Confirmation, Trial
from workbench.store.records import StoredRun

_FLOATS = ("time_ms", "screen_ms", "timing_noise", "gb_per_s", "gflop_per_s", "max_error", "rms_error")
_FLAGS = ("best", "tie", "unresolved", "confirmed", "cached", "checked", "cross_checked", "emulated")


@dataclass(frozen=True, slots=True)
class Row:
    problem: Problem
    environment: dict[str, Any]
    trial: Trial
    confirmation: Confirmation | None
    cached: bool
    current: bool = True
    """False once a later confirmation of the same problem names the winner."""


def frame_of(rows: Sequence[Row]) -> pd.DataFrame:
    """`attrs` lists the `parameters` and the `shape_keys` among the columns."""
    parameters = list(dict.fromkeys(name for row in rows for name in row.trial.config))
    shape_keys = list(dict.fromkeys(name for row in rows for name in row.problem.shape))
    records = list(map(cells, rows))
    # Energy, clocks and counters have a column only where some row has a value.
    metrics = (name for row in rows if row.trial.metrics or row.confirmation for name in _metrics(row))
    frame = pd.DataFrame(records, columns=list(dict.fromkeys([*shape_keys, *parameters, *COLUMNS, *metrics])))
    frame = frame.astype(dict.fromkeys(_FLOATS, float) | dict.fromkeys(_FLAGS, bool))
    if "throttled" in frame and "throttled" not in (*shape_keys, *parameters):
        reasons = frame.reindex(columns=["throttle_reasons"])["throttle_reasons"].astype(object).fillna("")
        frame = frame.assign(throttled=frame["throttled"].eq(True), throttle_reasons=reasons)
    frame.attrs = {"parameters": parameters, "shape_keys": shape_keys}
    return frame


def require_frame(given: object) -> None:
    if not isinstance(given, pd.DataFrame):
        raise WorkbenchError(f"This takes a frame, such as run.frame, not a {type(given).__name__}.")


def concat(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Joins frames of results into one. Unlike `pd.concat`, it keeps the lists of parameters and shape keys."""
    attrs = {
        kind: list(dict.fromkeys(name for frame in frames for name in frame.attrs.get(kind, ())))
        for kind in ("shape_keys", "parameters")
    }
    frame = pd.concat(frames, ignore_index=True) if frames else frame_of([])
    frame = frame[list(dict.fromkeys([*attrs["shape_keys"], *attrs["parameters"], *frame.columns]))]
    frame.attrs = attrs
    return frame


def stored_rows(runs: Iterable[StoredRun]) -> list[Row]:
    """Returns each stored measurement in its latest state, with the last confirmation that it took part in."""
    latest: dict[tuple[str, str], tuple[StoredRun, Trial]] = {}
    newest: dict[str, Trial] = {}
    took_part: dict[tuple[str, str], Confirmation] = {}
    confirmations: dict[str, list[Confirmation]] = {}
    for run in runs:
        problem = run.problem.key
        latest |= {(problem, trial.id): (run, trial) for trial in run.trials}
        newest |= {trial.key: trial for trial in run.trials}
        confirmations.setdefault(problem, []).extend(run.confirmations)
        for confirmation in run.confirmations:
            took_part |= {(problem, each): confirmation for each in (*confirmation.samples_ms, *confirmation.stand_ins)}

    standing = {trial.id: trial for trial in newest.values() if trial.status == "ok"}
    deciding = {problem: _deciding(each, standing) for problem, each in confirmations.items() if each}
    rows = []
    for (problem, trial_id), (run, trial) in latest.items():
        # Adding a reference makes a new problem, but what its check finds is true of the earlier row too.
        state = newest[trial.key] if not trial.checked and newest[trial.key].id == trial_id else trial
        decider = deciding.get(problem)
        decided = decider is not None and (trial_id in decider.samples_ms or trial_id in decider.stand_ins)
        last = decider if decided else took_part.get((problem, trial_id))
        rows.append(Row(run.problem, run.environment, state, last, cached=True, current=decided))
    return rows


def _deciding(confirmations: Sequence[Confirmation], standing: dict[str, Trial]) -> Confirmation:
    """Chooses the confirmation that names a problem's winner: the last, unless that left out a faster winner.

    `standing` has, by id, each configuration's newest measurement if it passed.
    """
    chosen = confirmations[-1]
    for earlier in reversed(confirmations[:-1]):
        old, new = standing.get(earlier.best), standing.get(chosen.best)
        if old and new and old.checked >= new.checked and not chosen.samples_of(old.id):
            old_ms, new_ms = (statistics.median(each.samples_of(each.best)) for each in (earlier, chosen))
            if old_ms < new_ms and (old.time_ms or 0) < (new.time_ms or 0):
                chosen = earlier
    return chosen


def _metrics(row: Row) -> dict[str, Any]:
    """The trial's own metrics, and the clocks and the energy of a confirmation that it took part in."""
    trial, confirmation = row.trial, row.confirmation
    if trial.status != "ok" or not confirmation or not confirmation.samples_of(trial.id):
        return trial.metrics
    rounds = confirmation.energies.get(trial.id, ())
    energy = {name: statistics.median(each[name] for each in rounds) for name in ENERGY_COLUMNS if rounds}
    return trial.metrics | energy | (confirmation.clocks.cells if confirmation.clocks else {})


def cells(row: Row) -> dict[str, Any]:
    problem, trial = row.problem, row.trial
    confirmation = row.confirmation if trial.status == "ok" else None
    fresh_ms = confirmation.samples_of(trial.id) if confirmation else ()
    screen_ms = trial.time_ms
    time_ms = statistics.median(fresh_ms) if fresh_ms else screen_ms
    return {
        **_metrics(row),
        **problem.shape,
        **trial.config,
        "status": trial.status,
        "time_ms": time_ms,
        "gb_per_s": trial.bytes_moved / time_ms / 1e6 if trial.bytes_moved and time_ms else None,
        "gflop_per_s": trial.flops / time_ms / 1e6 if trial.flops and time_ms else None,
        "best": bool(confirmation and row.current and confirmation.best == trial.id),
        "tie": bool(confirmation and row.current and confirmation.is_tie(trial.id)),
        "unresolved": bool(confirmation and row.current and confirmation.is_unresolved(trial.id)),
        "timing_noise": confirmation.noise if confirmation and fresh_ms else None,
        "confirmed": bool(fresh_ms),
        "message": trial.message,
        "phase": trial.phase,
        "cached": row.cached,
        "checked": trial.checked,
        "cross_checked": trial.cross_checked,
        "wrong_map": trial.wrong_map,
        "emulated": problem.emulated,
        "max_error": trial.max_error,
        "rms_error": trial.rms_error,
        "timing": problem.timing,
        "samples_ms": fresh_ms or trial.samples_ms,
        "screen_ms": screen_ms,
        "build_log": trial.build_log,
        "kernel": problem.kernel,
        "source": problem.source,
        "arguments": problem.arguments,
        "device": problem.device,
        "driver": problem.driver,
        "environment": row.environment,
        "measured_at": trial.measured_at,
        "run_id": trial.run_id,
    }
