"""Reads kernels' parameters and their types from preprocessed OpenCL C.

A driver can give a parameter's type only by name, such as `real*`, and only for a build from source.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from workbench.capture.records import KernelOutline

_LITERAL_OR_DIRECTIVE = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|^[ \t]*#.*""", re.MULTILINE)
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ATTRIBUTE = re.compile(r"\b__attribute(?:__)?\s*\(")
_FUNCTION_HEAD = re.compile(r"(\w+)\s*\((.*)\)\s*$", re.DOTALL)
_GROUP_FUNCTION = re.compile(
    r"get_(local|enqueued|group|num)_\w+|\w*sub_group\w*|\w*work_group_\w+|barrier|asm|__asm\w*|__builtin_(IB|amdgcn)\w+"
)
_LOCAL = {"local", "__local"}
_READ_ONLY = {"const", "__const", "constant", "__constant", "read_only", "__read_only"}
_QUALIFIERS = re.compile(
    r"(__)?(global|local|constant|private|generic|const|volatile|restrict|read_only|write_only|read_write)(__)?|signed"
)
_NUMBER = re.compile(r"(?:atomic_)?(u?)(char|short|int|long|half|float|double)(2|3|4|8|16)?")
_CODES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}
_MOST_STRUCT_BYTES = 1 << 24


@dataclass(frozen=True)
class CType:
    dtype: np.dtype | None
    """Of the value, or of what a pointer points to. None if it is void or not understood."""
    alignment: int = 1
    is_pointer: bool = False
    words: frozenset[str] = frozenset()
    """Its qualifiers and its name."""

    @property
    def is_local(self) -> bool:
        return bool(self.words & _LOCAL)

    @property
    def is_read_only(self) -> bool:
        return bool(self.words & _READ_ONLY)


def outline(code: str) -> tuple[str, dict[str, KernelOutline]]:
    """Returns the code's declarations of types, and what is to be known of each of its kernels."""
    types, kernels = [], {}
    bodies: dict[str, set[str]] = {}
    for head, body in _declarations(_LITERAL_OR_DIRECTIVE.sub(" ", code)):
        if body is None:
            types += [f"{' '.join(head.split())};"] * bool(re.match(r"\s*(typedef|struct)\b", head))
        elif function := _FUNCTION_HEAD.search(_without_attributes(head)):
            bodies.setdefault(function[1], set()).update(_WORD.findall(body))
            if re.search(r"\b(__)?kernel\b", head):
                kernels[function[1]] = " ".join(function[2].split())
    outlines = {}
    for name, parameters in kernels.items():
        reached, waiting = set(bodies[name]), bodies[name] & bodies.keys()
        while waiting:
            new = bodies[waiting.pop()] - reached
            reached |= new
            waiting |= new & bodies.keys()
        has_local_arrays = bool(bodies[name] & _LOCAL)  # only a kernel's own body can declare them
        outlines[name] = KernelOutline(parameters, has_local_arrays, any(map(_GROUP_FUNCTION.fullmatch, reached)))
    return "\n".join(types), outlines


@lru_cache(1024)
def parameters_of(kernel: KernelOutline, types: str) -> list[tuple[str, CType]]:
    """Returns each parameter's name and type."""
    known: dict[str, CType] = {}
    for declaration in types.splitlines():
        _declare(declaration.removesuffix(";"), known)
    listed = _without_attributes(kernel.parameters)
    return [] if listed.strip() in ("", "void") else [_variable(each, known) for each in listed.split(",")]


