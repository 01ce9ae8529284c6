"""Pastes a source's headers into its text.

The text identifies the source, and is what an OpenCL driver compiles: being self-contained, it also defeats the
driver's build cache when a header changes. `#line` directives keep the user's line numbers.
"""

import re
from pathlib import Path

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of
from workbench.kernel.snapshot import MAX_SOURCE_BYTES, Snapshot, code_lines, decoded, line_directive

MAX_INCLUDE_DEPTH = 100
MAX_SELF_INCLUDES = 3
# Past this size, a text that only identifies the source has each header once.
_REPEATS_UP_TO_BYTES = 4 << 20

_HEADER_NAME = r"""\s*(?:"([^"]+)"|<([^>]+)>)"""
_INCLUDE = re.compile(rf"\s*#\s*include(_next)?\b(?:{_HEADER_NAME})?")
_HAS_INCLUDE = re.compile(rf"\b__has_include(_next)?\s*\({_HEADER_NAME}\s*\)")
_PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
_BRANCH_END = re.compile(r"\s*#\s*(?:elif|else|endif)")
_GUARD = re.compile(r"\s*#\s*if(?:ndef\s|\s*!\s*defined)[\s(]*(\w+)[\s)]*#\s*define\s+\1\b")
_RAW_BYTE = re.compile("[\udc80-\udcff]")


def source_text(file: Path, content: bytes) -> str:
    """Decodes a source or a header, and refuses one that is not text."""
    if b"\0" in content:
        raise WorkbenchError(f"'{file}' holds zero bytes, as a UTF-16 or binary file does. Save it as UTF-8.")
    return decoded(content)


class IncludePaster:
    """Replaces each `#include` by the header's text, searching as a C compiler does.

    Args:
        snapshot: The source, and where its headers are.
        compiled: Whether the text will be compiled. If not, it need only change whenever the program could.
    """

    def __init__(self, snapshot: Snapshot, *, compiled: bool) -> None:
        self._snapshot = snapshot
        self._compiled = compiled
        self._lines: list[str] = []
        self._open_files: list[Path] = []
        self._pasted_files: set[Path] = set()
        self._once_guards: dict[Path, str] = {}
        self._pasted_bytes = 0

    def pasted(self) -> str:
        """Returns the forced headers and the source, as one text."""
        snapshot = self._snapshot
        for option, name in snapshot.forced:
            start = len(self._lines)
            self._paste(f'#include "{name}"' if self._find(snapshot.main, "", name) else f"#include <{name}>", None)
            if option == "-imacros":
                directives = re.findall(r"^\s*(?:#|//)(?:\\\n|.)*", "\n".join(self._lines[start:]), re.MULTILINE)
                self._lines[start:] = [f"// {option}", *directives]
        self._paste(snapshot.text, snapshot.main)
        if not self._compiled:
            self._note_other_files()
        # A byte that isn't UTF-8 is valid only in a literal, where an octal escape means the same.
        return _RAW_BYTE.sub(lambda byte: f"\\{ord(byte[0]) & 0xFF:o}", "\n".join(self._lines) + "\n")

    def _note_other_files(self) -> None:
        """Adds the files that only the compiler can choose between, such as those of an `#include MACRO`."""
        snapshot = self._snapshot
        snapshot.read_all_reachable()
        folders = snapshot.folders(snapshot.main)
        pasted = {file.resolve() for file in self._pasted_files}
        if others := [file for file in snapshot.files if file.resolve() not in pasted]:
            self._lines.append(f"// {key_of([option for option, _ in snapshot.search])}")
        for file in others:
            places = [file.relative_to(each).parts if file.is_relative_to(each) else () for each in folders]
            # The word "#include" tells `Source.may_use` that it can't see all of the code.
            self._lines.append(f"// #include {key_of(places, snapshot.files[file].hex())}")

    def _paste(self, text: str, file: Path | None) -> None:
        """Pastes a file's text, or with no file, a line that stands for a command-line option."""
        code = code_lines(text)
        if file is None:
            self._paste_line(code[0], self._snapshot.main, 0)
            return
        self._pasted_bytes += len(text)
        if self._pasted_bytes > MAX_SOURCE_BYTES or len(self._open_files) > MAX_INCLUDE_DEPTH:
            raise WorkbenchError(
                f"With '{file.name}' the source passes the limit of {MAX_SOURCE_BYTES >> 20} MiB "
                f"or {MAX_INCLUDE_DEPTH} levels."
            )
        self._open_files.append(file.resolve())
        self._lines.append(f"// {key_of(text)}")  # stands in for the comments, so that every edit counts
        once = any(map(_PRAGMA_ONCE.match, code))
        if once:
            guard = self._once_guards.setdefault(file.resolve(), f"WB_ONCE_{len(self._once_guards)}")
            self._lines += [f"#ifndef {guard}", f"#define {guard}"]
        self._lines.append(line_directive(file, 1))
        for number, line in enumerate(code, start=1):
            # A #line inside a branch that isn't taken is skipped with it.
            if self._paste_line(line, file, number) or (_BRANCH_END.match(line) and not line.endswith("\\")):
                self._lines.append(line_directive(file, number + 1))
        if once:
            self._lines.append("#endif")
        self._open_files.pop()

    def _paste_line(self, line: str, file: Path, number: int) -> bool:
        """Adds a line, or the header that it includes. Returns whether it was a header."""
        include = _INCLUDE.match(line)
        if include and not include[2] and not include[3] and self._compiled:
            raise WorkbenchError(
                f"{file.name}:{number}: an #include of a macro can't be followed. Choose between files with #if."
            )
        header = include and self._find(file, *include.groups())
        if not header:
            if "__has_include" in line:
                line = _HAS_INCLUDE.sub(lambda test: "1" if self._find(file, *test.groups()) else test[0], line)
            self._lines.append("" if _PRAGMA_ONCE.match(line) else line)
            return False
        repeated = header in self._pasted_files and self._pasted_bytes > _REPEATS_UP_TO_BYTES
        if repeated and not self._compiled:
            return True
        self._pasted_files.add(header)
        text = source_text(header, self._snapshot.files[header])
        depth = self._open_files.count(header.resolve())
        if depth > MAX_SELF_INCLUDES:
            self._lines.append(f"#error a file may include itself at most {MAX_SELF_INCLUDES} levels deep")
        elif not depth or (self._compiled and not _is_guarded(code_lines(text))):
            self._paste(text, header)
        return True

    def _find(self, file: Path, is_next: str | None, quoted: str | None, bracketed: str | None = None) -> Path | None:
        """The header that a directive in `file` names, or None if it is left to the compiler."""
        if not (name := quoted or bracketed):
            return None
        found = self._snapshot.matches(name, self._snapshot.folders(file if quoted and not is_next else None))
        if is_next:
            listed = list(found)
            return next(iter(listed[listed.index(file) + 1 if file in listed else 0 :]), None)
        return next(found, None)


def _is_guarded(code: list[str]) -> bool:
    """Whether including a file a second time adds nothing, because of `#pragma once` or an include guard."""
    if any(map(_PRAGMA_ONCE.match, code)):
        return True
    depth = 0
    for number, line in enumerate(code if _GUARD.match("\n".join(code)) else ()):
        if depth == 1 and _BRANCH_END.match(line):
            return "endif" in line and not "".join(code[number + 1 :]).strip()
        depth += bool(re.match(r"\s*#\s*if", line)) - bool(re.match(r"\s*#\s*endif", line))
    return False
