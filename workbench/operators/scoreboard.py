"""Each operator, tuned on its real shapes, beside every peer that is installed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import workbench as wb
from workbench.model.kernel import describe
from workbench.model.source import FilePath
from workbench.operators.catalog import Case, Operator, find_operator, operator_names
from workbench.operators.ceilings import ceilings
from workbench.services.stations import ThisMachine
from workbench.services.store import DEFAULT_STORE, Store
from workbench.services.supervisor import DEFAULT_TIMEOUT_S
from workbench.workflows.compare import CompareOptions, compare_with
from workbench.workflows.tune import tune_with
from workbench.workflows.tune_options import TuneOptions

COLUMNS = (
    *("operator", "case", "peer", "speedup", "speedup_low", "speedup_high", "verdict", "ours_ms", "peer_ms"),
    *("roofline_share", "default_over_best", "config", "device", "timing", "clock", "note"),
)


def scoreboard_rows(
    names: Sequence[str] = (),
    *,
    device: "str | wb.Device | None" = None,
    case: str = "",
    peer: str = "",
    budget: int | None = None,
    limit_s: float = 1.0,
    store: FilePath | None = DEFAULT_STORE,
) -> Iterator[dict[str, Any]]:
    """A row for each case and peer, as it is measured. `case` and `peer` select by part of a name."""
    found = wb.find_device(device)
    chosen = [
        (operator, each)
        for operator in map(find_operator, names or operator_names())
        for each in operator.cases
        if found.kind in each.kinds and case.casefold() in each.name.casefold()
    ]
    if not chosen:
        raise wb.WorkbenchError(f"No case{f' named like {case!r}' if case else ''} is listed for {found.name}.")
    ceilings(found)
    for operator, each in chosen:
        with ThisMachine(DEFAULT_TIMEOUT_S) as machine:
            tuning = TuneOptions(device=found, budget=budget or operator.budget, timing=each.timing, store=store)
            comparing = CompareOptions(device=found, timing=each.timing, limit_s=limit_s)
            yield from _case_rows(operator, each, found, peer, tuning, comparing, machine)


def _case_rows(
    operator: Operator,
    case: Case,
    device: wb.Device,
    peer_filter: str,
    tuning: TuneOptions,
    comparing: CompareOptions,
    machine: ThisMachine,
) -> Iterator[dict[str, Any]]:
    kernel = operator.make_kernel(device, **case.shape)
    ours = kernel.variant(**tune_with(kernel, tuning, machine, Store(tuning.store)).best)
    work = (kernel.evaluate(amount, ours.config, "The work") for amount in (kernel.bytes_moved, kernel.flops))
    untuned = compare_with(kernel.variant(), ours, replace(comparing, limit_s=comparing.limit_s / 4), machine)
    facts = dict.fromkeys(COLUMNS) | {
        "operator": operator.name,
        "case": case.name,
        "ours_ms": untuned.b_ms,
        "roofline_share": ceilings(device).floor_ms(*work) / untuned.b_ms,
        "default_over_best": untuned.speedup,
        "config": describe(ours.config),
        "device": device.name,
        "timing": case.timing,
        "note": "",
    }
    for name, make_peer in operator.peers(kernel, device).items():
        if peer_filter.casefold() not in name.casefold():
            continue
        try:
            result = compare_with(make_peer(), ours, comparing, machine)
        except ImportError as error:
            yield facts | {"peer": name, "verdict": "missing", "note": str(error)}
        except Exception as error:  # a peer may fail in its own ways, and the board goes on
            yield facts | {
                "peer": name,
                "verdict": "failed",
                "note": f"{type(error).__name__}: {error}"[:300],
            }
        else:
            low, high = result.interval
            yield facts | {
                "peer": name,
                "speedup": result.speedup,
                "speedup_low": low,
                "speedup_high": high,
                "verdict": result.verdict,
                "ours_ms": result.b_ms,
                "peer_ms": result.a_ms,
                "clock": result.clock,
                "note": "" if result.checked else "unchecked",
            }
