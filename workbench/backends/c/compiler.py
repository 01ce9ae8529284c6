"""The C compiler: `CC` if set, else the clang inside ziglang, else `cc`."""

import importlib.util
import os
import platform
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import dropwhile, pairwise
from pathlib import Path

from workbench.backends.build_log import build_failure
from workbench.backends.c.caller import caller_complaint
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import LINKED, HeaderSearch, split_flags
from workbench.kernel.inspection import Inspection
from workbench.kernel.keys import without_paths
from workbench.kernel.plan import Build, Built
from workbench.measuring.trial import Failure

# The headers that these lead to are in the source's snapshot, so the compiler doesn't see the variables.
_SEARCH_VARIABLES = {"CPATH": "-I", "C_INCLUDE_PATH": "-isystem"}
_FOR_THE_LINKER = re.compile(r"-[lL].*|-Wl,.*|-Xlinker|[^-].*\.(o|a|so[.\d]*)")
_ON_X86 = platform.machine() == "x86_64"


@dataclass(frozen=True)
class Compiler:
    """A C compiler's command line.

    `zig cc` rewrites flags (every -O level becomes -O2 or -O0) and caches each object for good. So with zig, kernels
    are compiled by its clang directly, against the headers that `zig cc` would use, and `zig cc` only links.
    """

    command: tuple[str, ...]

    @property
    def is_zig(self) -> bool:
        return "cc" in self.command and any(Path(word).name in ("zig", "ziglang") for word in self.command)

    @cached_property
    def version(self) -> str:
        """Its version, and the options in `CC`, which change the code as much."""
        answer = self.run(["--version"]).partition("\n")[0]
        options = dropwhile(lambda word: not word.startswith("-"), self.command)
        return " ".join([answer, *(["(ziglang)"] if self.is_zig else []), *map(without_paths, options)])

    def native_options(self, build: Build) -> list[str]:
        """The default options, which the build's own flags follow and override."""
        chosen = any(flag.startswith(("-march=", "-mcpu=")) for flag in (*self.command, *build.flags))
        return ["-O3", "-g0", "-fPIC", *([] if chosen else ["-march=native" if _ON_X86 else "-mcpu=native"])]

    def compile(self, build: Build, output: Path, options: Sequence[str]) -> str:
        """Compiles a copy of the source's files, made beside `output`, and returns the compiler's log."""
        tree = output.with_name("tree")
        source = build.source.snapshot.write_tree(tree, "wb-kernel.c", build.epilogue)
        defines = (f"-D{name}={value}" for name, value in build.defines)
        flags = list(build.flags) if "-shared" in options else split_linking(build.flags)[0]
        arguments = [*source, "-o", str(output), *options, *defines, *flags, *(["-lm"] if "-shared" in options else [])]
        if not self.is_zig:
            return self.run(arguments)
        position = self.command.index("cc")
        clang = Compiler((*self.command[:position], "clang", *self.command[position + 1 :]))
        if _ON_X86 and not any("aarch64" in word for word in self.command):  # zig's name for x86's -march
            arguments = [re.sub(r"^-mcpu=(?=\w+$)", "-march=", word) for word in arguments]
        return clang.run([*arguments, *self._zig_target_options])

    def assembly(self, build: Build, options: Sequence[str]) -> Inspection:
        with tempfile.TemporaryDirectory() as folder:
            listing = Path(folder, "kernel.s")
            log = self.compile(build, listing, ["-S", *options])
            return Inspection(build_log=log.strip(), code=listing.read_text(errors="replace"), resources={})

    def shared_library(self, build: Build) -> Built:
        with tempfile.TemporaryDirectory() as folder:
            code, library = Path(folder, "kernel.o"), Path(folder, "kernel.so")
            # The kernel's own functions must win over those of the same name in the worker's libraries.
            linking = ["-shared", "-Wl,-Bsymbolic"]
            if self.is_zig:
                # Zig would spend many seconds building a libc. The worker's own serves when the library loads.
                libraries = [flag for flag in split_linking(build.flags)[1] if flag != "-lm"]
                log = self.compile(build, code, ["-c", *self.native_options(build)])
                arguments = [str(code), "-nostdlib", *linking, "-o", str(library), *libraries]
                log += self.run(arguments, keep_zig_libraries=True)
            else:
                log = self.compile(build, library, [*linking, *self.native_options(build)])
            return Built(library.read_bytes(), log)

    def run(self, arguments: Sequence[str], *, keep_zig_libraries: bool = False) -> str:
        """Returns what the compiler printed, or raises it as a `Failure`.

        Args:
            arguments: What follows the command.
            keep_zig_libraries: Keep the libraries that zig builds once for a target in the user's cache. All else that
                it caches goes to the worker's temporary folder.
        """
        variables = {name: value for name, value in os.environ.items() if name not in _SEARCH_VARIABLES}
        variables["ZIG_LOCAL_CACHE_DIR"] = str(Path(tempfile.gettempdir(), f"zig-cache-{os.getuid()}"))
        if not keep_zig_libraries:
            variables["ZIG_GLOBAL_CACHE_DIR"] = variables["ZIG_LOCAL_CACHE_DIR"]
        done = subprocess.run(
            [*self.command, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=variables,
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

    @cached_property
    def _zig_target_options(self) -> list[str]:
        """The target and the system headers that `zig cc` gives its clang."""
        report = self.run(["-E", "-v", "-xc", os.devnull])
        listed = re.search(r"<\.\.\.> search starts here:\n(.*?)\nEnd of search list", report, re.DOTALL)
        target = re.search(r"^Target: (\S+)", report, re.MULTILINE)
        if not listed or not target:
            raise WorkbenchError(f"This zig doesn't list its headers as expected: {report[-300:]}. Set CC to gcc.")
        folders = (word for folder in listed[1].splitlines() for word in ("-isystem", folder.strip()))
        versions = ("-D" + each for each in re.findall(r"__GLIBC_MINOR__=\d+", report)[:1])
        return [f"--target={target[1]}", "--no-default-config", "-nostdinc", *versions, *folders]


def split_linking(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the flags for the compiler, and those for the linker."""
    groups: tuple[list[str], list[str]] = ([], [])
    for before, flag in pairwise(["", *flags]):
        groups[before in ("-l", "-L", "-Xlinker") or bool(_FOR_THE_LINKER.fullmatch(flag))].append(flag)
    return groups


def search_from_environment() -> HeaderSearch:
    """Returns the header options in `CC`, `CPATH` and `C_INCLUDE_PATH`."""
    listed = ((option, os.environ.get(variable)) for variable, option in _SEARCH_VARIABLES.items())
    folders = ((option, str(Path(each).resolve())) for option, value in listed if value for each in value.split(":"))
    in_command = (each for each in split_flags(os.environ.get("CC"))[1] if each[0] != LINKED)
    return (*in_command, *folders)


@cache
def find_compiler() -> Compiler | None:
    """Returns the compiler for this CPU, if there is one."""
    if chosen := split_flags(os.environ.get("CC"))[0]:
        compiler = Compiler(chosen)
        try:
            compiler.run(["--version"])
        except (OSError, Failure) as error:
            raise WorkbenchError(f"CC is '{os.environ['CC']}', which doesn't run ({error}). Fix or unset it.") from None
        return compiler
    return zig_compiler() or (Compiler(("cc",)) if shutil.which("cc") else None)


def zig_compiler() -> Compiler | None:
    """Returns the compiler of the `ziglang` package, if that is installed."""
    if (ziglang := importlib.util.find_spec("ziglang")) and ziglang.origin:
        return Compiler((str(Path(ziglang.origin).with_name("zig")), "cc"))
    return None
