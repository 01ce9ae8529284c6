"""The generated function through which a worker calls a C or C++ kernel. The compiler checks it against the signature.

C can't name a parameter's type, and C++ can't take the address of an overloaded function. In both cases a first
attempt to compile fails, and `further_options` reads from the error how the next one should differ.
"""

import re
from collections.abc import Sequence
from functools import cache
from operator import attrgetter

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.plan import Call, Role, Slot

CALLER_NAME = "wb_call"
MAX_STRUCT_BYTES = 4096
_CALLER_FILE = "workbench-call"
_EXPORTED = f'__attribute__((visibility("default"))) void {CALLER_NAME}(void **wb_args) {{'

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
# Overloads and deduced templates need the very types of <cstdint>.
_CPP_TYPES = _C_TYPES | {"bool": "bool", "int64": "long", "uint64": "unsigned long"}
# Each converts to whatever type the parameter has.
_CPP_CONVERTERS = """\
struct wb_pointer { void *wb_at; template <class wb_T> operator wb_T *() const { return (wb_T *)wb_at; } };
template <class wb_N> struct wb_number {
    wb_N wb_value;
    template <class wb_T> operator wb_T() const { return static_cast<wb_T>(wb_value); }
};
template <class wb_T> struct wb_is_pointer { enum { wb_value = 0 }; };
template <class wb_T> struct wb_is_pointer<wb_T *> { enum { wb_value = 1 }; };
template <unsigned wb_bytes> struct wb_struct {
    void *wb_at;
    template <class wb_T> operator wb_T() const {
        static_assert(!wb_is_pointer<wb_T>::wb_value, "a struct is given for a pointer: pass it in an array");
        static_assert(sizeof(wb_T) == wb_bytes, "a struct has another size than its dtype (which may need align=True)");
        alignas(wb_T) char wb_copy[sizeof(wb_T)];
        return *(wb_T *)__builtin_memcpy(wb_copy, wb_at, wb_bytes);
    }
};"""
_CALL_BY_NAME = "-DWB_CALL_BY_NAME"
_TYPE = r"'(?:const )?(?P<type>[^'*]+)'(?! [({]aka '[^']*\*)"
_WANTED_TYPE = (
    re.compile(rf"passing 'struct wb_struct_(?P<index>\d+)' to parameter of incompatible type {_TYPE}"),  # clang
    re.compile(rf"expected {_TYPE}.* but argument is of type 'struct wb_struct_(?P<index>\d+)'"),  # gcc
)
# NumPy works a name out each time, which would be a tenth of planning a small launch.
_type_name = cache(attrgetter("name"))


def c_caller(slots: Sequence[Slot], calls: Sequence[Call]) -> str:
    """Returns `void wb_call(void **)`, which takes the address of each slot and makes the calls in order."""
    lines = [
        f'#line 1 "{_CALLER_FILE}"',
        '#pragma GCC diagnostic error "-Wint-conversion"',
        '#pragma GCC diagnostic error "-Wincompatible-pointer-types"',
        _EXPORTED,
    ]
    lines += (_c_struct(slot, index) for index, slot in enumerate(slots) if _is_struct(slot))
    for call in calls:
        arguments = ", ".join(_c_argument(slots[index], index) for index in call.slots)
        # Through a volatile pointer the kernel is compiled as an engine would call it: not inlined.
        lines.append(f"{{ __typeof__({call.entry}) *volatile wb_entry = {call.entry}; wb_entry({arguments}); }}")
    return "\n".join([*lines, "}\n"])


def cpp_caller(slots: Sequence[Slot], calls: Sequence[Call]) -> str:
    """Returns the same function for C++."""
    lines = [f'#line 1 "{_CALLER_FILE}"', _CPP_CONVERTERS, f'extern "C" {_EXPORTED}']
    for call in calls:
        converted, typed = (
            ", ".join(_cpp_argument(slots[index], index, exact=exact) for index in call.slots)
            for exact in (False, True)
        )
        lines += [
            f"#ifdef {_CALL_BY_NAME[2:]}",
            f"{call.entry}({typed});",
            "#else",
            f"{{ auto *volatile wb_entry = &{call.entry}; wb_entry({converted}); }}",
            "#endif",
        ]
    return "\n".join([*lines, "}\n"])


