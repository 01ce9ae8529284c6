"""What a compiler made of one configuration."""

import re
from dataclasses import dataclass

_PREVIEW_LINES = 12


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What one entry point takes. None where the driver doesn't say.

    local_bytes: what the source declares, without `wb.Local` arguments.
    spill_bytes: stored by each work-item for lack of registers.
    """

    registers: int | None = None
    spill_bytes: int | None = None
    local_bytes: int | None = None
    private_bytes: int | None = None
    max_group_size: int | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Inspection:
    """`code` is PTX or assembly, and empty where the driver gives neither."""

    build_log: str
    code: str
    resources: dict[str, Resources]

    def __repr__(self) -> str:
        lines = []
        for entry, resources in self.resources.items():
            known = (f"{name}={value:,}" for name, value in vars(resources).items() if value is not None)
            lines.append(f"{entry}: {', '.join(known)}")
        lines += ["Build log:", self.build_log] if self.build_log else ["The build log is empty."]
        code = self.code.splitlines()
        heading = f"Code, {len(code):,} lines in .code:" if code else "This driver gives no readable code."
        return "\n".join([*lines, heading, *code[:_PREVIEW_LINES], *["..."] * (len(code) > _PREVIEW_LINES)])


def registers_and_spills(log: str, entry: str) -> tuple[int | None, int | None]:
    """From what NVIDIA's assembler writes to the build log."""
    section = log.partition(f"Compiling entry function '{entry}'")[2].partition("Compiling entry function")[0]
    registers = re.search(r"Used (\d+) registers", section)
    spills = re.search(r"(\d+) bytes spill stores", section)
    return int(registers[1]) if registers else None, int(spills[1]) if spills else None