def _declarations(code: str) -> Iterator[tuple[str, str | None]]:
    """Yields each declaration at file scope: a function's head and body, or else its text and None."""
    start = opened = depth = 0
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{":
            opened, depth = opened if depth else mark.start(), depth + 1
        elif mark[0] == "}" and depth:
            depth -= 1
            if not depth and _without_attributes(code[start:opened]).rstrip().endswith(")"):
                yield code[start:opened], code[opened : mark.end()]
                start = mark.end()
        elif not depth:
            yield code[start : mark.start()], None
            start = mark.end()


def _without_attributes(text: str) -> str:
    parts, position = [], 0
    while found := _ATTRIBUTE.search(text, position):
        parts.append(text[position : found.start()])
        position, depth = found.end(), 1
        while depth and position < len(text):
            depth += {"(": 1, ")": -1}.get(text[position], 0)
            position += 1
    return " ".join([*parts, text[position:]])


def _declare(declaration: str, known: dict[str, CType]) -> None:
    """Adds what a typedef or a struct defines to `known`. A struct's tag is listed as `struct_TAG`."""
    before, brace, rest = declaration.partition("{")
    if brace:
        members, _, after = rest.rpartition("}")
        tag = re.fullmatch(r"(?:typedef )?struct\b\s*(\w*)\s*", before)
        # An attribute may pack it or align it.
        plain = tag and not re.search(r"__attribute|[{:*]", members) and "__attribute" not in after
        name = f"struct_{tag[1] if tag else ''}"
        known[name] = _struct(members, known) if plain else CType(None)
        declaration = f"{before.split()[0]} {name} {_without_attributes(after)}" if before.split() else ""
    if declaration.startswith("typedef "):
        name, ctype = _variable(_without_attributes(declaration).removeprefix("typedef ").split(",")[0], known)
        known[name] = CType(None) if re.search(r"__attribute|\[", declaration) else ctype


def _variable(text: str, known: dict[str, CType]) -> tuple[str, CType]:
    """Reads a declaration such as `__global const real *restrict x`."""
    *words, name = _WORD.findall(re.sub(r"\[.*", "", re.sub(r"\bstruct\s+", "struct_", text))) or [""]
    qualifiers = set(_WORD.findall(text.partition("*")[0])) - {name}  # `*const` says nothing of the data
    core = [word for word in words if not _QUALIFIERS.fullmatch(word)]
    unsigned = "unsigned" in core
    core = [word for word in core if word != "unsigned"] or ["int"]
    base = known.get(core[0]) or _number("u" * unsigned + min(core, key=lambda word: word == "int"))
    stars = text.count("*") + text.count("[") + base.is_pointer
    return name, CType(base.dtype if stars < 2 else None, base.alignment, bool(stars), base.words | qualifiers)


def _number(name: str) -> CType:
    """A scalar or a vector. A vector's lanes are the fields s0, s1 and so on, and one of three has the size of four."""
    if not (found := _NUMBER.fullmatch(name)):
        return CType(None)
    lane = np.dtype(_CODES[found[2]].replace("i", "u") if found[1] else _CODES[found[2]])
    if not found[3]:
        return CType(lane, lane.itemsize)
    count = int(found[3])
    nbytes = (count + count % 2) * lane.itemsize
    names = [f"s{number}" for number in range(count)]
    return CType(np.dtype({"names": names, "formats": [lane] * count, "itemsize": nbytes}), nbytes)


def _struct(members: str, known: dict[str, CType]) -> CType:
    fields: dict[str, tuple[np.dtype, int]] = {}
    end, alignment = 0, 1
    for member in filter(str.strip, members.split(";")):
        _, ctype = _variable(re.sub(r"[,\[].*", "", member), known)
        for declarator in member.split(","):
            found = re.search(r"(\w+)\s*((?:\[[\s(]*\d{1,8}[uU]?[\s)]*\]\s*){0,8})$", declarator, re.ASCII)
            if not found or ctype.dtype is None or ctype.is_pointer or found[1] in fields:
                return CType(None)
            shape = tuple(map(int, re.findall(r"\d+", found[2])))
            start, alignment = end + -end % ctype.alignment, max(alignment, ctype.alignment)
            if not start < (end := start + math.prod(shape) * ctype.dtype.itemsize) <= _MOST_STRUCT_BYTES:
                return CType(None)
            fields[found[1]] = (np.dtype((ctype.dtype, shape)), start)
    if not fields:
        return CType(None)
    formats, offsets = zip(*fields.values(), strict=True)
    nbytes = end + -end % alignment
    return CType(
        np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": nbytes}), alignment
    )
