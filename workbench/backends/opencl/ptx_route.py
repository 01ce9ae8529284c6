"""Rewrites the PTX of an OpenCL program for the CUDA driver, since Nsight Compute profiles only what that launches.

OpenCL's driver passes a launch's geometry in the special registers `%envreg`, and fills in pointers to local and
constant memory. Here the registers become their values, and each such argument becomes an array of the module.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from workbench.kernel.arguments import Out
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel
from workbench.kernel.keys import bytes_of
from workbench.kernel.plan import Call, Plan, Role, Slot
from workbench.kernel.source import Source

Size = tuple[int, ...]

_ENTRY = re.compile(r"^(?:\.visible )?\.entry (\w+)\(([^)]*)\)", re.MULTILINE)
_POINTER = re.compile(r"\.ptr(?: \.(\w+))?(?: \.align \d+)? (\w+)")
_ALIGNMENT = 128
_NULL = Slot("null", Role.NULL, np.dtype(np.uint8))


def for_cuda(
    ptx: str, plan: Plan, arrays: Mapping[str, np.ndarray], chosen_group: Callable[[Size], Size]
) -> tuple[str, Plan]:
    """Returns PTX with an entry point for each of the plan's calls, and the plan that launches those.

    `chosen_group` gives the work-group size that OpenCL's driver chooses for a global size.
    Raises `WorkbenchError` for a kernel that can't take this route.
    """
    if any(slot.image or slot.sampler for slot in plan.slots):
        raise WorkbenchError("Images and samplers can't be passed to an OpenCL kernel through the CUDA driver.")
    if re.search(r"\.extern \.func[^(]*(\(.*?\))? *v?printf", ptx):
        raise WorkbenchError("OpenCL's printf doesn't work through the CUDA driver.")
    shared, entries = _split(ptx.rstrip("\0"))
    parts, calls = [_with_geometry(shared, plan.calls[0])] if plan.calls else [], []
    for position, call in enumerate(plan.calls):
        if call.local_size is None:
            required = re.search(r"^\.reqntid (.*)", entries[call.entry][1], re.MULTILINE)
            size = tuple(map(int, required[1].split(","))) if required else chosen_group(call.global_size)
            call = replace(call, local_size=size[: len(call.global_size)])
        name = f"{call.entry}_{position}"
        parts.append(_with_geometry(_entry(name, *entries[call.entry], call, plan, arrays), call))
        calls.append(replace(call, entry=name))
    slots = tuple(replace(_NULL, name=slot.name) if slot.role is Role.LOCAL else slot for slot in plan.slots)
    return "\n".join(parts), replace(plan, slots=slots, calls=tuple(calls))


def group_size_probe(global_size: Size) -> Kernel:
    """A kernel that writes the work-group size which the driver chose. On NVIDIA's, that is the same for any kernel."""
    text = """__kernel void group(__global int *sizes) {
        if (get_global_id(0) + get_global_id(1) + get_global_id(2) == 0)
            for (int axis = 0; axis < 3; axis++) sizes[axis] = get_local_size(axis);
    }"""
    args = {"sizes": Out(shape=3, dtype=np.int32)}
    return Kernel(Source.from_text(text, "opencl"), "group", args=args, global_size=global_size)


def _split(ptx: str) -> tuple[str, dict[str, tuple[str, str]]]:
    """Returns all that is no entry point, and each entry point's parameters and body."""
    shared, entries = "", {}
    while entry := _ENTRY.search(ptx):
        shared, rest, depth = shared + ptx[: entry.start()], ptx[entry.end() :], 0
        for brace in re.finditer(r"//.*|[{}]", rest):
            depth += (brace[0] == "{") - (brace[0] == "}")
            if brace[0] == "}" and not depth:
                break
        entries[entry[1]], ptx = (entry[2], rest[: brace.end()]), rest[brace.end() :]
    return shared + ptx, entries


def _with_geometry(ptx: str, call: Call) -> str:
    """Registers 3 to 5 are the global offset, 6 to 8 count the work-groups, and 9 the dimensions. The rest are 0."""
    values = {"6": "%nctaid.x", "7": "%nctaid.y", "8": "%nctaid.z", "9": str(len(call.global_size))}
    values |= {str(3 + axis): str(offset) for axis, offset in enumerate(call.global_offset or ())}
    return re.sub(r"%envreg(\d+)", lambda found: values.get(found[1], "0"), ptx)


def _entry(name: str, parameters: str, body: str, call: Call, plan: Plan, arrays: Mapping[str, np.ndarray]) -> str:
    declarations: list[str] = []
    for parameter, index in zip(filter(str.strip, parameters.split(",")), call.slots, strict=True):
        pointer, slot = _POINTER.search(parameter), plan.slots[index]
        if not pointer or pointer[1] not in ("shared", "const") or slot.role is Role.NULL:
            continue
        array = f"{name}_argument_{len(declarations)}"
        declaration = f".{pointer[1]} .align {_ALIGNMENT} .b8 {array}[{max(slot.nbytes, 1)}]"
        if pointer[1] == "const":
            if slot.role is not Role.INPUT or not slot.content:
                raise WorkbenchError(f"'{slot.name}' is __constant, which only a plain input can be on this route.")
            declaration += f" = {{{', '.join(map(str, bytes_of(arrays[slot.content.digest])))}}}"
        declarations.append(f"{declaration};\n")
        body = re.sub(rf"ld\.param\.(\w+)\s+(%\w+), \[{pointer[2]}\]", rf"mov.\1 \2, {array}", body)
    parameters = _POINTER.sub(r"\2", parameters)
    return f"{''.join(declarations)}.visible .entry {name}({parameters}){body}\n"
