"""Did the change help? Paired, interleaved, and never from the store."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, cast, overload

from workbench.model.device import Device
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, Variant
from workbench.model.pairing import sample_pairs
from workbench.model.plan import Job
from workbench.model.planning import Planner
from workbench.model.problem import plain_labels
from workbench.model.statistics import MARGIN, RISK
from workbench.model.trial import Clock, Timing, require_timing
from workbench.services.devices import find_device
from workbench.services.rig import Rig, Rigs
from workbench.services.stations import Venue, Wanted
from workbench.services.supervisor import DEFAULT_TIMEOUT_S
from workbench.workflows.comparison import Comparison, Comparisons
from workbench.workflows.function import Function
from workbench.workflows.progress import progress_bar
from workbench.workflows.sides import FunctionSide, KernelSide, require_agreement
from workbench.workflows.sweep import Shape, checked_shapes
from workbench.workflows.tune_options import Options
from workbench.workflows.venues import open_venue

Contender = Variant | Kernel | Function
Side = KernelSide | FunctionSide
_Entry = tuple[str, Job] | Function


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    device: str | Device | None = None
    seed: int = 0
    timeout: float = DEFAULT_TIMEOUT_S
    timing: Timing = "warm"
    margin: float = MARGIN
    limit_s: float = 2.5
    client: Any = None
    progress: bool = True

    def __post_init__(self) -> None:
        require_timing(self.timing)
        if not (isinstance(self.margin, Real) and 0 < self.margin < 1):
            raise WorkbenchError(f"margin is {self.margin!r}; it must be a fraction, such as 0.02 for 2 %.")
        if not (isinstance(self.limit_s, Real) and 0 < self.limit_s < float("inf")):
            raise WorkbenchError(f"limit_s is {self.limit_s!r}; it must be a number of seconds above 0.")


@overload
def compare(a: Contender, b: Contender, **options: Any) -> Comparison: ...
@overload
def compare(
    a: Callable[..., Contender], b: Callable[..., Contender], *, shapes: Iterable[Shape], **options: Any
) -> Comparisons: ...
def compare(a: Any, b: Any, *, shapes: Iterable[Shape] | None = None, **options: Any) -> Comparison | Comparisons:
    """Checks both sides, then times them in pairs until the verdict is clear or `limit_s` is up.

    A side is a variant, a kernel with a default configuration, or a `Function`. With `shapes`, each is a
    function from a shape to one of those.

    margin: differences within this fraction count as "same".
    limit_s: seconds of sampling for each comparison.
    device, seed, timeout, timing, client, progress: as for `tune`. A variant's own device comes first.
    """
    chosen = CompareOptions(**options)
    with open_venue(chosen.client, chosen.timeout) as venue:
        if shapes is None:
            return compare_with(a, b, chosen, venue)
        listed = checked_shapes(shapes, a, b)
        each = []
        with progress_bar("compare", len(listed), "shapes", shown=chosen.progress) as bar:
            for number, shape in enumerate(listed):
                reseeded = replace(chosen, seed=chosen.seed + number)
                one = compare_with(a(**shape), b(**shape), reseeded, venue, risk=RISK / len(listed))
                each.append(replace(one, shape=plain_labels(shape)))
                bar.update()
        return Comparisons.of(each)


def compare_with(
    a: Contender, b: Contender, options: CompareOptions, venue: Venue, *, risk: float = RISK
) -> Comparison:
    """`compare` with workers that outlive it."""
    planner = Planner()
    entries: list[_Entry] = []
    wanted: list[Wanted] = []
    for contender in (a, b):
        side = contender.variant() if isinstance(contender, Kernel) else contender
        if isinstance(side, Variant):
            entries.append((side.label, planner.job(side)))
            wanted.append((side.device or options.device, side.kernel.source.language))
        elif not isinstance(side, Function):
            raise WorkbenchError(
                f"Can't compare a {type(side).__name__}. Pass kernel.variant(...) or wb.Function(fn), "
                "or add shapes= for functions that make those."
            )
        elif options.client is not None:
            raise WorkbenchError("A wb.Function runs in the caller, so it can't be compared on a cluster.")
        else:
            entries.append(side)
    jobs = [entry[1] for entry in entries if not isinstance(entry, Function)]
    return venue.run_on(wanted, partial(_compare_on, entries, replace(options, client=None), risk), jobs)


def _compare_on(entries: list[_Entry], options: CompareOptions, risk: float, rigs: list[Rig]) -> Comparison:
    with Rigs(options.timeout) as spare:

        def evictor() -> Rig:
            return next((rig for rig in rigs if rig.device.kind != "gpu"), None) or spare.on(find_device("native"))

        first, second = _sides(entries, rigs, evictor)
        return _judge(first, second, options, risk)


def _judge(first: Side, second: Side, options: CompareOptions, risk: float) -> Comparison:
    checked = _check(first, second)
    clock: Clock = "device" if first.has_device_clock and second.has_device_clock else "host"
    if isinstance(first, KernelSide) and isinstance(second, KernelSide) and first.rig is second.rig:
        samplers = [partial(side.sample, options.timing, clock) for side in (first, second)]
    else:
        samplers = [partial(side.turn, options.timing, clock) for side in (first, second)]
    for sampler in samplers:
        sampler()  # sets up what timing needs, outside the limit
    pairs = sample_pairs(
        *samplers,
        margin=options.margin,
        risk=risk,
        limit_s=options.limit_s,
        seed=options.seed,
        now_s=time.monotonic,
    )
    return Comparison(
        ratio=pairs.ratio,
        margin=options.margin,
        a=first.label,
        b=second.label,
        a_samples_ms=pairs.a_ms,
        b_samples_ms=pairs.b_ms,
        device=" and ".join(dict.fromkeys([first.where, second.where])),
        clock=clock,
        timing=options.timing,
        checked=checked,
    )


def _sides(entries: list[_Entry], rigs: list[Rig], evictor: Callable[[], Rig]) -> list[Side]:
    waiting = iter(rigs)
    kernels = [None if isinstance(entry, Function) else KernelSide(*entry, next(waiting)) for entry in entries]
    return [
        FunctionSide(entry, other, evictor) if isinstance(entry, Function) else cast(KernelSide, own)
        for entry, own, other in zip(entries, kernels, reversed(kernels), strict=True)
    ]


def _check(first: Side, second: Side) -> bool:
    """A side with no reference of its own must agree with the other."""
    has_reference = {side: side.check() for side in (first, second)}
    if all(has_reference.values()):
        return True
    trusted, doubted = sorted(
        (first, second), key=lambda side: (not has_reference[side], isinstance(side, FunctionSide))
    )
    actual, expected = doubted.answers(), trusted.answers()
    if not actual or not expected:
        return False
    function = doubted.function if isinstance(doubted, FunctionSide) else None
    require_agreement(doubted.label, actual, expected, trusted.label, function)
    return has_reference[trusted]
