"""Says in plain words what bounds a kernel, and how far it is from that ceiling, from a profile's values alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from workbench.backends.nvidia.nsight import STALLS, TENSOR_USE_PCT
from workbench.explaining.advice import AT_THE_CEILING, Advice, advice_for, amount_text, is_launch_bound
from workbench.measuring.statistics import NOISY
from workbench.store.displays import card

Bound = Literal["memory", "arithmetic", "latency", "unknown"]

# A kernel that keeps nothing this busy spends most of its time waiting. Nsight Compute draws the same line.
_BUSY = 0.6
_MEMORY_UNITS = {"dram_pct": "the GPU's memory", "l2_pct": "the L2 cache", "l1_pct": "the L1 cache and local memory"}
_ARITHMETIC_UNITS = {
    "tensor_pct": "the tensor cores",
    "fma_pct": "the multiply-add units",
    "alu_pct": "the integer units",
    "fp64_pct": "the f64 units",
    "special_function_pct": "the special-function units",
    "issue_pct": "the issue of instructions",
}
_SIMULATED_ACCESSES = ("global_loads", "global_stores", "vload_calls", "vstore_calls")
_MOST_STALLS, _NOTABLE_STALL_PCT = 2, 10


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What a profile's values say.

    Attributes:
        bound: "memory", "arithmetic" or "latency". It is "unknown" where the measurements can't tell.
        share: The fraction of the nearest ceiling that the kernel reaches, or None if no ceiling was measured.
        summary: The bound and the distance from the ceiling, in words.
        advice: Up to three things to try, the likeliest first. Each has its `cause`, `evidence` and `remedy`.
    """

    bound: Bound
    share: float | None
    summary: str
    advice: tuple[Advice, ...]

    @property
    def causes(self) -> list[str]:
        """The name of each cause that was found, such as "bank conflicts"."""
        return [each.cause for each in self.advice]

    @property
    def sentences(self) -> list[str]:
        """The summary, and each thing to try."""
        return [self.summary, *(f"{number}. {each}" for number, each in enumerate(self.advice, 1))]

    def _repr_html_(self) -> str:
        return card(self.sentences)

    def __repr__(self) -> str:
        return "\n".join(self.sentences)


@dataclass(frozen=True)
class _Level:
    """How near the kernel comes to one ceiling."""

    bound: Bound
    share: float
    text: str


def diagnose(values: Mapping[str, Any]) -> Diagnosis:
    rates, units = _rates(values), _units(values)
    nearest = max([*rates, *units], key=lambda level: level.share, default=None)
    bound: Bound = nearest.bound if nearest and nearest.share >= _BUSY else "latency"
    if is_launch_bound(values):
        bound, opening = "latency", "It is bound by latency: most of its time is the cost of a launch."
    elif bound != "latency":
        opening = f"It is bound by {bound}."
    elif not rates and not units:
        bound, opening = "unknown", "What bounds it is unknown, since no ceiling could be measured."
    elif units or "gflop_per_s" in values or _computes_little(values):
        opening = "It is bound by latency: neither memory nor arithmetic is near its ceiling."
    else:
        bound, opening = "unknown", "It is bound by arithmetic or latency, not by memory."
    busiest = max(units, key=lambda level: level.share, default=None)
    evidence = [level.text for level in (*rates, busiest) if level]
    # Only useful work counts here: a kernel can keep a cache busy with bytes that it never uses.
    useful = max(rates, key=lambda level: level.share, default=None)
    at_ceiling = bool(useful and AT_THE_CEILING[0] <= useful.share <= AT_THE_CEILING[1] and useful.bound == bound)
    if at_ceiling:
        evidence.append(f"Only {'moving fewer bytes' if bound == 'memory' else 'less arithmetic'} would gain much.")
    elif bound == "unknown" and rates:
        evidence.append("To tell which of the two, give the kernel its flops=.")
    elif bound == "latency":
        evidence += _stalls(values)
    if (noise := values.get("timing_noise", 0)) > NOISY:
        evidence.append(f"The machine was noisy: its times varied by {noise:.0%}, so these shares are rough.")
    if values.get("throttled"):
        evidence.append(f"The device was throttled ({values['throttle_reasons']}), to {values['clock_mhz']:,.0f} MHz.")
    advice = () if at_ceiling else advice_for(values, bound)
    if not advice and not at_ceiling:
        evidence.append("These measurements point to no one cause.")
    return Diagnosis(bound, (useful or nearest).share if nearest else None, " ".join([opening, *evidence]), advice)


def _rates(values: Mapping[str, Any]) -> list[_Level]:
    """The kernel's useful work, against the plain kernels that were timed beside it. Each counts at its fastest."""
    levels, lead = [], values["time_ms"] / values["fastest_ms"]
    if copy := values.get("copy_gb_per_s"):
        rate = lead * values.get("gb_per_s", values["footprint_bytes"] / values["time_ms"] / 1e6)
        basis = "It moves" if "gb_per_s" in values else "Counting each argument once, it moves"
        ceiling = f"{amount_text(copy)} GB/s of a plain copy of that size"
        text = f"{basis} up to {amount_text(rate)} GB/s, {_percent(rate / copy)} of the {ceiling}."
        levels.append(_Level("memory", rate / copy, text))
    # Tensor cores have a ceiling of their own, which only the counters show.
    if (peak := values.get("peak_gflop_per_s")) and values.get("tensor_pct", 0) < TENSOR_USE_PCT:
        rate, ceiling = lead * values["gflop_per_s"], f"{amount_text(peak)} GFLOP/s of plain f32 multiply-adds"
        text = f"It computes up to {amount_text(rate)} GFLOP/s, {_percent(rate / peak)} of the {ceiling}."
        levels.append(_Level("arithmetic", rate / peak, text))
    return levels


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _units(values: Mapping[str, Any]) -> list[_Level]:
    kinds: dict[Bound, dict[str, str]] = {"memory": _MEMORY_UNITS, "arithmetic": _ARITHMETIC_UNITS}
    return [
        _Level(
            bound,
            values[column] / 100,
            f"The counters show most load on {name}, at {_percent(values[column] / 100)} of the peak.",
        )
        for bound, units in kinds.items()
        for column, name in units.items()
        if column in values
    ]


def _computes_little(values: Mapping[str, Any]) -> bool:
    """Whether the code shows that it can't be near the arithmetic ceiling: it is scalar, or mostly moves data."""
    if "simulated_instructions" in values and "simulated_other_calls" not in values:
        accesses = sum(values.get(f"simulated_{name}", 0) for name in _SIMULATED_ACCESSES)
        if (
            accesses
            and values.get("simulated_float_operations", 0) <= accesses
            and values["simulated_instructions"] <= 50 * accesses
        ):
            return True
    return "loop_instructions" in values and not values["loop_vector_arithmetic"]


def _stalls(values: Mapping[str, Any]) -> list[str]:
    shares = sorted(((values.get(f"stall_{name}_pct", 0), words) for name, words in STALLS.items()), reverse=True)
    main = [
        f"{share:.0f}% of their time {words}" for share, words in shares[:_MOST_STALLS] if share >= _NOTABLE_STALL_PCT
    ]
    return [f"Warps spend {', and '.join(main)}."] if main else []
