"""A CUDA build's entry points and `__constant__` variables, and which argument goes to which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from workbench.backends.signature import mismatch
from workbench.kernel.plan import Built, Call, Parameter, Plan, Role

_LISTED = "// entry: "
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_FLOATS = {2: "half", 4: "float", 8: "double"}
_CONSTANT = re.compile(r"^(?:\.\w+ )?\.const .*\.[a-z](\d+) ([\w$]+)(?:\[(\d+)\])?", re.MULTILINE)
_MANGLED_PART = re.compile(r"L?(\d+)")


@dataclass(frozen=True)
class Symbol:
    """A `__constant__` variable, under its mangled name."""

    name: str
    nbytes: int


@dataclass(frozen=True)
class CudaBuilt(Built):
    """`binary` is a cubin, or PTX if the flags ask for a virtual architecture."""

    mangled: dict[str, str] = field(default_factory=dict)
    constants: dict[str, Symbol] = field(default_factory=dict)
    cooperative: frozenset[str] = frozenset()
    """The entry points that synchronize their whole grid, which takes a cooperative launch."""


def entry_list(calls: Sequence[Call]) -> str:
    """Returns comments that name the entry points. NVRTC must know them, to instantiate templates."""
    return "".join(f"{_LISTED}{entry}\n" for entry in dict.fromkeys(call.entry for call in calls))


def listed_entries(epilogue: str) -> list[str]:
    return [line.removeprefix(_LISTED) for line in epilogue.splitlines()]


def signature_expression(entry: str) -> str:
    """Returns the name, from signature.cuh, whose mangled form `parameters_in` reads."""
    return f"wb_signature<decltype(wb_codes_of(&{entry}))>"


def parameters_in(mangled: str) -> tuple[Parameter, ...]:
    return tuple(_parameter(int(code)) for code in re.findall(r"Li(\d+)E", mangled))


def _parameter(code: int) -> Parameter:
    nbytes, kind, is_pointer = code // 100, code // 10 % 10, code % 10
    if not kind:
        return Parameter("", "void*" if is_pointer else "struct", local=False, nbytes=nbytes or None)
    number = _FLOATS[nbytes] if kind == 3 else "unsigned " * (kind == 2) + _INTEGERS[nbytes]
    return Parameter("", number + "*" * is_pointer, local=False)


def constants_in(ptx: str) -> dict[str, Symbol]:
    """Finds the `__constant__` variables, by their names without any namespace."""
    found = (Symbol(name, int(bits) // 8 * int(count or 1)) for bits, name, count in _CONSTANT.findall(ptx))
    return {_plain_name(symbol.name): symbol for symbol in found}


def _plain_name(mangled: str) -> str:
    name, rest = mangled, mangled[2:].removeprefix("N") if mangled.startswith("_Z") else ""
    while part := _MANGLED_PART.match(rest):
        end = part.end() + int(part[1])
        name, rest = rest[part.end() : end], rest[end:]
    return name


def synchronizes_grid(ptx: str, mangled: str) -> bool:
    """Whether an entry point, or a function that it may call, reads the register in which a grid finds its barrier."""
    functions = re.split(r"(?=\.(?:entry|func) )", ptx)
    return any("%envreg1" in each for each in functions if each.startswith((f".entry {mangled}(", ".func ")))


def passed_slots(plan: Plan, call: Call, built: CudaBuilt) -> tuple[int, ...]:
    """The slots that are a call's parameters.

    A `Local` is the launch's dynamic shared memory, so it never is one. An argument that fills a `__constant__`
    variable is one only if the entry point has a parameter for every argument.
    """
    slots = tuple(index for index in call.slots if plan.slots[index].role is not Role.LOCAL)
    if len(slots) == len(built.signatures[call.entry] or ()):
        return slots
    return tuple(index for index in slots if index not in constant_slots(plan, built))


def constant_slots(plan: Plan, built: CudaBuilt) -> dict[int, Symbol]:
    """The inputs and scalars that have the name of a `__constant__` variable, each with that variable."""
    return {
        index: built.constants[slot.name]
        for index, slot in enumerate(plan.slots)
        if slot.role in (Role.INPUT, Role.SCALAR) and slot.name in built.constants
    }


def argument_mismatch(plan: Plan, built: Built) -> str | None:
    built = cast(CudaBuilt, built)
    for index, symbol in constant_slots(plan, built).items():
        slot = plan.slots[index]
        if slot.nbytes > symbol.nbytes or (slot.role is Role.SCALAR and slot.nbytes != symbol.nbytes):
            return (
                f"The argument '{slot.name}' has {slot.nbytes:,} bytes, but the __constant__ variable of that name has "
                f"{symbol.nbytes:,}. Check its dtype and size."
            )
    calls = tuple(replace(call, slots=passed_slots(plan, call, built)) for call in plan.calls)
    return mismatch(replace(plan, calls=calls), built)
