"""The C back end's language, devices and capabilities."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from workbench.backends.backend import Backend
from workbench.backends.c.caller import c_caller
from workbench.backends.c.compiler import search_from_environment
from workbench.backends.c.emulated import EmulatedDriver
from workbench.backends.c.emulator import INSTALL_ADVICE, emulated_devices
from workbench.backends.c.native import NativeDriver, native_devices
from workbench.backends.ceilings import STEPS, copy_arguments, multiply_add_arguments
from workbench.backends.driver import Driver
from workbench.backends.variables import restore_variables
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import HeaderSearch
from workbench.kernel.kernel import Kernel, Launch
from workbench.kernel.plan import Call, Slot
from workbench.kernel.source import Source
from workbench.kernel.space import Space

_MULTIPLY_ADD_CHAINS = 12  # as in ceilings.c


class C(Backend):
    name = "c"
    title = "C"
    suffixes = (".c",)
    kinds = ("native",)
    has_device_clock = False
    resolves_includes = True
    has_static_variables = True
    discovery_variables = ("CC", "PATH")
    result_variables = (
        r"(G?OMP|KMP|OPENBLAS|MKL|BLIS|QEMU|NIX_CFLAGS)_.*"
        "|CCC_OVERRIDE_OPTIONS|COMPILER_PATH|GCC_EXEC_PREFIX|GLIBC_TUNABLES|LD_PRELOAD"
    )
    install_advice = 'No C compiler was found. Install the `cpu` extra (pip install ".[cpu]" in a clone), or set CC.'

    def implicit_search(self) -> HeaderSearch:
        return search_from_environment()

    def check_launch(self, launch: Launch) -> None:
        if (launch.global_size, launch.local_size) != (None, None):
            raise WorkbenchError(f"{launch.entry} is a C function: leave out global_size and local_size.")

    def epilogue(self, slots: Sequence[Slot], calls: Sequence[Call]) -> str:
        return c_caller(slots, calls)

    def list_devices(self) -> list[Device]:
        return [*native_devices(), *emulated_devices()]

    def advice_for(self, device_name: str) -> str | None:
        return INSTALL_ADVICE if device_name.startswith("qemu") else None

    def open(self, device: Device) -> Driver:
        restore_variables(device, self.result_variables)
        os.environ.setdefault("OMP_NUM_THREADS", str(device.compute_units))  # OpenMP ignores a container's quota
        return EmulatedDriver(device) if device.emulated else NativeDriver(device)

    def ceiling_kernels(self, device: Device) -> tuple[Kernel, Kernel]:
        source = Source.read(Path(__file__).with_name("ceilings.c"))
        copied, multiplied = (
            args | {"count": np.uint64(args["x"].size)}
            for args in (copy_arguments(device), multiply_add_arguments(device))
        )
        flops = 2 * multiplied["x"].size * STEPS * _MULTIPLY_ADD_CHAINS
        return (
            Kernel(source, "copy", args=copied, space=Space(STREAM=[False, True]), bytes_moved=2 * copied["x"].nbytes),
            Kernel(source, "multiply_add", args=multiplied, flops=flops),
        )


BACKEND = C()
