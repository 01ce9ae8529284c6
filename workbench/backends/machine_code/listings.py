"""Reduces a compiler's output to the code that a plan runs, in a form that is equal for equal machine code.

Comments, addresses, padding and unused functions go, and labels are numbered afresh. Constants stay.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.backends.c.caller import CALLER_NAME
from workbench.backends.machine_code.instruction_mix import BRANCH, kind_of
from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Call

_WORD = re.compile(r"[\w.$]+")
_LOCAL_LABEL = re.compile(r"(?<![\w.])\.L[\w.$]*|\$L__\w+")
_NEVER_FALLS_THROUGH = re.compile(r"(jmpq?|b|br|retq?|BRA|EXIT|bra|bra\.uni)( |$)")
_PADDING = re.compile(r"(data16 |cs )*nop|xchg %ax,%ax|endbr64")
_DATA = re.compile(r"\.(\d?byte|short|hword|value|word|long|xword|dword|quad|octa|zero|space|ascii|asciz|string) ")
_FOR_DEBUGGERS = re.compile(r"\.(debug|note|eh_frame|gcc_except)")


@dataclass(frozen=True)
class Loop:
    """An innermost loop: how many loops hold it, and the count of each kind of instruction in it."""

    depth: int
    mix: Counter[str]


@dataclass(frozen=True)
class Listing:
    """`lines` has labels, which end in a colon; data, which start with a dot; and instructions."""

    architecture: str
    lines: tuple[str, ...]

    @cached_property
    def mix(self) -> Counter[str]:
        return Counter(filter(None, self._kinds))

    @cached_property
    def loops(self) -> list[Loop]:
        """Finds each loop by its branch back to an earlier label."""
        labels: dict[str, int] = {}
        ends: dict[int, int] = {}
        for at, (line, kind) in enumerate(zip(self.lines, self._kinds, strict=True)):
            if line.endswith(":") and _LOCAL_LABEL.match(line):
                labels[line[:-1]] = at
            elif kind == BRANCH and (target := _LOCAL_LABEL.search(line)) and target[0] in labels:
                ends |= {labels[target[0]]: at} if self._leads_to(labels[target[0]], at) else {}
        return [
            Loop(
                sum(a < start and end <= b for a, b in ends.items()),
                Counter(filter(None, self._kinds[start : end + 1])),
            )
            for start, end in ends.items()
            if not any(start < a and b <= end for a, b in ends.items())
        ]

    def _leads_to(self, start: int, end: int) -> bool:
        """Whether control can pass from one line to a later one. If not, a branch back is only a matter of layout."""
        reached, targets = True, set()
        for line in self.lines[start:end]:
            reached = reached or line[:-1] in targets
            if reached:
                targets.update(_LOCAL_LABEL.findall(line))
                reached = not _NEVER_FALLS_THROUGH.match(line)
        return reached

    @cached_property
    def _kinds(self) -> list[str | None]:
        # With a frame pointer, x86 code reaches its stack through that register too.
        framed = any(re.fullmatch(r"movq? %rsp, ?%rbp", line) for line in self.lines)
        return [
            None
            if line.endswith(":") or line.startswith((".", "{", "}"))
            else kind_of(line.replace("(%rbp", "(%rsp") if framed else line, self.architecture)
            for line in self.lines
        ]


def read_listing(inspection: Inspection, calls: Sequence[Call]) -> Listing | None:
    """Reads SASS, PTX, assembly or objdump's output. Returns None if it finds no code of these calls."""
    code = inspection.code
    if inspection.sass:
        return Listing("SASS", _renumbered([*_sass(inspection.sass, calls), *_gpu_constants(inspection)]))
    if re.search(r"^\.version \d", code, re.MULTILINE):
        return Listing("PTX", _renumbered(_ptx(code)))
    if "file format elf" in code[:1000]:
        lines = list(_objdump(code, calls))
    else:
        symbols = _symbols(code)
        entries = [CALLER_NAME] if CALLER_NAME in symbols else [call.entry for call in calls]
        lines = _reachable(symbols, [name for name in entries if name in symbols])
    if not lines:
        return None
    return Listing("x86-64" if any(re.search(r"%[re][a-z\d]", line) for line in lines) else "Arm", _renumbered(lines))


def _tidy(line: str) -> str:
    """One line without its comment, its address or its spacing."""
    if not re.match(r"\s*\.(ascii|asciz|string)", line):
        line = re.sub(r"/\*.*?\*/|//.*|(^|\s)#(\s.*|$)|^#\w+|;\s*$", "", line)
    return " ".join(line.split())


def _ptx(code: str) -> list[str]:
    return [line for line in map(_tidy, code.splitlines()) if line and not line.startswith((".loc ", ".file", ".reg"))]


def _sass(sass: str, calls: Sequence[Call]) -> Iterator[str]:
    """The entry points' sections, which hold the functions that they call."""
    sections = dict(re.findall(r"^\.text\.(\S+):$(.*?)(?=^\s*\.section|\Z)", sass, re.DOTALL | re.MULTILINE))
    for entry in dict.fromkeys(call.entry for call in calls):
        plain = re.sub(r"<.*", "", entry).rpartition(":")[2]
        for name in [entry] if entry in sections else [name for name in sections if f"{len(plain)}{plain}" in name]:
            yield f"{entry}:"
            lines = (_tidy(line).replace(name, "entry") for line in sections[name].splitlines())
            yield from (line for line in lines if line.endswith(":") or (line and line[0] != "." and line != "NOP"))


