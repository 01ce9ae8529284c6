"""The rules that find a cause of slowness in a profile's values. A rule whose values are absent says nothing."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from workbench.backends.nvidia.nsight import TENSOR_USE_PCT
from workbench.backends.nvidia.occupancy import WARP
from workbench.backends.opencl.oclgrind_counts import SECTOR_BYTES

Values = Mapping[str, Any]

# The shares of a ceiling between which little is left to gain. Far above it, that ceiling isn't this kernel's.
AT_THE_CEILING = (0.85, 1.5)
_MOST_ADVICE = 3
# A cause that explains less of the time, the traffic or the instructions than this isn't worth trying first.
_NOTABLE = 0.2
_LAUNCH_BOUND = 1.5
_CACHE_LINE_BYTES = 64
# Shorter work isn't worth waking a thread for.
_WORTH_THREADS_MS = 0.1


@dataclass(frozen=True)
class Advice:
    """One thing to try. `weight`, from 0 to 1, is roughly how much of the time its cause explains."""

    cause: str
    evidence: str
    remedy: str
    weight: float = field(default=0.0, repr=False)

    def __str__(self) -> str:
        return f"{self.cause[0].upper()}{self.cause[1:]}: {self.evidence}. {self.remedy}."


def advice_for(values: Values, bound: str) -> tuple[Advice, ...]:
    found: list[Advice] = []
    for rule in (*_RULES, *(_WHEN_WAITING if bound == "latency" else ())):
        with suppress(KeyError, ZeroDivisionError):
            found += rule(values)
    return tuple(sorted(found, key=lambda each: -each.weight)[:_MOST_ADVICE])


def is_launch_bound(values: Values) -> bool:
    return values["fastest_ms"] < _LAUNCH_BOUND * values.get("least_launch_ms", 0)


def amount_text(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _short_launch(values: Values) -> Iterator[Advice]:
    if is_launch_bound(values):
        times_us = [amount_text(1e3 * values[name]) for name in ("fastest_ms", "least_launch_ms")]
        evidence = "it takes {} µs, and a launch that does almost nothing takes {}".format(*times_us)
        yield Advice("too little work", evidence, "Fuse it with the kernel before or after, or batch more work", 2)


def _few_groups(values: Values) -> Iterator[Advice]:
    groups, units = values["work_groups"], values["compute_units"]
    if groups <= (1 - _NOTABLE) * units:
        evidence = f"it launches {groups:,.0f} for {units:,.0f} compute units"
        remedy = "Give each work-group less to do, such as by splitting rows or a reduction, so that there are more"
        yield Advice("too few work-groups", evidence, remedy, 1 - groups / units)


def _uncoalesced(values: Values) -> Iterator[Advice]:
    """By the GPU's counters or, where there are none, by the simulator's trace."""
    counted = "load_sectors" in values
    prefix, basis = ("", "a warp's {}") if counted else ("simulated_", "in simulation, a {} by adjacent work-items")
    traffic = sum(values.get(f"{prefix}{kind}_sectors", 0) for kind in ("load", "store", "spill_load", "spill_store"))
    for access in (each for each in ("load", "store") if values.get(f"{prefix}{each}_efficiency_pct")):
        sectors, requests, used = (
            values[f"{prefix}{access}_{name}"] for name in ("sectors", "requests", "efficiency_pct")
        )
        wasted = sectors * (1 - used / 100) / traffic
        # When a warp shares one address, little of a sector is used too, but few are fetched.
        if used > 55 or sectors <= 4 * requests or wasted < _NOTABLE:
            continue
        # A CPU doesn't mind work-items that each run along their own row, unless it runs them as lanes of a vector.
        if (
            "cores" in values
            and values[f"simulated_{access}_own_efficiency_pct"] > 55
            and not values.get("loop_gathers")
        ):
            continue
        evidence = (
            f"{basis.format(access)} touches {sectors / requests:.3g} sectors of {SECTOR_BYTES} bytes, "
            f"and uses {used:.0f}% of their bytes"
        )
        if line := values.get(f"simulated_{access}_line"):
            evidence += f" (see line {line:.0f})"
        remedy = f"Let adjacent work-items {access} adjacent addresses, through a tile if need be"
        yield Advice(f"uncoalesced {access}s", evidence, remedy, wasted * _memory_pressure(values) if counted else 0.8)


def _memory_pressure(values: Values) -> float:
    waiting = values.get("stall_long_scoreboard_pct", 0) + values.get("stall_lg_throttle_pct", 0)
    return max(values["l1_pct"], values["l2_pct"], values["dram_pct"], waiting) / 100


def _bank_conflicts(values: Values) -> Iterator[Advice]:
    repeated = values["bank_conflicts"] / values["local_wavefronts"]
    # The counter also counts a few clashes with the cache's own traffic, which no layout avoids.
    if repeated >= 0.3 and (weight := repeated * values["local_memory_pct"] / 100) >= _NOTABLE / 2:
        evidence = (
            f"{repeated:.0%} of the passes through local memory are repeats, {values['bank_conflicts']:,.0f} in all"
        )
        yield Advice(
            "bank conflicts", evidence, "Pad each row of the local array by one element, or swizzle it", weight
        )


def _gpu_spills(values: Values) -> Iterator[Advice]:
    spilled, share = values.get("spill_bytes", 0), 2 * _NOTABLE
    facts = [f"the compiler spills {spilled:,.0f} bytes for each work-item, at {values['registers']:.0f} registers"]
    facts = facts if spilled else []
    if "spill_load_sectors" in values:
        private = values["spill_load_sectors"] + values["spill_store_sectors"]
        share = private / (private + values["load_sectors"] + values["store_sectors"])
        facts.append(f"{share:.0%} of the memory traffic is to private variables")
    if facts and share >= _NOTABLE:
        remedy = "Keep fewer values alive, or allow more registers with a smaller work-group"
        remedy = remedy if spilled else "Index private arrays only by constants, so that they can live in registers"
        yield Advice("spills", ", and ".join(facts), remedy, share)


def _repeated_traffic(values: Values) -> Iterator[Advice]:
    moved = values["dram_read_bytes"] + values["dram_write_bytes"]
    if (
        (times := moved / values["footprint_bytes"]) >= 1.5
        and values["dram_pct"] >= 100 * _NOTABLE
        and not any(_gpu_spills(values))
    ):
        evidence = f"{amount_text(moved / 1e6)} MB go to and from memory, {times:.3g} times the size of the arguments"
        remedy = "Reuse data while it is in local memory or the cache, with larger tiles or another order of work"
        yield Advice("repeated traffic", evidence, remedy, (1 - 1 / times) * values["dram_pct"] / 100)


def _idle_lanes(values: Values) -> Iterator[Advice]:
    if (lanes := values["active_lanes"]) <= 0.6 * WARP:
        partial = values.get("group_size", WARP) < WARP
        remedy = (
            f"Use work-groups of a multiple of {WARP}" if partial else "Let a warp's work-items take the same branches"
        )
        evidence = f"an instruction runs on {lanes:.3g} of a warp's {WARP} lanes, on average"
        yield Advice("idle lanes", evidence, remedy, (1 - lanes / WARP) * max(values["issue_pct"] / 100, 2 * _NOTABLE))


def _busy_arithmetic(values: Values) -> Iterator[Advice]:
    remedies = {
        "fp64_pct": ("double precision", "the f64 units", "Compute in f32, and give constants an f suffix"),
        "special_function_pct": (
            "special functions",
            "their units",
            "Hoist or share divisions, roots and exponentials",
        ),
        "alu_pct": ("integer arithmetic", "the integer units", "Hoist index arithmetic, or do more for each index"),
    }
    for column, (cause, units, remedy) in remedies.items():
        if (busy := values[column] / 100) >= 0.5:
            yield Advice(cause, f"{units} are busy {busy:.0%} of the time", remedy, busy)
    if values["fma_pct"] >= 50 and values["tensor_pct"] < TENSOR_USE_PCT:
        evidence = f"the multiply-add units are busy {values['fma_pct']:.0f}% of the time, and the tensor cores idle"
        yield Advice("no tensor cores", evidence, "If this is a matrix product, use them", _NOTABLE)


def _low_occupancy(values: Values) -> Iterator[Advice]:
    share, limit = values["occupancy_pct"] / 100, values["occupancy_limit"]
    if share <= 0.34 and values["work_groups"] > values["compute_units"]:
        remedy = {"registers": "Use fewer registers", "local memory": "Use less local memory for each work-item"}
        evidence = f"only {share:.0%} of a compute unit's warps fit, because of {limit}"
        yield Advice("low occupancy", evidence, remedy.get(limit, "Use larger work-groups"), (1 - share) / 2)


def _stalls(values: Values) -> Iterator[Advice]:
    if (share := values["stall_barrier_pct"] / 100) >= 1.5 * _NOTABLE:
        remedy = "Do more between barriers, or use smaller work-groups so that others run meanwhile"
        yield Advice("barriers", f"warps spend {share:.0%} of their time at one", remedy, share / 2)
    if (share := values["stall_long_scoreboard_pct"] / 100) >= 0.5:
        remedy = "Load wider vectors, or several values for each work-item before the first is used"
        yield Advice("few loads in flight", f"warps spend {share:.0%} of their time waiting for one", remedy, share / 3)


def _one_thread(values: Values) -> Iterator[Advice]:
    threads, cores = values["busy_threads"], values["cores"]
    if "work_items" not in values and threads == 1 < cores and values["time_ms"] >= _WORTH_THREADS_MS:
        remedy = "Share the outer loop out with wb_parallel_for or OpenMP"
        yield Advice("one thread", f"1 thread does the work, on {cores:.0f} cores", remedy, min(0.7, 1 - 1 / cores))


def _scalar_loop(values: Values) -> Iterator[Advice]:
    arithmetic, accesses = values["loop_scalar_arithmetic"], values["loop_scalar_accesses"]
    vector = values["loop_vector_arithmetic"] + values["loop_vector_accesses"] + values["loop_gathers"]
    # A compiler may load vectors, and then still add their lanes one by one to keep the order of a sum.
    if not (arithmetic + accesses and (not vector or arithmetic >= 4 * vector)):
        return
    evidence = f"its main loop has {arithmetic + accesses:.0f} loads, stores and operations on scalars"
    evidence += f", and {vector:.0f} on vectors"
    evidence += f" ({values['not_vectorized']})" if "not_vectorized" in values else ""
    if arithmetic:
        remedy = "Make its iterations independent, with partial sums, restrict and no calls, or write it in vectors"
    else:
        remedy = "Make the innermost loop run over adjacent addresses; if it can't for both arrays, work in tiles"
    yield Advice("a loop that wasn't vectorized", evidence, remedy, 0.75)


def _gathers(values: Values) -> Iterator[Advice]:
    gathers, plain = values["loop_gathers"], values["loop_vector_accesses"]
    if 0 < 2 * values["loop_vector_arithmetic"] <= values["loop_scalar_accesses"]:
        gathers += values["loop_scalar_accesses"]  # It fills or empties its vectors a lane at a time.
    if gathers and (share := gathers / (gathers + plain)) >= _NOTABLE and not any(_uncoalesced(values)):
        evidence = f"{gathers:.0f} of the {gathers + plain:.0f} accesses in its vector loop move single elements"
        remedy = "Access adjacent addresses, in tiles if need be, and index with size_t so that the compiler sees it"
        yield Advice("gathers and scatters", evidence, remedy, share / 2)


def _cpu_spills(values: Values) -> Iterator[Advice]:
    stack, total = values["loop_stack_accesses"], values["loop_instructions"]
    if stack >= 8 and stack / total >= _NOTABLE:
        evidence = f"{stack:.0f} of the {total:.0f} instructions in its main loop load from or store to the stack"
        yield Advice("spills", evidence, "Keep fewer values alive, such as with a smaller tile of sums", stack / total)


def _cache_misses(values: Values) -> Iterator[Advice]:
    misses = values["l1_load_misses"]
    times, share = misses * _CACHE_LINE_BYTES / values["footprint_bytes"], misses / values["instructions"]
    if times >= 4 and share >= 0.05:
        evidence = f"{share:.0%} of instructions miss the L1 cache, which fetches {times:.3g} times the arguments' size"
        yield Advice("cache misses", evidence, "Work in tiles that fit the cache, and use whole cache lines", 0.6)


def _branch_misses(values: Values) -> Iterator[Advice]:
    # Each costs about 15 cycles.
    if (weight := 15 * values["branch_misses"] / values["cycles"]) >= _NOTABLE:
        evidence = f"one is missed in every {values['cycles'] / values['branch_misses']:.0f} cycles"
        yield Advice("unpredictable branches", evidence, "Select values in place of branching", min(weight, 1))


def _page_faults(values: Values) -> Iterator[Advice]:
    # Each costs about a microsecond.
    if (weight := values["page_faults"] / 1e3 / values["time_ms"]) >= _NOTABLE:
        evidence = f"each launch touches {values['page_faults']:,.0f} new pages"
        yield Advice("page faults", evidence, "Allocate once, outside the kernel, as with wb.Scratch", min(weight, 1))


_Rule = Callable[[Values], Iterator[Advice]]
_RULES: tuple[_Rule, ...] = (
    *(_short_launch, _few_groups),
    *(_uncoalesced, _bank_conflicts, _gpu_spills, _repeated_traffic, _idle_lanes, _busy_arithmetic),
    *(_one_thread, _scalar_loop, _gathers, _cpu_spills, _cache_misses, _branch_misses, _page_faults),
)
_WHEN_WAITING: tuple[_Rule, ...] = (_low_occupancy, _stalls)
