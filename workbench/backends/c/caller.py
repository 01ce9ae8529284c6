"""The C function through which a worker calls a kernel. The compiler checks it against the signature."""

import re
from collections.abc import Sequence
from functools import cache
from operator import attrgetter

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Call, Role, Slot

CALLER_NAME = "wb_call"
_CALLER_FILE = "workbench-call"

_C_TYPES = {
    "bool": "_Bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "_Float16",
    "float32": "float",
    "float64": "double",
}
# NumPy works a name out each time, which would be a tenth of planning a small launch.
_type_name = cache(attrgetter("name"))


def c_caller(slots: Sequence[Slot], calls: Sequence[Call]) -> str:
    """`void wb_call(void **)`, which takes the address of each slot and makes the calls in order."""
    lines = [
        f'#line 1 "{_CALLER_FILE}"',
        '#pragma GCC diagnostic error "-Wint-conversion"',
        '#pragma GCC diagnostic error "-Wincompatible-pointer-types"',
        f'__attribute__((visibility("default"))) void {CALLER_NAME}(void **wb_args) {{',
    ]
    for call in calls:
        arguments = ", ".join(_argument(slots[index], index) for index in call.slots)
        # Through a volatile pointer the kernel is compiled as an engine would call it: not inlined.
        lines.append(f"{{ __typeof__({call.entry}) *volatile wb_entry = {call.entry}; wb_entry({arguments}); }}")
    return "\n".join([*lines, "}\n"])


def caller_complaint(build_log: str) -> str | None:
    """The compiler's first error, if it is about the call and not about the kernel's own text."""
    first = re.search(r"^(.*?):\d+:\d+: (?:fatal )?error: (.*)", build_log, re.MULTILINE)
    return first[2].replace("wb_entry", "the entry point") if first and first[1] == _CALLER_FILE else None


def _argument(slot: Slot, index: int) -> str:
    if slot.role is Role.LOCAL:
        raise WorkbenchError(f"The argument '{slot.name}' is wb.Local, which C doesn't have. Use wb.Scratch.")
    name = _type_name(slot.dtype)
    if slot.in_buffer:
        # Other types are often reinterpreted on purpose; float64 is NumPy's default and often an accident.
        return f"({'double' if name == 'float64' else 'void'} *)wb_args[{index}]"
    if name not in _C_TYPES:
        raise WorkbenchError(f"The argument '{slot.name}' is a {slot.dtype} scalar. Pass it in an array.")
    return f"*({_C_TYPES[name]} *)wb_args[{index}]"
