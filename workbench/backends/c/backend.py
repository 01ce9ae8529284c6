"""The C back end's language, devices and capabilities."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from workbench.backends.backend import Backend
from workbench.backends.c.caller import c_caller, cpp_caller
from workbench.backends.c.compiler import search_from_environment
from workbench.backends.c.emulated import EmulatedDriver
from workbench.backends.c.emulator import INSTALL_ADVICE, emulated_devices
from workbench.backends.c.native import NativeDriver, native_devices
from workbench.backends.c.selection import CPP, native_compiler, uses_openmp
from workbench.backends.ceilings import STEPS, copy_arguments, multiply_add_arguments
from workbench.backends.driver import Driver
from workbench.backends.variables import restore_variables
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import HeaderSearch
from workbench.kernel.kernel import Kernel, Launch
from workbench.kernel.language import Language
from workbench.kernel.plan import Call, Slot
from workbench.kernel.source import Source
from workbench.kernel.space import Space

_MULTIPLY_ADD_CHAINS = 12  # as in ceilings.c


class _Compiled(Language):
    """What C and C++ have in common."""

    resolves_includes = True

    def check_launch(self, launch: Launch) -> None:
        if (launch.global_size, launch.local_size) != (None, None):
            raise WorkbenchError(f"{launch.entry} is a {self.title} function: leave out global_size and local_size.")

    def other_compiler(self, flags: Sequence[str]) -> str:
        if self.name != CPP and not uses_openmp(flags):
            return ""
        try:
            return native_compiler(self.name, flags).version
        except WorkbenchError:
            return ""  # the build reports it, unless that happens on a machine that has the compiler


class Cpp(_Compiled):
    name = CPP
    title = "C++"
    magic = "cpp"
    suffixes = (".cpp", ".cc", ".cxx")
    has_templates = True

    def implicit_search(self) -> HeaderSearch:
        return search_from_environment("CXX", "CPLUS_INCLUDE_PATH")

    def epilogue(self, slots: Sequence[Slot], calls: Sequence[Call]) -> str:
        return cpp_caller(slots, calls)


class C(_Compiled, Backend):
    name = "c"
    title = "C"
    suffixes = (".c",)
    kinds = ("native",)
    has_device_clock = False
    dialects = (Cpp(),)
    has_static_variables = True
    discovery_variables = ("CC", "CXX", "PATH")
    result_variables = (
        r"(G?OMP|KMP|OPENBLAS|MKL|BLIS|QEMU|NIX_CFLAGS)_.*"
        "|CXX|CCC_OVERRIDE_OPTIONS|COMPILER_PATH|GCC_EXEC_PREFIX|GLIBC_TUNABLES|LD_PRELOAD"
    )
    install_advice = 'No C compiler was found. Install the `cpu` extra (pip install ".[cpu]" in a clone), or set CC.'

    def implicit_search(self) -> HeaderSearch:
        return search_from_environment("CC", "C_INCLUDE_PATH")

    def epilogue(self, slots: Sequence[Slot], calls: Sequence[Call]) -> str:
        return c_caller(slots, calls)

    def list_devices(self) -> list[Device]:
        return [*native_devices(), *emulated_devices()]

    def advice_for(self, device_name: str) -> str | None:
        return INSTALL_ADVICE if device_name.startswith("qemu") else None

    def open(self, device: Device) -> Driver:
        restore_variables(device, self.result_variables)
        os.environ.setdefault("OMP_NUM_THREADS", str(device.compute_units))  # OpenMP ignores a container's quota
        return EmulatedDriver(device) if device.emulated else NativeDriver()

    def ceiling_kernels(self, device: Device) -> tuple[Kernel, Kernel]:
        source = Source.read(Path(__file__).with_name("ceilings.c"))
        nbytes = (to_copy := copy_arguments(device))["x"].array.nbytes
        copied, multiplied = (
            args | {"count": np.uint64(args["y"].expect.size)} for args in (to_copy, multiply_add_arguments(device))
        )
        flops = 2 * multiplied["x"].size * STEPS * _MULTIPLY_ADD_CHAINS
        return (
            Kernel(source, "copy", args=copied, space=Space(STREAM=[False, True]), bytes_moved=2 * nbytes),
            Kernel(source, "multiply_add", args=multiplied, flops=flops),
        )


BACKEND = C()
