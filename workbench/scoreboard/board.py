"""Times operators beside every baseline that is installed: tuned on their named cases, and untuned on drawn ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from workbench.comparing.compare import compare
from workbench.comparing.function import Function
from workbench.devices.discovery import find_device
from workbench.devices.pool import DevicePool
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Variant
from workbench.kernel.lambdas import describe
from workbench.kernel.source import FilePath
from workbench.scoreboard.ceilings import ceilings, ceilings_after_a_lead
from workbench.scoreboard.operator import Case, Operator
from workbench.store.store import DEFAULT_STORE
from workbench.tuning.tune import tune

COLUMNS = (
    *("operator", "case", "peer", "speedup", "speedup_low", "speedup_high", "verdict", "ours_ms", "peer_ms"),
    *("roofline_share", "default_over_best", "config", "device", "timing", "clock", "note", "drawn"),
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
    drawn: int = 0,
    seed: int = 0,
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
        drawn: Also draw this many shapes from each of an operator's ranges, and time its untuned default on them.
            Their rows have the range's name in the column `drawn`, and `drawn_summary` sums them up.
        seed: For the drawn shapes.
    """
    for name, value in (("drawn", drawn), ("seed", seed)):
        if not isinstance(value, int | np.integer) or value < 0:
            raise WorkbenchError(f"{name} is {value!r}; it must be a whole number from 0.")
    found = find_device(device)
    listed = [(operator, each, "") for operator in operators for each in operator.cases if found.kind in each.kinds]
    listed += [each for operator in operators for each in _drawn_cases(operator, found, drawn, seed)]
    chosen = [(operator, each, draw) for operator, each, draw in listed if case.casefold() in each.name.casefold()]
    if not chosen:
        raise WorkbenchError(f"No case{f' named like {case!r}' if case else ''} is listed for {found.name}.")
    roof = ceilings(found)
    with DevicePool() as pool:
        for operator, each, draw in chosen:
            kernel = operator.make_kernel(found, **each.shape)
            where: dict[str, Any] = {"device": found, "timing": each.timing, "client": pool}
            best = {} if draw else tune(kernel, budget=budget or operator.budget, store=store, **where).best
            ours = kernel.variant(**best)
            facts = dict.fromkeys(COLUMNS) | {"operator": operator.name, "case": each.name, "drawn": draw, "note": ""}
            facts |= {"config": describe(ours.config), "device": found.name, "timing": each.timing}
            if not draw:
                untuned: Any = compare(kernel.variant(), ours, limit_s=limit_s / 4, **where)
                facts |= {"ours_ms": untuned.b_ms, "default_over_best": untuned.speedup}
            work = [kernel.evaluate(amount, ours.config, "The work") for amount in (kernel.bytes_moved, kernel.flops)]
            for name, make_baseline in operator.baselines(kernel, found).items():
                if peer.casefold() in name.casefold():
                    row = facts | {"peer": name} | _outcome(make_baseline, ours, limit_s, where)
                    alone_ms: Any = facts["ours_ms"] or row["ours_ms"]
                    if alone_ms and alone_ms < roof.floor_ms(*work):
                        roof = ceilings_after_a_lead(found)
                    yield row | {"roofline_share": roof.floor_ms(*work) / alone_ms if alone_ms else None}


def _drawn_cases(operator: Operator, device: Device, count: int, seed: int) -> Iterator[tuple[Operator, Case, str]]:
    """Yields each case with its range's name. A case stays the same whatever else is on the board."""
    for draw in (draw for draw in operator.draws if device.kind in draw.kinds):
        for number in range(1, count + 1):
            shape = draw.shape(np.random.default_rng([seed, number, *f"{operator.name} {draw.name}".encode()]), device)
            yield operator, Case(f"drawn {number}: {describe(shape)}", shape, timing=draw.timing), draw.name


def _outcome(
    make_baseline: Callable[[], Function], ours: Variant, limit_s: float, where: dict[str, Any]
) -> dict[str, Any]:
    try:
        result: Any = compare(make_baseline(), ours, limit_s=limit_s, **where)
    except ImportError as error:
        return {"verdict": "missing", "note": str(error)}
    except Exception as error:  # another library may raise anything, and the board goes on
        return {"verdict": "failed", "note": f"{type(error).__name__}: {error}"[:300]}
    low, high = result.interval
    return {
        "speedup": result.speedup,
        "speedup_low": low,
        "speedup_high": high,
        "verdict": result.verdict,
        "ours_ms": result.b_ms,
        "peer_ms": result.a_ms,
        "clock": result.clock,
        "note": "" if result.checked else "unchecked",
    }
