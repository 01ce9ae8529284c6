"""Nsight Compute: the command that puts a worker under it, and its report as columns."""

import csv
import ctypes
import re
from contextlib import suppress
from pathlib import Path

from workbench.backends.cuda.programs import find_program
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.trial import Timing

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
# Totals, which add up over the launches of a kernel.
TOTALS = {
    "profiled_ns": "gpu__time_duration.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_write_bytes": "dram__bytes_write.sum",
    "l2_bytes": "lts__t_bytes.sum",
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "spill_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "spill_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    "local_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "warp_instructions": "smsp__inst_executed.sum",
}
# Percentages and ratios.
RATES = {
    "dram_pct": f"gpu__dram_throughput{_OF_PEAK}",
    "l2_pct": f"lts__throughput{_OF_PEAK}",
    "l1_pct": f"l1tex__throughput{_OF_PEAK}",
    "l1_hit_pct": "l1tex__t_sector_hit_rate.pct",
    "l2_hit_pct": "lts__t_sector_hit_rate.pct",
    "load_efficiency_pct": "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct",
    "store_efficiency_pct": "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct",
    "local_memory_pct": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed",
    "issue_pct": f"sm__issue_active{_OF_PEAK}",
    "fma_pct": f"sm__pipe_fma_cycles_active{_OF_PEAK}",
    "alu_pct": f"sm__pipe_alu_cycles_active{_OF_PEAK}",
    "fp64_pct": f"sm__pipe_fp64_cycles_active{_OF_PEAK}",
    "special_function_pct": f"sm__inst_executed_pipe_xu{_OF_PEAK}",
    "tensor_pct": f"sm__pipe_tensor_cycles_active{_OF_PEAK}",
    "achieved_occupancy_pct": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "occupancy_pct": "sm__maximum_warps_per_active_cycle_pct",
    "active_lanes": "smsp__thread_inst_executed_per_inst_executed.ratio",
}
# Every report has these.
_SIZES = {"work_groups": "launch__grid_size", "group_size": "launch__block_size"}
# Why a warp isn't issuing, with what that means for a kernel's author.
STALLS = {
    "long_scoreboard": "waiting for global memory",
    "short_scoreboard": "waiting for local memory or a special function",
    "lg_throttle": "queueing to access global memory",
    "mio_throttle": "queueing to access local memory",
    "tex_throttle": "queueing for the texture unit",
    "math_pipe_throttle": "queueing for an arithmetic unit",
    "barrier": "waiting at a barrier",
    "membar": "waiting at a memory fence",
    "wait": "waiting for the result of the last instruction",
    "branch_resolving": "waiting for a branch",
    "no_instruction": "waiting for instructions to be fetched",
    "imc_miss": "waiting for constants",
    "drain": "finishing their stores",
    "not_selected": "ready but waiting their turn",
}
_CYCLES_PER_ISSUE = "smsp__average_warp_latency_per_inst_issued.ratio"
_STALL_CYCLES = {
    f"stall_{name}_pct": f"smsp__average_warps_issue_stalled_{name}_per_issue_active.ratio" for name in STALLS
}
# Compilers put a few plain instructions on the tensor cores' pipe, so less than this is no use of them.
TENSOR_USE_PCT = 2
_KERNEL_NAME = "Kernel Name"
_ERROR = re.compile(r"^==ERROR== (.*)", re.MULTILINE)


def command(report: Path, timing: Timing) -> list[str]:
    """The words to put before a worker's command. The GPU's clocks are left as they are."""
    if not (program := find_program("ncu")):
        raise WorkbenchError("Nsight Compute is not installed: `ncu` is not on the PATH. It comes with CUDA's toolkit.")
    metrics = [*TOTALS.values(), *RATES.values(), *_STALL_CYCLES.values(), _CYCLES_PER_ISSUE]
    return [
        *(program, "--config-file", "off", "--clock-control", "none", "--profile-from-start", "off"),
        *("--cache-control", "all" if timing == "cold" else "none", "--metrics", ",".join(metrics)),
        *("--csv", "--page", "raw", "--print-units", "base", "--log-file", str(report)),
    ]


def switch(on: bool) -> None:
    """In the worker: starts or stops the profiling of launches."""
    driver = ctypes.CDLL("libcuda.so.1")
    (driver.cuProfilerStart if on else driver.cuProfilerStop)()


def complaint(report: str) -> str | None:
    """Why Nsight Compute gave no counters, if its report says so."""
    if "ERR_NVGPUCTRPERM" in report:
        return "The driver lets only administrators read the GPU's counters (ERR_NVGPUCTRPERM)."
    errors = _ERROR.findall(report)
    return f"Nsight Compute failed: {errors[0].strip()}" if errors else None


def read_report(report: str) -> list[dict[str, float]]:
    """Returns each launch's counters by column. One that this GPU doesn't have is left out."""
    rows = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    return [_columns(row) for row in rows if row.get(_KERNEL_NAME)]  # the row of units has no name


def _columns(row: dict[str, str]) -> dict[str, float]:
    numbers = {}
    for metric, text in row.items():
        with suppress(ValueError, AttributeError):  # "n/a", or a row that was cut short
            if (number := float(text.replace(",", ""))) == number:
                numbers[metric] = number
    columns = {name: numbers[metric] for name, metric in (_SIZES | TOTALS | RATES).items() if metric in numbers}
    if cycles := numbers.get(_CYCLES_PER_ISSUE):
        columns |= {name: 100 * numbers[metric] / cycles for name, metric in _STALL_CYCLES.items() if metric in numbers}
    return columns
