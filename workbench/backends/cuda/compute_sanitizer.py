"""NVIDIA's compute-sanitizer, which reports stray accesses, races, bad barriers and reads of uninitialized memory."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.backends.backend import Finding
from workbench.backends.cuda.programs import find_program
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Variant

# One bad line is reported for every thread, and must not crowd out the others.
_MAX_REPORTS = 20_000
_KINDS = {
    "misaligned": "unaligned access",
    r"Invalid \S+ read": "out-of-bounds read",
    r"Invalid \S+ (write|atomic)": "out-of-bounds write",
    "Race reported": "race",
    "Uninitialized": "uninitialized",
    "Barrier error": "divergence",
}
_PLACE = re.compile(r"\bat (?:void )?([\w:]+).*? in (.+?):(\d+)")
_THREAD = re.compile(r"thread \(.*?\) in block \(.*?\)")
_OBSTACLE = re.compile(r"(Device not supported|Internal Sanitizer Error|Failed to initialize|No attachable process).*")


@dataclass(frozen=True)
class ComputeSanitizer:
    """One of its tools."""

    tool: str
    looks_for: str
    options: tuple[str, ...] = ()
    name = "compute-sanitizer"

    def adapt(self, variant: Variant) -> Variant:
        return replace(variant, kernel=variant.kernel.replace(flags=[*variant.kernel.flags, "-lineinfo"]))

    def environment(self, log: Path) -> dict[str, str]:
        return {}

    def command(self, log: Path) -> list[str]:
        if not (program := find_program(self.name)):
            raise WorkbenchError(
                "sanitize needs compute-sanitizer. Install the CUDA toolkit, or nvidia-cuda-sanitizer-api with pip."
            )
        common = ["--print-limit", str(_MAX_REPORTS), "--show-backtrace", "no", "--log-file", str(log)]
        return [program, "--tool", self.tool, *self.options, *common]

    def simulator(self) -> Device | None:
        return None

    def findings(self, log: str) -> list[Finding]:
        # A report is a line, with its details indented below it.
        reports = re.findall(r"^=+ (\S.*(?:\n=+  +\S.*)+)", log, re.MULTILINE)
        return [_finding(report) for report in reports if _PLACE.search(report)]

    def obstacle(self, log: str) -> str | None:
        found = _OBSTACLE.search(log)
        return found[0] if found else None


TOOLS = (
    # After a stray access it ends only the kernel, so that the launch doesn't fail.
    ComputeSanitizer("memcheck", "stray accesses", ("--destroy-on-device-error", "kernel", "--padding", "256")),
    ComputeSanitizer("racecheck", "races in shared memory"),
    ComputeSanitizer("initcheck", "reads of uninitialized memory", ("--check-api-memory-access", "no")),
    ComputeSanitizer("synccheck", "divergent barriers", ("--destroy-on-device-error", "kernel")),
)


def _finding(report: str) -> Finding:
    places, thread = _PLACE.findall(report), _THREAD.search(report)
    kind = next((kind for pattern, kind in _KINDS.items() if re.search(pattern, report)), "other")
    lines = [*sorted(int(line) for _, _, line in places[: 2 if kind == "race" else 1]), None]
    return Finding(
        kind=kind,
        file=Path(places[0][1]).name,
        line=lines[0],
        other_line=lines[1],
        entry=places[0][0],
        work_item=thread[0] if thread else "",
        message=re.sub(r" at .*", "", report.partition("\n")[0].removeprefix("Error: ")),
    )
