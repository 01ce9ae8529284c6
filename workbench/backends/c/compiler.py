"""Runs a C or C++ compiler. The C compiler is `CC` if set, else the clang inside ziglang, else `cc`."""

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
from workbench.backends.c.caller import CALLER_NAME, caller_complaint, further_options
from workbench.backends.watchdog import time_limit
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import LINKED, HeaderSearch, split_flags
from workbench.kernel.inspection import Inspection
from workbench.kernel.keys import without_paths
from workbench.kernel.language import language_named
from workbench.kernel.plan import Build, Built
from workbench.measuring.trial import Failure

# The headers that these lead to are in the source's snapshot, so the compiler doesn't see the variables.
_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# Zig's first link against a library on a machine builds that library, which is no fault of the kernel's.
FIRST_LINK_LIMIT_S = 900
_LIBCXX_SYMBOL = re.compile(rb"\0_Z\w*St3__1")
_FOR_THE_LINKER = re.compile(r"-[lL].*|-Wl,.*|-Xlinker|[^-].*\.(o|a|so[.\d]*)")
_ON_X86 = platform.machine() == "x86_64"


@dataclass(frozen=True)
class Compiler:
    """A compiler's command line.

    `zig cc` rewrites flags (every -O level becomes -O2 or -O0) and caches each object for good. So with zig, kernels
    are compiled by its clang directly, against the headers that `zig cc` would use, and `zig cc` only links.
    """

    command: tuple[str, ...]

    @property
    def is_zig(self) -> bool:
        return self._zig_mode is not None

    @cached_property
    def _zig_mode(self) -> str | None:
        after_zig = (mode for word, mode in pairwise(self.command) if Path(word).name in ("zig", "ziglang"))
        return next((mode for mode in after_zig if mode in ("cc", "c++")), None)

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
        main_name = "wb-kernel" + language_named(build.source.language).suffixes[0]
        source = build.source.snapshot.write_tree(tree, main_name, build.epilogue, build.replacing)
        defines = (f"-D{name}={value}" for name, value in build.defines)
        flags = list(build.flags) if "-shared" in options else split_linking(build.flags)[0]
        arguments = [*source, "-o", str(output), *options, *defines, *flags, *(["-lm"] if "-shared" in options else [])]
        further: set[str] = set()
        while True:
            try:
                return self._run_front_end([*arguments, *sorted(further)])
            except Failure as failure:
                if (more := further_options(failure.build_log, build.epilogue)) <= further:
                    raise
                further |= more

    def _run_front_end(self, arguments: Sequence[str]) -> str:
        if not self._zig_mode:
            return self.run(arguments)
        position = self.command.index(self._zig_mode)
        clang = Compiler((*self.command[:position], "clang", *self.command[position + 1 :]))
        if _ON_X86 and not any("aarch64" in word for word in self.command):  # zig's name for x86's -march
            arguments = [re.sub(r"^-mcpu=(?=\w+$)", "-march=", word) for word in arguments]
        return clang.run([*arguments, *self._zig_target_options])

    def assembly(self, build: Build, options: Sequence[str]) -> Inspection:
        with tempfile.TemporaryDirectory() as folder:
            listing = Path(folder, "kernel.s")
            log = self.compile(build, listing, ["-S", *self._remark_options, *options])
            return Inspection(build_log=log.strip(), code=listing.read_text(errors="replace"), resources={})

    def shared_library(self, build: Build) -> Built:
        with tempfile.TemporaryDirectory() as folder:
            code, library = Path(folder, "kernel.o"), Path(folder, "kernel.so")
            # The kernel's own functions must win over those of the same name in the worker's libraries.
            linking = ["-shared", "-Wl,-Bsymbolic"]
            if build.source.language != "c":
                # An exported static variable of a template would be shared between configurations.
                Path(folder, "exports").write_text(f"{{ global: {CALLER_NAME}; local: *; }};")
                linking += [f"-Wl,--version-script={folder}/exports", "-s"]
            if self.is_zig:
                # Zig would spend many seconds building a libc. The worker's own serves when the library loads.
                libraries = [flag for flag in split_linking(build.flags)[1] if flag != "-lm"]
                log = self.compile(build, code, ["-c", *self.native_options(build)])
                linking = [str(code), *linking, "-o", str(library), *libraries]
                log += self.run([*linking, "-nostdlib"], keep_zig_libraries=True)
                # The worker's libstdc++ has `new` and exceptions, but not the compiled parts of libc++, such as string.
                if _LIBCXX_SYMBOL.search(library.read_bytes()):
                    with time_limit(FIRST_LINK_LIMIT_S):
                        self.run([*linking, "-O2"], keep_zig_libraries=True)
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
        variables["LC_ALL"] = "C"  # the messages are parsed
        variables["ZIG_LOCAL_CACHE_DIR"] = str(Path(tempfile.gettempdir(), f"zig-cache-{os.getuid()}"))
        if not keep_zig_libraries:
            variables["ZIG_GLOBAL_CACHE_DIR"] = variables["ZIG_LOCAL_CACHE_DIR"]
        try:
            done = subprocess.run(
                [*self.command, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                env=variables,
            )
        except OSError as error:
            raise WorkbenchError(f"The compiler {self.command[0]} doesn't run: {error.strerror}.") from None
        if done.returncode < 0:
            raise Failure("crashed", f"The compiler died: {signal.strsignal(-done.returncode)}. {done.stdout}")
        if done.returncode and (complaint := caller_complaint(done.stdout)):
            failure = Failure(
                "build_error",
                f"The entry point or args don't fit the source: {complaint}. "
                "Check the entry point's name, and list its arguments in order, with their types. "
                "A struct by value is np.array(fields, dtype)[()].",
                bad_arguments=True,
            )
            failure.build_log = done.stdout
            raise failure
        if done.returncode:
            raise build_failure(done.stdout)
        return done.stdout

    @property
    def _remark_options(self) -> list[str]:
        """The options that make it say which loops it vectorized, and why not the others."""
        if re.search(r"clang|DPC\+\+", self.version):
            return ["-Rpass=vectorize", "-Rpass-missed=loop-vectorize", "-Rpass-analysis=loop-vectorize"]
        return ["-fopt-info-vec-optimized-missed"] if re.search(r"(cc|[gc]\+\+)\S* \(", self.version) else []

    @cached_property
    def _zig_target_options(self) -> list[str]:
        """The target and the system headers that `zig cc` gives its clang."""
        report = self.run(["-E", "-v", "-O2", "-xc++" if self._zig_mode == "c++" else "-xc", os.devnull])
        listed = re.search(r"<\.\.\.> search starts here:\n(.*?)\nEnd of search list", report, re.DOTALL)
        target = re.search(r"^Target: (\S+)", report, re.MULTILINE)
        if not listed or not target:
            raise WorkbenchError(f"This zig doesn't list its headers as expected: {report[-300:]}. Set CC to gcc.")
        folders = (word for folder in listed[1].splitlines() for word in ("-isystem", folder.strip()))
        versions = (
            "-D" + each for each in sorted(set(re.findall(r"\b(?:__GLIBC_MINOR__|_LIBCPP\w+)(?:=\w+)?", report)))
        )
        return [f"--target={target[1]}", "--no-default-config", "-nostdinc", *versions, *folders]


def split_linking(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the flags for the compiler, and those for the linker."""
    groups: tuple[list[str], list[str]] = ([], [])
    for before, flag in pairwise(["", *flags]):
        groups[before in ("-l", "-L", "-Xlinker") or bool(_FOR_THE_LINKER.fullmatch(flag))].append(flag)
    return groups


def search_from_environment(command_variable: str, path_variable: str) -> HeaderSearch:
    """Returns the header options in `CC` or `CXX`, in `CPATH`, and in the language's own variable like it."""
    listed = (("-I", os.environ.get("CPATH")), ("-isystem", os.environ.get(path_variable)))
    folders = ((option, str(Path(each).resolve())) for option, value in listed if value for each in value.split(":"))
    in_command = (each for each in split_flags(os.environ.get(command_variable))[1] if each[0] != LINKED)
    return (*in_command, *folders)


def find_compiler() -> Compiler | None:
    """Returns the C compiler for this CPU, if there is one."""
    return named_in("CC") or zig_compiler() or (Compiler(("cc",)) if shutil.which("cc") else None)


def named_in(variable: str) -> Compiler | None:
    """Returns the compiler that an environment variable names, if it is set."""
    return _working(variable, os.environ[variable]) if os.environ.get(variable, "").strip() else None


@cache
def _working(variable: str, command: str) -> Compiler:
    compiler = Compiler(split_flags(command)[0])
    try:
        compiler.run(["--version"])
    except (WorkbenchError, Failure) as error:
        raise WorkbenchError(f"{variable} is '{command}', which doesn't run ({error}). Fix or unset it.") from None
    return compiler


@cache
def zig_compiler() -> Compiler | None:
    """Returns the compiler of the `ziglang` package, if that is installed."""
    if (ziglang := importlib.util.find_spec("ziglang")) and ziglang.origin:
        return Compiler((str(Path(ziglang.origin).with_name("zig")), "cc"))
    return None
