"""Sums up the drawn cases of a board."""

from collections.abc import Iterable, Mapping
from statistics import geometric_mean
from typing import Any

Row = Mapping[str, Any]


def drawn_summary(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """Sums up the untuned default's speed-up over each drawn case's fastest baseline, for each operator and type.

    Args:
        rows: From `bench`. Those of named cases are ignored.

    Returns:
        Rows with `operator`, `drawn` (the type), `cases`, `geometric_mean`, `worst`, `worst_case` and `worst_peer`.
        `unmeasured` counts the cases for which no comparison succeeded, and which are in neither figure.
    """
    groups: dict[tuple[str, str], dict[str, list[Row]]] = {}
    for row in (row for row in rows if row["drawn"]):
        measured = groups.setdefault((row["operator"], row["drawn"]), {}).setdefault(row["case"], [])
        if (row["speedup"] or 0) > 0:  # a frame has NaN where `bench` has None
            measured.append(row)
    summary = []
    for (operator, kind), cases in groups.items():
        closest = [min(measured, key=_speedup) for measured in cases.values() if measured]
        worst: Row = min(closest, key=_speedup, default={})
        summary.append(
            {
                "operator": operator,
                "drawn": kind,
                "cases": len(closest),
                "unmeasured": len(cases) - len(closest),
                "geometric_mean": geometric_mean(map(_speedup, closest)) if closest else None,
                "worst": worst.get("speedup"),
                "worst_case": worst.get("case"),
                "worst_peer": worst.get("peer"),
            }
        )
    return summary


def _speedup(row: Row) -> float:
    return float(row["speedup"])
