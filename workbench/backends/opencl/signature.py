"""Whether a plan's arguments fit the entry points of an OpenCL build."""

import re

import numpy as np

from workbench.kernel.plan import Built, Parameter, Plan, Role, Slot

_TYPE = re.compile(r"(u|unsigned ?)?(char|short|int|long|half|float|double)(\d*)(\*?)")
_CODES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}


def mismatch(plan: Plan, built: Built) -> str | None:
    """What is wrong with the call and how to fix it, or None."""
    for call in plan.calls:
        if call.entry not in built.signatures:
            found = ", ".join(sorted(built.signatures)) or "no __kernel function"
            return f"The source has no entry point '{call.entry}'; it has {found}."
        parameters = built.signatures[call.entry]
        if parameters is None:
            continue
        slots = [plan.slots[index] for index in call.slots]
        if len(slots) != len(parameters):
            return (
                f"{call.entry} takes {len(parameters)} arguments ({', '.join(p.name for p in parameters)}) "
                f"but is given {len(slots)} ({', '.join(slot.name for slot in slots)}). List each, in order."
            )
        for slot, parameter in zip(slots, parameters, strict=True):
            if fix := _fix(slot, parameter):
                return (
                    f"The argument '{slot.name}' is {_describe(slot)}, but {call.entry} declares "
                    f"'{parameter.type_name} {parameter.name}'. Pass {fix}, and check the order of args."
                )
    return None


def _describe(slot: Slot) -> str:
    if slot.role in (Role.LOCAL, Role.SCRATCH):
        return f"{slot.role} memory"
    return f"{'an array' if slot.in_buffer else 'a scalar'} of {slot.dtype}"


def _fix(slot: Slot, parameter: Parameter) -> str | None:
    """What to pass instead, or None if the slot fits. Typedefs and structs can't be checked."""
    if parameter.local != (slot.role is Role.LOCAL):
        return "wb.Local(nbytes)" if parameter.local else "an array or a scalar"
    if parameter.local:
        return None
    pointer = parameter.type_name.endswith("*")
    known = _TYPE.fullmatch(parameter.type_name)
    if not known:
        return None if pointer == slot.in_buffer else ("an array" if pointer else "a NumPy scalar")
    unsigned, element, width, _ = known.groups()
    wanted = np.dtype(_CODES[element].replace("i", "u") if unsigned else _CODES[element])
    if pointer:
        fits = slot.in_buffer and (slot.role is Role.SCRATCH or _readable_as(slot.dtype, wanted))
        return None if fits else f"an array of {wanted} (x.astype(np.{wanted}); for an output, dtype=np.{wanted})"
    fits = not slot.in_buffer and (bool(width) or _same_number(slot.dtype, wanted))
    return None if fits else f"np.{wanted}(value)"


def _same_number(given: np.dtype, wanted: np.dtype) -> bool:
    return given.itemsize == wanted.itemsize and (given.kind == "f") == (wanted.kind == "f")


def _readable_as(given: np.dtype, wanted: np.dtype) -> bool:
    """Also allows the usual reinterpretations: raw bytes, packed bytes as words, and f16 as its bits."""
    if given.kind == "c":
        given = np.finfo(given).dtype
    return (
        _same_number(given, wanted)
        or given.kind == "V"
        or wanted.itemsize == 1
        or (given.itemsize == 1 and wanted.kind != "f")
        or given.itemsize == wanted.itemsize == 2
    )
