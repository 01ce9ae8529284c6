"""Whether a plan's arguments fit the entry points of a build. Types are named as in OpenCL C."""

import re

import numpy as np

from workbench.kernel.plan import Built, Parameter, Plan, Role, Slot

_TYPE = re.compile(r"(u|unsigned ?)?(char|short|int|long|half|float|double)(\d*)(\*?)")
_IMAGE = re.compile(r"\bimage(\w+)_t$")
_CODES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}


def is_opaque(parameter: Parameter) -> bool:
    """Whether it is passed by value, with a type such as a struct whose size its name doesn't give."""
    name = parameter.type_name
    return not (name.endswith("*") or name == "sampler_t" or _IMAGE.search(name) or _TYPE.fullmatch(name))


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
                f"{call.entry} takes {len(parameters)} arguments "
                f"({', '.join(each.name or each.type_name for each in parameters)}) "
                f"but is given {len(slots)} ({', '.join(slot.name for slot in slots)}). List each, in order."
            )
        for slot, parameter in zip(slots, parameters, strict=True):
            owner = plan.slots[slot.place.index] if slot.place else slot
            if fix := _fix(slot, owner, parameter):
                access = f"{parameter.access} " if _IMAGE.search(parameter.type_name) else ""
                declared = f"{access}{parameter.type_name} {parameter.name}".strip()
                return (
                    f"The argument '{slot.name}' is {_describe(owner)}, but {call.entry} declares "
                    f"'{declared}'. Pass {fix}, and check the order of args."
                )
    return None


def _describe(slot: Slot) -> str:
    if slot.role in (Role.LOCAL, Role.SCRATCH):
        return f"{slot.role} memory"
    if slot.role in (Role.SAMPLER, Role.NULL):
        return "a sampler" if slot.sampler else "None"
    if slot.image:
        return f"a {slot.image.type} image ({slot.role})"
    if slot.dtype.names and not slot.in_buffer:
        return f"a vector or struct of {slot.nbytes} bytes"
    return f"{'an array' if slot.in_buffer else 'a scalar'} of {slot.dtype}"


def _fix(slot: Slot, owner: Slot, parameter: Parameter) -> str | None:
    """What to pass instead, or None if the slot fits. `owner` is what an alias points into, or else the slot."""
    if parameter.local:
        return None if slot.role is Role.LOCAL else "wb.Local(nbytes)"
    if image := _IMAGE.search(parameter.type_name):
        return _image_fix(owner, image[1], parameter.access)
    if parameter.type_name == "sampler_t":
        return None if slot.sampler else "wb.Sampler()"
    pointer = parameter.type_name.endswith("*")
    is_pointer = slot.role is Role.NULL or (owner.in_buffer and not owner.image)
    known = _TYPE.fullmatch(parameter.type_name)
    if not known:  # a typedef or a struct
        if pointer:
            return None if is_pointer else "an array"
        if slot.role is not Role.SCALAR:
            return "a NumPy scalar, which for a struct is np.array(fields, dtype)[()]"
        if parameter.nbytes in (None, slot.nbytes):
            return None
        return f"one of {parameter.nbytes} bytes, as this has another size (a struct's dtype may need align=True)"
    unsigned, element, width, _ = known.groups()
    wanted = np.dtype(_CODES[element].replace("i", "u") if unsigned else _CODES[element])
    if pointer:
        untyped = slot.role in (Role.SCRATCH, Role.NULL, Role.ALIAS)
        fits = is_pointer and (untyped or _readable_as(slot.dtype, wanted))
        return None if fits else f"an array of {wanted} (x.astype(np.{wanted}); for an output, dtype=np.{wanted})"
    if width:
        return _vector_fix(slot, f"{'u' * bool(unsigned)}{element}{width}", wanted, 4 if width == "3" else int(width))
    return None if slot.role is Role.SCALAR and _same_number(slot.dtype, wanted) else f"np.{wanted}(value)"


def _image_fix(slot: Slot, image_type: str, access: str) -> str | None:
    content, roles = {
        "write_only": ("wb.Out(expect)", (Role.OUTPUT, Role.IN_PLACE)),
        "read_write": ("wb.InOut(initial, expect)", (Role.INPUT, Role.OUTPUT, Role.IN_PLACE)),
        # A later launch may read what an earlier one wrote.
    }.get(access, ("array", (Role.INPUT, Role.OUTPUT, Role.IN_PLACE)))
    if slot.image and slot.image.type == image_type and slot.role in roles:
        return None
    return f"wb.Image({content})" if image_type == "2d" else f'wb.Image({content}, type="{image_type}")'


def _vector_fix(slot: Slot, name: str, element: np.dtype, lanes: int) -> str | None:
    lane = slot.dtype["s0"] if "s0" in (slot.dtype.names or ()) else element
    if slot.role is Role.SCALAR and slot.nbytes == lanes * element.itemsize and _same_number(lane, element):
        return None
    if name.startswith("half"):  # which pyopencl doesn't have
        return f'np.float16([{lanes} values]).view("V{2 * lanes}")[0]'
    return f"pyopencl.cltypes.make_{name}(...)"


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
