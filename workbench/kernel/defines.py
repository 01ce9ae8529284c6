"""How parameters and defines reach a source: as macros, in place of its own macros, or as template arguments."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.kernel.errors import WorkbenchError

Defines = tuple[tuple[str, str], ...]
"""Each macro's head, such as `TILE` or `KERNEL(name)`, and its value."""

MACRO_HEAD = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?", re.ASCII)
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
_DIRECTIVE = re.compile(r"\s*#\s*(\w+)[\s(]*(!?)\s*(?:defined[\s(]*)?(\w*)(.*)")
# An item in a list of flags may hold several, as in ["-DA=1 -DB=2"].
_NEXT_OPTION = re.compile(r"\s+(?=-(?:[DU]|cl-|w\b|Werror))")


def macro_name(head: str) -> str:
    return head.partition("(")[0]


def as_text(values: Mapping[str, Any]) -> dict[str, str]:
    """Returns each value as it is written in the source. Those that are None are left out."""
    texts = {
        name: str(int(value) if isinstance(value, bool | np.bool_) else value).replace("\\\n", " ")
        for name, value in values.items()
        if value is not None
    }
    for name, text in texts.items():
        if re.search(r"[\n\r\0]|\\$", text):
            raise WorkbenchError(f"The value of {name}, {text!r}, must stay on one line to be a define.")
    return texts


def split_defines(flags: Sequence[str]) -> tuple[Defines, tuple[str, ...]]:
    """Returns the macros that `-D` flags define, and the other flags."""
    defines, others = {}, []
    words = (word for flag in flags for word in _NEXT_OPTION.split(flag))
    for word in words:
        if word.startswith(("-D", "-U")):
            head, equals, value = (word[2:].strip() or next(words, "")).partition("=")
            defines[head] = value if equals else "1"
            if word.startswith("-U"):
                del defines[head]
                others.append(f"-U{head}")
        else:
            others.append(word)
    return tuple(defines.items()), tuple(others)


def without_defines(flags: tuple[str, ...], names: Container[str]) -> tuple[str, ...]:
    """Returns the flags without the `-D` of any of these names, so that a parameter or a define takes its place."""
    defines, others = split_defines(flags)
    kept = [f"-D{head}={value}" for head, value in defines if macro_name(head) not in names]
    return flags if len(kept) == len(defines) else (*others, *kept)


def own_definitions(code: Sequence[str]) -> Iterator[tuple[str, range]]:
    """Yields the name and the lines of each `#define` that a parameter should replace. `code` has no comments.

    Two kinds are left alone: a default under `#ifndef NAME`, and an `#undef` and `#define` under some other
    condition, which is how a source overrides a value that it can't use.
    """
    open_tests: list[tuple[str, str]] = []  # for each `#if`: whether it is "ifdef", "ifndef" or "if", and its macro
    previous = ("", "")
    continued = False
    for number, line in enumerate(code):
        found = None if continued else _DIRECTIVE.match(line)
        continued = line.endswith("\\") and (continued or bool(line.strip(" \t\\")))
        if not found:
            continue
        directive, negated, name, rest = found.groups()
        if directive in ("if", "elif") and "defined" in line and not rest.strip(" \t)"):
            directive += "ndef" if negated else "def"
        if directive.startswith(("el", "endif")):
            del open_tests[-1:]
        if directive.startswith(("if", "el")):
            open_tests.append((directive.removeprefix("el"), name))
        elif directive == "define" and previous == ("ifndef", name):
            open_tests[-1] = ("guard", name)
        elif directive == "define" and ("ifndef", name) not in open_tests:
            conditional = any(test[0] != "guard" and test != ("ifdef", name) for test in open_tests)
            if not (conditional and previous == ("undef", name)):
                last = next((at for at in range(number, len(code)) if not code[at].endswith("\\")), number)
                yield name, range(number, last + 1)
        previous = (directive, name)


def with_replaced_definitions(text: str, code: Sequence[str], defines: Defines) -> str:
    """Rewrites the source's own definitions of `defines`, keeping its line numbers. `code` is `code_lines(text)`."""
    given = {macro_name(head): f"#define {head} {value}" for head, value in defines}
    lines = text.split("\n")
    for name, numbers in own_definitions(code):
        if name in given:
            # A comment may end on this line, before the directive.
            start = re.match(r"(?:(?:(?!/\*|#).)*\*/)?", lines[numbers[0]])
            lines[numbers[0] : numbers[-1] + 1] = [
                (start[0] if start else "") + given[name],
                *[""] * (len(numbers) - 1),
            ]
    return "\n".join(lines)


def instantiated(entry: str, values: Mapping[str, str]) -> str:
    """Fills parameters into template arguments: `dot<float, TILE>` becomes `dot<float, 8>`."""
    name, bracket, arguments = entry.partition("<")
    return name + bracket + _IDENTIFIER.sub(lambda word: values.get(word[0], word[0]), arguments)


def template_parameters(text: str) -> frozenset[str]:
    """The names that templates declare and no `#if` tests. A macro of such a name would break the declaration."""
    lists = " ".join(re.findall(r"\btemplate\s*<[^;{(]*", text))
    tested = _IDENTIFIER.findall(" ".join(re.findall(r"^\s*#\s*(?:el)?if.*", text, re.MULTILINE)))
    return frozenset(re.findall(r"[\w.>]\s+(\w+)\s*(?=[,=>])", lists)).difference(tested)
