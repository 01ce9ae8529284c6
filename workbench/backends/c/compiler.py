"""The C compiler: `CC` if set, else ziglang, else `cc`."""

import importlib.util
import os
import platform
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from workbench.backends.build_log import build_failure
from workbench.backends.c.caller import caller_complaint
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import LINKED, HeaderSearch, split_flags
from workbench.kernel.inspection import Inspection
from workbench.kernel.plan import Build, Built
from workbench.measuring.trial import Failure

# The headers that these lead to are in the source's snapshot, so the compiler doesn't see the variables.
_SEARCH_VARIABLES = {"CPATH": "-I", "C_INCLUDE_PATH": "-isystem"}


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]

    @property
    def is_zig(self) -> bool:
        return any(Path(word).name in ("zig", "ziglang") for word in self.command)

    @cached_property
    def version(self) -> str:
        """With the options in `CC`, which change the code as much as the version does."""
        answer = self.run(["--version"]).partition("\n")[0]
        return " ".join([answer, *(word for word in self.command if word.startswith("-"))])

    @property
    def native_options(self) -> list[str]:
        tuning = "-march=native" if platform.machine() == "x86_64" and not self.is_zig else "-mcpu=native"
        return ["-O3", "-g0", "-fPIC", tuning]

    def assembly(self, build: Build, options: Sequence[str]) -> Inspection:
        with tempfile.TemporaryDirectory() as folder:
            source, listing = source_arguments(build, folder), Path(folder, "kernel.s")
            quiet = ["-Wno-unused-command-line-argument"] if self.is_zig else []  # about a -c that zig adds itself
            log = self.run(["-S", *source, "-o", str(listing), *quiet, *options, *command_line_options(build)])
            return Inspection(build_log=log.strip(), code=listing.read_text(errors="replace"), resources={})

    def shared_library(self, build: Build) -> Built:
        with tempfile.TemporaryDirectory() as folder:
            source, code, library = source_arguments(build, folder), Path(folder, "kernel.o"), Path(folder, "kernel.so")
            options = [*self.native_options, *command_line_options(build)]
            # The kernel's own functions must win over those of the same name in the worker's libraries.
            linking = ["-shared", "-Wl,-Bsymbolic", "-o", str(library)]
            if self.is_zig:
                # Zig would spend many seconds building a libc. The worker's own serves when the library loads.
                libraries = [flag for flag in build.flags if flag.startswith(("-l", "-L", "-Wl,")) and flag != "-lm"]
                log = self.run(["-c", *source, "-o", str(code), *options])
                log += self.run([str(code), "-nostdlib", *linking, *libraries])
            else:
                log = self.run([*source, *linking, *options, "-lm"])
            return Built(library.read_bytes(), log)

    def run(self, arguments: Sequence[str]) -> str:
        """Returns what the compiler printed, or raises it as a failure."""
        done = subprocess.run(
            [*self.command, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env={name: value for name, value in os.environ.items() if name not in _SEARCH_VARIABLES},
        )
        if done.returncode < 0:
            raise Failure("crashed", f"The compiler died: {signal.strsignal(-done.returncode)}. {done.stdout}")
        if done.returncode and (complaint := caller_complaint(done.stdout)):
            raise Failure(
                "build_error",
                f"The entry point or args don't fit the C source: {complaint}. "
                "Check the entry point's name, and list its arguments in order, with their types.",
                bad_arguments=True,
            )
        if done.returncode:
            raise build_failure(done.stdout)
        return done.stdout


def source_arguments(build: Build, folder: str) -> list[str]:
    """Writes the source and its headers into `folder`, and returns the arguments that compile them."""
    return build.source.snapshot.write_tree(Path(folder, "tree"), "wb-kernel.c", build.epilogue)


def search_from_environment() -> HeaderSearch:
    """Returns the header options in `CC`, `CPATH` and `C_INCLUDE_PATH`."""
    listed = ((option, os.environ.get(variable)) for variable, option in _SEARCH_VARIABLES.items())
    folders = ((option, str(Path(each).resolve())) for option, value in listed if value for each in value.split(":"))
    in_command = (each for each in split_flags(os.environ.get("CC"))[1] if each[0] != LINKED)
    return (*in_command, *folders)


def command_line_options(build: Build) -> list[str]:
    return [*(f"-D{name}={value}" for name, value in build.defines), *build.flags]


@cache
def find_compiler() -> Compiler | None:
    if chosen := split_flags(os.environ.get("CC"))[0]:
        compiler = Compiler(chosen)
        try:
            compiler.run(["--version"])
        except (OSError, Failure) as error:
            raise WorkbenchError(f"CC is '{os.environ['CC']}', which doesn't run ({error}). Fix or unset it.") from None
        return compiler
    return zig_compiler() or (Compiler(("cc",)) if shutil.which("cc") else None)


def zig_compiler() -> Compiler | None:
    if (ziglang := importlib.util.find_spec("ziglang")) and ziglang.origin:
        return Compiler((str(Path(ziglang.origin).with_name("zig")), "cc"))
    return None
