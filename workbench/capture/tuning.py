"""Searches for a better way to make one captured launch, and sets it against the application's own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.capture.changes import change_of
from workbench.capture.kernels import CapturedLaunch
from workbench.capture.records import Change
from workbench.cluster.opening import open_pool
from workbench.comparing.compare import compare
from workbench.comparing.comparison import Comparison
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel
from workbench.tuning.tune import tune

COLUMNS = [
    *("kernel", "launch", "share", "tried", "wrong", "change", "before_ms", "after_ms"),
    *("speedup", "speedup_low", "speedup_high", "verdict", "kept", "note"),
]


def tune_launch(
    launch: CapturedLaunch, own: Kernel, kernel: Kernel, device: Device, options: Mapping[str, Any], limit_s: float
) -> tuple[dict[str, Any], Change | None]:
    """Returns cells of `COLUMNS` and, if the winner of `kernel` is faster than the default of `own`, its change."""
    if own.reference is None:
        return {"note": "It wrote nothing, so nothing can be checked."}, None
    if kernel is own and len(kernel.space) == 1:
        return {"note": "No other work-group size is known to be safe."}, None
    cells: dict[str, Any] = {"tried": 0}
    with open_pool(options.get("client")) as pool:
        shared = {name: options[name] for name in ("timeout", "timing", "seed") if name in options}
        try:
            run = tune(kernel, **{**options, "device": device, "client": pool})
            cells |= {"tried": len(run.frame), "wrong": int((run.frame["status"] == "wrong").sum())}
            best = kernel.variant(**run.best)
            if kernel is own and best.config == own.default:
                return cells | {"note": "No size that was tried beat the application's own."}, None
            change = change_of(launch, own.variant(), best, device)
            result = compare(own, best, device=device, client=pool, limit_s=limit_s, **shared)
        except WorkbenchError as error:
            return cells | {"verdict": "failed", "note": str(error)}, None
    assert isinstance(result, Comparison)
    cells |= {"change": change.summary, "before_ms": result.a_ms, "after_ms": result.b_ms, "verdict": result.verdict}
    cells |= {"speedup": result.speedup, "speedup_low": result.ratio.low, "speedup_high": result.ratio.high}
    return cells, replace(change, speedup=result.speedup) if result.verdict == "faster" else None