def _gpu_constants(inspection: Inspection) -> Iterator[str]:
    """SASS names its constants by address, so their values come from the PTX: arrays, and literals in bank 2."""
    yield from (line for line in _ptx(inspection.code) if re.match(r"(\.\w+ )?\.(const|global) .*=", line))
    if "c[0x2]" in inspection.sass:
        yield from (
            f".quad {each}"
            for each in re.findall(r"\b(?:0[df][0-9A-F]{8,}|\d{6,})\b", "\n".join(_ptx(inspection.code)))
        )


def _symbols(code: str) -> dict[str, list[str]]:
    """The lines of each function and constant in assembly."""
    symbols: dict[str, list[str]] = {}
    lines: list[str] = []
    section = ".text"
    for line in map(_tidy, code.splitlines()):
        if found := re.match(r'\.section "?([^", ]+)|(\.text|\.data|\.bss)$', line):
            section, lines = found[1] or found[2], [] if "text" not in (found[1] or found[2]) else lines
        elif _FOR_DEBUGGERS.match(section):
            continue
        elif alias := re.fullmatch(r"\.set ([\w.$]+), ?(.*)", line):
            symbols[alias[1]] = [line]
            if alias[2].startswith(". +"):  # an anchor, through which gcc reaches all the data that follow
                lines = symbols[alias[1]]
        elif line.endswith(":") and not ("text" in section and _LOCAL_LABEL.match(line)):
            anchor = next((name for name, own in symbols.items() if own is lines and "ANCHOR" in name), None)
            symbols[line[:-1]] = lines = lines if anchor else []
            lines.append(line)
        elif line and (line.endswith(":") or _DATA.match(line) or not (line[0] == "." or _PADDING.match(line))):
            lines.append(line)
    return symbols


def _reachable(symbols: dict[str, list[str]], roots: Sequence[str]) -> list[str]:
    """The lines of the roots, and of all that they name. The roots' own names don't count."""
    found = list(dict.fromkeys(roots))
    for name in found:
        words = (word.lstrip("$") for line in symbols[name] for word in _WORD.findall(line))
        found += [word for word in dict.fromkeys(words) if word in symbols and word not in found]
    distinct = {id(symbols[name]): symbols[name] for name in found}
    return [line for lines in distinct.values() for line in lines]


def _objdump(code: str, calls: Sequence[Call]) -> Iterator[str]:
    """PoCL has a library for each entry point and work-group size. It runs the function that ends in _workgroup."""
    libraries = dict(
        re.findall(r"([^/\s]+/[^/\s]+)/[^/\s]+: +file format(.*?)(?=^\S+: +file format|\Z)", code, re.S | re.M)
    )
    for entry, size in dict.fromkeys((call.entry, call.local_size) for call in calls):
        own = [name for name in libraries if name.startswith(f"{entry}/")]
        sized = f"{entry}/{'-'.join(map(str, (*(size or ()), 1, 1)[:3]))}"
        text = libraries.get(
            next((name for name in own if f"{name}-".startswith(f"{sized}-")), min(own, default="")), ""
        )
        for name, body in re.findall(r"^\w+ <(\S+)>:\n(.*?)(?=\n\n|\Z)", text, re.S | re.M):
            if name not in (f"_pocl_kernel_{entry}", f"_pocl_kernel_{entry}_workgroup_fast"):
                yield from _with_labels(name, body)
        yield from (
            f".byte {''.join(row.split())}" for row in re.findall(r"^ [0-9a-f]{4,} ([0-9a-f ]{35})", text, re.M)
        )


def _with_labels(name: str, body: str) -> Iterator[str]:
    """A disassembled function, with labels in place of the addresses that it names."""
    yield f"{name}:"
    place = re.compile(rf"([0-9a-f]+) <{re.escape(name)}(?:\+0x[0-9a-f]+)?>")
    targets = set(place.findall(body))
    for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)", body, re.MULTILINE):
        if address in targets:
            yield f".L{address}:"
        text = re.sub(r"-?0x[0-9a-f]+\(%rip\)(.*?)# ([0-9a-f]+) .*", r"0x\2(%rip)\1", text)
        if not _PADDING.match(line := _tidy(re.sub(r"[0-9a-f]+ (<.*>)", r"\1", place.sub(r".L\1", text)))):
            yield line


def _renumbered(lines: Sequence[str]) -> tuple[str, ...]:
    """Drops the local labels that nothing names, and numbers the rest in order."""
    named = {label for line in lines if not line.endswith(":") for label in _LOCAL_LABEL.findall(line)}
    numbers: dict[str, str] = {}
    return tuple(
        _LOCAL_LABEL.sub(lambda label: numbers.setdefault(label[0], f".L{len(numbers)}"), line)
        for line in lines
        if not (line.endswith(":") and _LOCAL_LABEL.fullmatch(line[:-1]) and line[:-1] not in named)
    )
