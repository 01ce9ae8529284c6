"""What a compiler's log says that it vectorized, and what it didn't: clang's, gcc's and Intel's OpenCL runtime's."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PurePath

_ON_A_LOOP = re.compile(r"^(.+?):(\d+):\d+: (?:remark|optimized|missed): +(.*?)\.?(?: \[-Rpass\S*\])?$", re.MULTILINE)
# After a #line directive, clang's remark names the loop's function, and a note that follows names the loop.
_TRUE_PLACE = re.compile(
    r"^.+?(: remark: .*)\n(?: .*\n)*.*could not determine the original source location for (.*)", re.MULTILINE
)
_ON_A_KERNEL = re.compile(r'^Kernel "(\w+)" (was (not|successfully) vectorized.*)', re.MULTILINE)
_DONE = re.compile(
    r"vectorized loop|loop vectorized|(Stores )?SLP vectorized|Vectorized horizontal|basic block.* vectorized"
)
_MISSED = re.compile(r"loop not vectorized$|couldn't vectorize loop|the cost-model indicates that vectorization is not")
_REASON = re.compile(r"(?:loop )?not vectorized: (.*)")


@dataclass(frozen=True)
class Remark:
    """A compiler's remark on vectorizing. Its `place` is a file and a line, or the name of a whole kernel."""

    place: str
    vectorized: bool
    text: str


def read_remarks(log: str, entries: Collection[str]) -> tuple[Remark, ...]:
    """Returns one remark for each place. A loop that was vectorized in any copy of it counts as vectorized."""
    remarks = {
        entry: Remark(entry, outcome == "successfully", f"the kernel {text}")
        for entry, text, outcome in _ON_A_KERNEL.findall(log)
        if entry in entries
    }
    reason, latest = "", None
    for file, line, text in _ON_A_LOOP.findall(_TRUE_PLACE.sub(r"\2\1", log)):
        place = f"{PurePath(file).name}:{line}".removesuffix(":0")  # merged statements have no one line
        if _DONE.match(text):
            if place not in remarks or not remarks[place].vectorized:
                remarks[place] = Remark(place, True, text)
            reason, latest = "", None
        elif _MISSED.match(text):
            latest = remarks.setdefault(place, Remark(place, False, reason or text))
            # clang gives its reason before it names the loop, and gcc after.
            reason, latest = "", latest if text.startswith("couldn't") and not latest.vectorized else None
        elif (found := _REASON.match(text)) and latest:
            remarks[latest.place], latest = replace(latest, text=found[1]), None
        elif found and not reason:
            reason = found[1]
    return tuple(remarks.values())
