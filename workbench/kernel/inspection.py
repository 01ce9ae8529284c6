"""A compiler's output for one configuration: its log, code and resource use."""

import re
from dataclasses import dataclass

_PREVIEW_LINES = 12


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The resources that one entry point uses. Each is None if the driver doesn't report it.

    Attributes:
        registers: For each work-item.
        spill_bytes: What each work-item stores to memory for lack of registers.
        local_bytes: The local (in CUDA, shared) memory that the source declares, without `wb.Local` arguments.
        private_bytes: The private memory of each work-item.
        max_group_size: The largest work-group that the driver says it can launch.
    """

    registers: int | None = None
    spill_bytes: int | None = None
    local_bytes: int | None = None
    private_bytes: int | None = None
    max_group_size: int | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Inspection:
    """The compiler's output for one configuration, as `wb.inspect` returns it.

    Attributes:
        build_log: The compiler's warnings and notes.
        code: PTX or assembly. It is empty if the driver gives neither.
        sass: On an NVIDIA GPU, the machine code. It is empty without the `cuda` extra, which has nvdisasm.
        resources: Each entry point's use of registers and memory.
    """

    build_log: str
    code: str
    sass: str = ""
    resources: dict[str, Resources]

    def __repr__(self) -> str:
        lines = []
        for entry, resources in self.resources.items():
            known = (f"{name}={value:,}" for name, value in vars(resources).items() if value is not None)
            lines.append(f"{entry}: {', '.join(known)}")
        lines += ["Build log:", self.build_log] if self.build_log else ["The build log is empty."]
        lines += [f"SASS, {len(self.sass.splitlines()):,} lines in .sass."] * bool(self.sass)
        code = self.code.splitlines()
        heading = f"Code, {len(code):,} lines in .code:" if code else "This driver gives no readable code."
        return "\n".join([*lines, heading, *code[:_PREVIEW_LINES], *["..."] * (len(code) > _PREVIEW_LINES)])


def assembler_report(log: str, entry: str) -> str:
    """Returns what NVIDIA's assembler logged about one entry point."""
    return log.partition(f"Compiling entry function '{entry}'")[2].partition("Compiling entry function")[0]


def registers_and_spills(log: str, entry: str) -> tuple[int | None, int | None]:
    """Returns an entry point's registers and spilled bytes, as NVIDIA's assembler logged them."""
    section = assembler_report(log, entry)
    registers = re.search(r"Used (\d+) registers", section)
    spills = re.search(r"(\d+) bytes spill stores", section)
    return int(registers[1]) if registers else None, int(spills[1]) if spills else None