def further_options(build_log: str, epilogue: str) -> set[str]:
    """Returns the options with which a call that didn't compile may do so."""
    if not caller_complaint(build_log):
        return set()
    if _CALL_BY_NAME[2:] in epilogue:
        return {_CALL_BY_NAME}
    wanted = (found for pattern in _WANTED_TYPE for found in pattern.finditer(build_log))
    return {f"-DWB_TYPE_{found['index']}={found['type']}" for found in wanted}


def caller_complaint(build_log: str) -> str | None:
    """Returns the compiler's first error, if it is about the call and not about the kernel's own text."""
    first = re.search(r"^(.*?):\d+:\d+: (?:fatal )?error: (.*)", build_log, re.MULTILINE)
    if not first or first[1] != _CALLER_FILE:
        return None
    complaint = re.sub(r"^static.assert\w* failed(?: due to requirement '.*?')?:? *", "", first[2]).strip('"')
    if reason := re.search(r"note: candidate [^:\n]*: (.*)", build_log[first.end() :]):
        complaint += f" ({reason[1]})"
    for name, meaning in {
        "wb_entry": "the entry point",
        "wb_pointer": "array",
        r"(struct )?wb_struct(_\d+|<\d+>)": "struct",
    }.items():
        complaint = re.sub(name, meaning, complaint)
    return complaint


def _is_struct(slot: Slot) -> bool:
    """Whether a slot is passed by value, and is no plain C number. Raises for what C can't take."""
    if slot.role is Role.LOCAL:
        raise WorkbenchError(f"The argument '{slot.name}' is wb.Local, which C doesn't have. Use wb.Scratch.")
    if slot.image or slot.sampler:
        raise WorkbenchError(f"The argument '{slot.name}' is an image or a sampler, which C doesn't have. Pass arrays.")
    if slot.role is Role.SCALAR and slot.nbytes > MAX_STRUCT_BYTES:
        raise WorkbenchError(
            f"The struct '{slot.name}' passes the limit of {MAX_STRUCT_BYTES:,} bytes. Pass a pointer."
        )
    return slot.role is Role.SCALAR and _type_name(slot.dtype) not in _C_TYPES


def _c_struct(slot: Slot, index: int) -> str:
    """Declares a copy of a struct, of a placeholder type until the compiler has named the right one."""
    complaint = f"the struct in argument {index + 1} has another size than the {slot.nbytes} bytes of its dtype"
    return f"""\
#ifdef WB_TYPE_{index}
_Static_assert(sizeof(WB_TYPE_{index}) == {slot.nbytes}, "{complaint} (which may need align=True)");
WB_TYPE_{index} wb_value_{index};
#else
struct wb_struct_{index} {{ char wb_bytes[{slot.nbytes}]; }} wb_value_{index};
#endif
__builtin_memcpy(&wb_value_{index}, wb_args[{index}], {slot.nbytes});"""


def _address(slot: Slot, index: int) -> str:
    return f"((char *)wb_args[{slot.place.index}] + {slot.place.offset})" if slot.place else f"wb_args[{index}]"


def _c_argument(slot: Slot, index: int) -> str:
    name = _type_name(slot.dtype)
    if slot.role is Role.NULL:
        return "(void *)0"
    if slot.role is Role.SCALAR:
        return f"*({_C_TYPES[name]} *)wb_args[{index}]" if name in _C_TYPES else f"wb_value_{index}"
    # Other types are often reinterpreted on purpose; float64 is NumPy's default and often an accident.
    return f"({'double' if name == 'float64' else 'void'} *){_address(slot, index)}"


def _cpp_argument(slot: Slot, index: int, *, exact: bool) -> str:
    """With `exact`, the argument has its NumPy type, by which C++ can choose an overload."""
    address, c_type = _address(slot, index), _CPP_TYPES.get(_type_name(slot.dtype))
    if _is_struct(slot):
        return f"wb_struct<{slot.nbytes}>{{{address}}}"
    if slot.role is Role.NULL:
        return "nullptr"
    if slot.role is Role.SCALAR:
        return f"*({c_type} *){address}" if exact else f"wb_number<{c_type}>{{*({c_type} *){address}}}"
    typed = c_type == "double" or (exact and c_type and slot.role is not Role.SCRATCH)
    return f"({c_type} *){address}" if typed else f"wb_pointer{{{address}}}"
