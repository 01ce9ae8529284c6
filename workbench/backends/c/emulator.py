"""The emulated Arm CPUs, and the tools that build and run programs for them."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from workbench.backends.c.compiler import FIRST_LINK_LIMIT_S, Compiler, split_linking, zig_compiler
from workbench.backends.c.selection import for_language, uses_openmp
from workbench.backends.host import max_buffer_bytes
from workbench.backends.watchdog import time_limit
from workbench.kernel.bundled import PUBLIC_HEADERS
from workbench.kernel.device import Device
from workbench.kernel.plan import Build, Built
from workbench.measuring.trial import Failure

EMULATOR = "qemu-aarch64"
INSTALL_ADVICE = (
    f"The emulated Arm devices need {EMULATOR} on the PATH (the system package qemu-user) and a compiler for Arm: "
    'the `cpu` extra (pip install ".[cpu]" in a clone) or the system package gcc-aarch64-linux-gnu.'
)
_CROSS_GCC = "aarch64-linux-gnu-gcc"
# Where Arm's C library is on an Arm host, and where Debian's libc6-arm64-cross puts it.
_LIBRARY_ROOTS = ("/", "/usr/aarch64-linux-gnu")
_LOADER = "lib/ld-linux-aarch64.so.1"
# Two threads show a race or a bad share of scratch memory, and a fixed number keeps results portable.
_CORES = 2

_NEON = frozenset({"fp", "asimd", "fphp", "asimdhp", "asimddp"})
_SVE2 = _NEON | {"sve", "sve2", "i8mm", "svei8mm"}


@dataclass(frozen=True)
class _Cpu:
    qemu_cpu: str
    features: frozenset[str]


_CPUS = {
    **{f"qemu-sve{bits}": _Cpu(f"max,sve-default-vector-length={bits // 8}", _SVE2) for bits in (128, 256, 512)},
    "qemu-neon": _Cpu("neoverse-n1", _NEON),
}


def emulated_devices() -> list[Device]:
    compiler = cross_compiler()
    if compiler is None or not shutil.which(EMULATOR):
        return []
    version = subprocess.run([EMULATOR, "--version"], capture_output=True, text=True).stdout.split()[:3]
    return [
        Device(
            name=name,
            kind="emulated",
            driver=f"{compiler.version}; {' '.join(version)}",
            language="c",
            vendor="QEMU",
            compute_units=_CORES,
            max_buffer_bytes=max_buffer_bytes(),
            features=cpu.features,
        )
        for name, cpu in _CPUS.items()
    ]


def cross_compiler() -> Compiler | None:
    """Returns a compiler for Arm, ignoring `CC`. If Arm's C library isn't installed, zig builds one at first use."""
    if zig := zig_compiler():
        return Compiler((*zig.command, f"--target=aarch64-linux-{'gnu' if _library_root() else 'musl'}"))
    return Compiler((_CROSS_GCC,)) if shutil.which(_CROSS_GCC) and _library_root() else None


def target_options(device: Device) -> list[str]:
    """Returns the default options for compiling for an emulated CPU."""
    extensions = "+sve2+i8mm" if "sve" in device.features else ""
    return ["-O3", "-g0", f"-march=armv8.2-a+fp16+dotprod{extensions}"]


def link_program(compiler: Compiler, device: Device, build: Build) -> Built:
    """Builds the kernel, the thread pool and runner.c, as one executable."""
    if compiler.is_zig and uses_openmp(build.flags):
        raise Failure("unsupported", "The compiler for Arm has no OpenMP. Check the kernel without -fopenmp.")
    here, own = Path(__file__).parent, for_language(compiler, build.source.language)
    with tempfile.TemporaryDirectory() as folder:
        code, program = Path(folder, "kernel.o"), Path(folder, "kernel")
        # A kernel's file may have a main() of its own.
        log = own.compile(build, code, ["-c", *target_options(device), "-Dmain=wb_kernel_main"])
        support = [str(here / "runner.c"), str(here / "runtime.c"), f"-I{PUBLIC_HEADERS}", f"-DWB_CORES={_CORES}"]
        linking = ["-O2", "-s", "-o", str(program), "-pthread", *split_linking(build.flags)[1], "-lm"]
        with time_limit(FIRST_LINK_LIMIT_S):
            try:
                log += compiler.run([str(code), *support, *linking], keep_zig_libraries=True)
            except Failure:
                if own == compiler:
                    raise
                # Zig takes minutes to build the C++ library, which most kernels don't need.
                log += own.run([str(code), "-xc", *support, *linking], keep_zig_libraries=True)
        return Built(program.read_bytes(), log)


def emulator_command(device: Device) -> list[str]:
    root = _library_root()
    # The host's own settings for its loader would point the program at libraries of the wrong kind.
    loader = ["-L", root, "-U", "LD_LIBRARY_PATH", "-U", "LD_PRELOAD"] if root else []
    return [EMULATOR, "-cpu", _CPUS[device.name].qemu_cpu, *loader]


def _library_root() -> str | None:
    return next((root for root in _LIBRARY_ROOTS if Path(root, _LOADER).exists()), None)
