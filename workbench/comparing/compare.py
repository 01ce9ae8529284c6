"""Says whether a change helped, by timing both versions in interleaved pairs. It never uses the store."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, cast

from workbench.cluster.opening import open_pool
from workbench.comparing.builds import Builds, Recipe
from workbench.comparing.comparison import Comparison, Comparisons
from workbench.comparing.function import Function
from workbench.comparing.function_side import FunctionSide
from workbench.comparing.sides import KernelSide, refusal, require_close
from workbench.devices.cross_check import Candidate, Disputed, try_derived_inputs
from workbench.devices.discovery import find_device
from workbench.devices.pool import DevicePool, Wanted
from workbench.devices.progress import progress_bar
from workbench.devices.session import DEFAULT_TIMEOUT_S, DeviceSession
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError, listing_options
from workbench.kernel.kernel import Kernel, Variant, as_variant
from workbench.kernel.lambdas import Shape, checked_shapes
from workbench.kernel.plan import Job
from workbench.kernel.planning import Planner
from workbench.measuring.pairing import sample_pairs
from workbench.measuring.problem import plain_labels
from workbench.measuring.statistics import MARGIN, RISK
from workbench.measuring.trial import Clock, Timing, require_timing

Contender = Variant | Kernel | Function
Side = KernelSide | FunctionSide
_Entry = tuple[str, Job] | Function
_ToVerify = Sequence[tuple[str, Any]]


@dataclass(frozen=True)
class PairOptions:
    margin: float
    limit_s: float
    risk: float
    seed: int
    timeout: float
    timing: Timing


@listing_options
def compare(
    a: Contender | Callable[..., Contender],
    b: Contender | Callable[..., Contender],
    *,
    shapes: Iterable[Shape] | None = None,
    device: str | Device | None = None,
    margin: float = MARGIN,
    limit_s: float = 2.5,
    family_size: int = 1,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT_S,
    timing: Timing = "warm",
    client: Any = None,
    progress: bool = True,
) -> Comparison | Comparisons:
    """Checks two kernels, then times them in pairs until it is clear whether b is faster, or the time is up.

    Args:
        a: The version before: a variant, a kernel in its default configuration, or a `Function`.
        b: The version after.
        shapes: Compare at each of these. Both sides are then functions from a shape to one of the above.
        device: As for `tune`. A variant's own device comes first.
        margin: Differences within this fraction count as "same".
        limit_s: Seconds of sampling at each shape.
        family_size: How many calls like this one you will read together. Intervals widen so that all hold at once.
        seed: For the order within each pair.
        timeout: Seconds for one launch.
        timing: "warm", or "cold" to evict the caches before each sample.
        client: Where to measure: a Dask client, a Dask scheduler's address, or a `DevicePool`.
        progress: Show a bar over the shapes.

    Returns:
        A `Comparison`, or with `shapes`, a `Comparisons`.
    """
    require_timing(timing)
    require_margin(margin, limit_s)
    if not (isinstance(family_size, int) and family_size > 0):
        raise WorkbenchError(f"family_size is {family_size!r}; it must be a whole number from 1.")
    options = PairOptions(margin, limit_s, RISK / family_size, seed, timeout, timing)
    with open_pool(client) as pool:
        if shapes is None:
            return compare_once([a, b], device, options, pool, Planner())
        makers = cast(list[Callable[..., Contender]], [a, b])
        listed, each = checked_shapes(shapes, *makers), []
        with progress_bar("compare", len(listed), "shapes", shown=progress) as bar:
            for number, shape in enumerate(listed):
                shared = replace(options, seed=seed + number, risk=options.risk / len(listed))
                one = compare_once([make(**shape) for make in makers], device, shared, pool, Planner())
                each.append(replace(one, shape=plain_labels(shape)))
                bar.update()
        return Comparisons.of(each)


def require_margin(margin: object, limit_s: object) -> None:
    if not (isinstance(margin, Real) and 0 < float(margin) < 1):
        raise WorkbenchError(f"margin is {margin!r}; it must be a fraction, such as 0.02 for 2 %.")
    if not (isinstance(limit_s, Real) and 0 < float(limit_s) < float("inf")):
        raise WorkbenchError(f"limit_s is {limit_s!r}; it must be a number of seconds above 0.")


def compare_builds(
    a: Variant | Kernel | Comparison, b: Variant | Kernel | None = None, *, device: str | Device | None = None
) -> Builds:
    """Sets two builds side by side, without running them: resources, instructions, remarks and a diff of the code.

    Args:
        a: A variant, a kernel in its default configuration, or a `Comparison` of two.
        b: The other variant or kernel.
        device: As for `tune`. A variant's own device comes first.
    """
    if isinstance(a, Comparisons):
        raise WorkbenchError("Each shape has its own builds. Pass one comparison, such as result.each[0].")
    if isinstance(a, Comparison) != (b is None):
        raise WorkbenchError("compare_builds takes two variants, or one result of wb.compare.")
    if isinstance(a, Comparison):
        return a.builds()
    planner, variants = Planner(), map(as_variant, (a, b))
    return Builds.of(*(Recipe.of(each.label, planner.job(each), each.device or device) for each in variants))


def compare_once(
    given: list[Any],
    device: str | Device | None,
    options: PairOptions,
    pool: DevicePool,
    planner: Planner,
    *,
    cross_check: bool = True,
) -> Comparison:
    """Without `cross_check`, kernels are checked on the given inputs only."""
    entries: list[_Entry] = []
    wanted: list[Wanted] = []
    kernels: list[Candidate] = []
    for contender in given:
        side = contender.variant() if isinstance(contender, Kernel) else contender
        if isinstance(side, Variant):
            kernels.append(Candidate(side, planner.job(side)))
            entries.append((side.label, kernels[-1].job))
            wanted.append((side.device or device, side.kernel.source.language))
        elif not isinstance(side, Function):
            raise WorkbenchError(
                f"Can't compare a {type(side).__name__}. Pass kernel.variant(...) or wb.Function(fn), "
                "or add shapes= for functions that make those."
            )
        elif pool.remote:
            raise WorkbenchError("A wb.Function runs in the caller, so it can't be compared on a cluster.")
        else:
            entries.append(side)
    _check_kernels(kernels, wanted, planner, pool, options.timeout, cross_check)
    jobs = [each.job for each in kernels]
    comparison, to_verify = pool.run_on(wanted, options.timeout, partial(_compare_on, entries, options), jobs)
    for kernel, outputs in zip(kernels, to_verify, strict=True):
        _verify(kernel, outputs, planner)
    places = (place for place, _ in wanted)
    recipes = (Recipe.of(each.variant.label, each.job, place) for each, place in zip(kernels, places, strict=True))
    return replace(comparison, _recipes=tuple(recipes))


def _check_kernels(
    kernels: list[Candidate],
    wanted: list[Wanted],
    planner: Planner,
    pool: DevicePool,
    timeout_s: float,
    cross_check: bool,
) -> None:
    """Checks and cross-checks the kernels as `tune` would. Those on one device are also set against each other."""
    for place in dict.fromkeys(wanted):

        def on_device(work: Callable[[DeviceSession], Any], jobs: Sequence[Job], place: Wanted = place) -> Any:
            return pool.run_on([place], timeout_s, partial(_on_first, work), jobs)

        here = [kernel for kernel, its_place in zip(kernels, wanted, strict=True) if its_place == place]
        for kernel in here:
            _verify(kernel, on_device(partial(_check_alone, kernel.variant.label, kernel.job), [kernel.job]), planner)
        key = (place, *((each.job.plan.key, each.job.plan.reference_key) for each in here))
        if cross_check and key not in pool.cross_checked:
            try:
                try_derived_inputs(here, planner, on_device)
            except Disputed as dispute:
                raise WorkbenchError(f"Can't compare them. {dispute}") from None
            for kernel in here:
                if kernel.fault:
                    raise refusal(kernel.variant.label, kernel.job, "wrong", kernel.fault.text)
            pool.cross_checked.add(key)


def _on_first(work: Callable[[DeviceSession], Any], sessions: list[DeviceSession]) -> Any:
    return work(sessions[0])


def _check_alone(label: str, job: Job, session: DeviceSession) -> _ToVerify:
    return KernelSide(label, job, session).check()


def _verify(kernel: Candidate, outputs: _ToVerify, planner: Planner) -> None:
    if fault := planner.verdict(kernel.variant, outputs):
        raise refusal(kernel.variant.label, kernel.job, "wrong", fault)


def _compare_on(
    entries: list[_Entry], options: PairOptions, sessions: list[DeviceSession]
) -> tuple[Comparison, list[_ToVerify]]:
    with DevicePool() as spare:

        def evictor() -> DeviceSession:
            on_cpu = (session for session in sessions if not session.device.is_gpu)
            return next(on_cpu, None) or spare.session(find_device("native"), options.timeout)

        first, second = _sides(entries, sessions, evictor)
        for side in (first, second):
            if isinstance(side, FunctionSide):
                side.check()
        comparison = _time(first, second, options, checked=_agree(first, second))
        to_verify = [side.check(after_timing=True) for side in (first, second)]
        _agree(first, second)
        return comparison, [each for each in to_verify if each is not None]


def _time(first: Side, second: Side, options: PairOptions, *, checked: bool) -> Comparison:
    clock: Clock = "device" if first.has_device_clock and second.has_device_clock else "host"
    if isinstance(first, KernelSide) and isinstance(second, KernelSide) and first.session is second.session:
        samplers = [partial(side.sample, options.timing, clock) for side in (first, second)]
    else:
        samplers = [partial(side.turn, options.timing, clock) for side in (first, second)]
    for sampler in samplers:
        sampler()  # sets up what timing needs, outside the limit
    pairs = sample_pairs(
        *samplers,
        margin=options.margin,
        risk=options.risk,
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


def _sides(entries: list[_Entry], sessions: list[DeviceSession], evictor: Callable[[], DeviceSession]) -> list[Side]:
    waiting = iter(sessions)
    kernels = [None if isinstance(entry, Function) else KernelSide(*entry, next(waiting)) for entry in entries]
    return [
        FunctionSide(entry, other, evictor) if isinstance(entry, Function) else cast(KernelSide, own)
        for entry, own, other in zip(entries, kernels, reversed(kernels), strict=True)
    ]


def _agree(first: Side, second: Side) -> bool:
    """Raises if a side with no reference differs from the other. Returns whether both are then known to be right."""
    if first.has_reference and second.has_reference:
        return True
    trusted, doubted = sorted(
        (first, second), key=lambda side: (not side.has_reference, isinstance(side, FunctionSide))
    )
    actual, expected = doubted.answers(), trusted.answers()
    if not actual or not expected:
        return False

    def difference() -> str | None:
        if isinstance(doubted, KernelSide):
            mismatch = doubted.differs_from(expected, strictly=isinstance(trusted, KernelSide))
            return mismatch.text if mismatch else None
        # Another library's rounding can't be probed, so the kernel's stands in for it, with some room.
        mismatch = cast(KernelSide, trusted).differs_from(actual, strictly=False)
        return mismatch.reverse_text if mismatch else None

    function = doubted.function if isinstance(doubted, FunctionSide) else None
    has_kernel = isinstance(first, KernelSide) or isinstance(second, KernelSide)
    require_close(doubted.label, actual, expected, trusted.label, function, difference if has_kernel else None)
    return trusted.has_reference
