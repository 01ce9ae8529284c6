"""Finds the size of each struct that an OpenCL kernel takes by value. Few drivers check it themselves."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from workbench.backends.signature import is_opaque
from workbench.kernel.plan import Parameter, Role, Slot

Signatures = dict[str, tuple[Parameter, ...] | None]


def size_probe(slots: Sequence[Slot]) -> str:
    """Returns a macro whose error message gives a type's size, if a struct is passed by value."""
    if not any(slot.role is Role.SCALAR and slot.dtype.type is np.void for slot in slots):
        return ""
    return "#define WB_SIZE_OF(type, name) typedef char name[sizeof(type)]; typedef int name;\n"


def with_struct_sizes(signatures: Signatures, errors_of: Callable[[str], str]) -> Signatures:
    """Adds the size of each struct. `errors_of` compiles the source, `size_probe` and some more code."""
    types = sorted(
        {each.type_name for parameters in signatures.values() for each in parameters or () if is_opaque(each)}
    )
    log = types and errors_of("".join(f"WB_SIZE_OF({name}, wb_size_{at})\n" for at, name in enumerate(types)))
    sizes = re.findall(r"typedef redefinition .*char ?\[(\d+)\]", log or "")
    known = dict(zip(types, map(int, sizes), strict=True)) if len(sizes) == len(types) else {}
    return {
        entry: parameters and tuple(replace(each, nbytes=known.get(each.type_name)) for each in parameters)
        for entry, parameters in signatures.items()
    }
