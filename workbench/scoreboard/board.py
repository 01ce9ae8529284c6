"""Tunes operators on their cases, and times each winner beside every baseline that is installed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from workbench.comparing.compare import compare
from workbench.devices.discovery import find_device
from workbench.devices.pool import DevicePool
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Variant
from workbench.kernel.lambdas import describe
from workbench.kernel.source import FilePath
from workbench.scoreboard.ceilings import ceilings
from workbench.scoreboard.operator import Case, Operator
from workbench.store.store import DEFAULT_STORE
from workbench.tuning.tune import tune

COLUMNS = (
    *("operator", "case", "peer", "speedup", "speedup_low", "speedup_high", "verdict", "ours_ms", "peer_ms"),
    *("roofline_share", "default_over_best", "config", "device", "timing", "clock", "note"),
)


def bench(
    operators: Sequence[Operator],
    *,
    device: "str | Device | None" = None,
    case: str = "",
    peer: str = "",
    budget: int | None = None,
    limit_s: float = 1.0,
    store: FilePath | None = DEFAULT_STORE,
) -> Iterator[dict[str, Any]]:
    """Tunes each operator on its cases and times it beside its baselines. It yields a row for each, as it is measured.

    Args:
        operators: What to time.
        device: As for `tune`.
        case: Only cases whose name holds this.
        peer: Only baselines whose name holds this.
        budget: Configurations to try for each case. By default, the operator's own budget.
        limit_s: Seconds of sampling for each baseline.
        store: The results folder.
    """
    found = find_device(device)
    chosen = [
        (operator, each)
        for operator in operators
        for each in operator.cases
        if found.kind in each.kinds and case.casefold() in each.name.casefold()
    ]
    if not chosen:
        raise WorkbenchError(f"No case{f' named like {case!r}' if case else ''} is listed for {found.name}.")
    ceilings(found)
    for operator, each in chosen:
        with DevicePool() as pool:
            kernel = operator.make_kernel(found, **each.shape)
            where: dict[str, Any] = {"device": found, "timing": each.timing, "client": pool}
            ours = kernel.variant(**tune(kernel, budget=budget or operator.budget, store=store, **where).best)
            yield from _case_rows(operator, each, ours, found, peer, partial(compare, b=ours, **where), limit_s)


def _case_rows(
    operator: Operator,
    case: Case,
    ours: Variant,
    device: Device,
    peer_filter: str,
    compare_ours_with: Callable[..., Any],
    limit_s: float,
) -> Iterator[dict[str, Any]]:
    kernel = ours.kernel
    work = (kernel.evaluate(amount, ours.config, "The work") for amount in (kernel.bytes_moved, kernel.flops))
    untuned = compare_ours_with(kernel.variant(), limit_s=limit_s / 4)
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
    for name, make_baseline in operator.baselines(kernel, device).items():
        if peer_filter.casefold() not in name.casefold():
            continue
        try:
            result = compare_ours_with(make_baseline(), limit_s=limit_s)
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
