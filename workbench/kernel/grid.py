"""Lists a constrained space without visiting its whole grid.

A configuration is a row of codes: the position of each of its values in that parameter's list. The table
grows one parameter at a time, a constraint drops rows as soon as its parameters are in, and it is called once
for each distinct combination of them.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.kernel.constraints import Constraint
from workbench.kernel.errors import WorkbenchError

MAX_CONFIGURATIONS = 10_000_000  # At any step of the listing; about 500 MB at the peak.
_CALLS_AT_ONCE = 1 << 16  # Bounds the Python objects that are alive while a constraint is called.

Values = Mapping[str, tuple[Any, ...]]
Columns = dict[str, np.ndarray]


def list_codes(values: Values, constraints: Sequence[Constraint], among: Columns) -> np.ndarray:
    """Returns the legal configurations in grid order: a row for each, holding the index of each parameter's value.

    `among` holds the rows to start from; if it is empty, that is the whole grid.
    """
    columns, count = among, max(map(len, among.values()), default=1)
    waiting, retried = list(constraints), []
    while waiting:
        constraint = min(waiting, key=lambda rule: _growth(values, columns, rule.names))
        waiting.remove(constraint)
        columns, count = _extend(values, columns, count, constraint.names)
        keep, undecided = _verdicts(values, columns, count, constraint, strict=False)
        if undecided:  # Another constraint may guard it, as `A > 0` guards `B % A == 0`.
            retried.append(constraint)
        columns, count = _filter(columns, keep, constraint)
    for constraint in retried:
        _verdicts(values, columns, count, constraint, strict=True)
    columns, count = _extend(values, columns, count, tuple(values))

    codes = np.empty((count, len(values)), np.result_type(np.uint8, *columns.values()), order="F")
    order = np.argsort(_keys(values, columns, count, tuple(values)), kind="stable")
    for position, name in enumerate(values):
        codes[:, position] = columns[name][order]
    codes.flags.writeable = False
    return codes


def _growth(values: Values, columns: Columns, names: Sequence[str]) -> int:
    return math.prod(len(values[name]) for name in names if name not in columns)


def _extend(values: Values, columns: Columns, count: int, names: Sequence[str]) -> tuple[Columns, int]:
    total = count * _growth(values, columns, names)
    if total > MAX_CONFIGURATIONS:
        crossed = ", ".join(name for name in values if name in columns or name in names)
        raise WorkbenchError(
            f"The space is too large: {crossed} give {total:,} combinations, and the limit is "
            f"{MAX_CONFIGURATIONS:,}. List fewer values, or add constraints that name few parameters each."
        )
    for name in names:
        if name not in columns:
            size = len(values[name])
            columns = {other: np.repeat(column, size) for other, column in columns.items()}
            columns[name] = np.tile(np.arange(size, dtype=np.min_scalar_type(size)), count)
            count *= size
    return columns, count


def _keys(values: Values, columns: Columns, count: int, names: Sequence[str]) -> np.ndarray:
    """A number for each row that orders the rows by `names`."""
    keys, span = np.zeros(count, np.int64), 1
    for name in names:
        size = len(values[name])
        if span * size >= 1 << 63:  # Renumber densely before the keys overflow.
            keys, span = np.unique(keys, return_inverse=True)[1], count
        keys *= size
        keys += columns[name]
        span *= size
    return keys


def _verdicts(
    values: Values, columns: Columns, count: int, constraint: Constraint, *, strict: bool
) -> tuple[np.ndarray, bool]:
    """Which rows to keep, and whether the constraint raised on any. Unless `strict`, those are kept."""
    names = constraint.names
    keys = _keys(values, columns, count, names)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    choices = {name: np.array(values[name], dtype=object) for name in names}
    verdicts, undecided = np.ones(len(firsts), bool), False
    for start in range(0, len(firsts), _CALLS_AT_ONCE):
        rows = firsts[start : start + _CALLS_AT_ONCE]
        arguments = {name: choices[name][columns[name][rows]] for name in names}
        if constraint.test_columns:
            with suppress(WorkbenchError):  # The loop below finds the rows at fault.
                verdicts[start : start + len(rows)] = constraint.test_columns(arguments)
                continue
        for position, point in enumerate(zip(*arguments.values(), strict=True) if names else [()], start):
            config = dict(zip(names, point, strict=False))
            try:
                if not constraint.test(**config):
                    verdicts[position] = False
            except Exception:
                undecided = True
                if strict:
                    constraint.holds(config)  # Raises again, with a message that names the cause.
    return verdicts[groups], undecided


def _filter(columns: Columns, keep: np.ndarray, constraint: Constraint) -> tuple[Columns, int]:
    if not keep.any():
        raise WorkbenchError(f"The space is empty: no configuration is left by the constraint {constraint}.")
    return {name: column[keep] for name, column in columns.items()}, int(keep.sum())
