"""The OpenCL back end's language, devices and capabilities."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

from workbench.backends.backend import Backend
from workbench.backends.ceilings import STEPS, copy_arguments, multiply_add_arguments
from workbench.backends.driver import Driver
from workbench.backends.opencl.oclgrind import Oclgrind, OclgrindUninitialized
from workbench.backends.opencl.struct_sizes import size_probe
from workbench.backends.signature import mismatch
from workbench.backends.variables import NVIDIA_VARIABLES, restore_variables
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import HeaderSearch
from workbench.kernel.kernel import Kernel, Launch
from workbench.kernel.plan import Built, Call, Plan, Slot
from workbench.kernel.source import Source
from workbench.kernel.space import Space
from workbench.measuring.trial import Failure

_MULTIPLY_ADD_CHAINS = 8  # as in ceilings.cl
_POCL_SMALL_GRID = 65535
_RUNTIME_VARIABLES = {
    "PoCL": "POCL_.*",
    "Intel": "(CL_CONFIG|DPCPP_CPU|SYCL_CPU|IGC)_.*|NEOReadDebugKeys|OverrideDefaultFP64Settings",
    "NVIDIA": NVIDIA_VARIABLES,
    "AMD": "(AMD_OCL|HSA|ROC)_.*|GPU_(MAX|NUM|ENABLE|FORCE)_.*|AMD_SERIALIZE_KERNEL",
    "rusticl": "RUSTICL_.*",
}
# Drivers answer OUT_OF_RESOURCES when a work-group needs too many registers.
_GROUP_REFUSAL = re.compile("INVALID_WORK_(GROUP|ITEM)_SIZE|OUT_OF_RESOURCES|work-group size|bytes of local memory")


class OpenCL(Backend):
    name = "opencl"
    title = "OpenCL"
    suffixes = (".cl",)
    kinds = ("gpu", "cpu")
    has_global_offsets = True
    has_device_clock = True
    discovery_variables = (
        *("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "POCL_DEVICES", "CUDA_VISIBLE_DEVICES"),
        *("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"),
    )
    result_variables = "|".join(_RUNTIME_VARIABLES.values())
    sanitizers = (Oclgrind(), OclgrindUninitialized())
    install_advice = (
        "No OpenCL device was found. Install your GPU's driver; for the CPU, install the `cpu` extra "
        '(pip install ".[cpu]" in a clone) on x86-64, or the system package pocl-opencl-icd on Arm.'
    )

    def implicit_search(self) -> HeaderSearch:
        # pyopencl puts its headers, such as pyopencl-complex.h, on every kernel's include path.
        package = importlib.util.find_spec("pyopencl")
        return (("-idirafter", str(Path(package.origin).with_name("cl"))),) if package and package.origin else ()

    def variables_of(self, device: Device) -> str:
        known = (pattern for runtime, pattern in _RUNTIME_VARIABLES.items() if runtime in device.driver.split(";")[0])
        return next(known, self.result_variables)

    def refuses_work_group(self, failure: Failure) -> bool:
        return failure.status == "launch_error" and bool(_GROUP_REFUSAL.search(failure.message))

    def check_launch(self, launch: Launch) -> None:
        if launch.global_size is None:
            raise WorkbenchError(f"{launch.entry} needs a global_size: the number of work-items.")

    def epilogue(self, slots: Sequence[Slot], calls: Sequence[Call]) -> str:
        return size_probe(slots)

    def argument_mismatch(self, plan: Plan, built: Built) -> str | None:
        return mismatch(plan, built)

    def list_devices(self) -> list[Device]:
        from workbench.backends.opencl.devices import opencl_devices

        return opencl_devices()

    def preload(self) -> None:
        from workbench.backends.opencl.devices import platforms

        platforms()

    def open(self, device: Device) -> Driver:
        from workbench.backends.opencl.driver import OpenCLDriver

        restore_variables(device, self.variables_of(device))
        return OpenCLDriver(device)

    def inspection_environment(self, folder: Path, calls: Sequence[Call]) -> dict[str, str]:
        return {
            "POCL_CACHE_DIR": str(folder),
            "POCL_BINARY_SPECIALIZE_WG": ",".join(_pocl_specialization(call) for call in calls if call.local_size),
            "CUDA_CACHE_PATH": str(folder),
            "CUDA_CACHE_DISABLE": "0",
            "CL_CONFIG_DUMP_ASM": "True",
        }

    def ceiling_kernels(self, device: Device) -> tuple[Kernel, Kernel]:
        source = Source.read(Path(__file__).with_name("ceilings.cl"))
        copied, multiplied = copy_arguments(device), multiply_add_arguments(device)
        copy = Kernel(
            source,
            "copy",
            args=copied,
            space=Space(WIDTH=[4], PER_ITEM=[1, 4])
            if device.is_gpu
            else Space(WIDTH=[16], PER_ITEM=[1, 64], STREAM=[False, True]),
            global_size=lambda WIDTH, PER_ITEM: copied["x"].array.size // (WIDTH * PER_ITEM),
            local_size=lambda PER_ITEM: min(256, device.max_group_size) if PER_ITEM < 64 else 1,
            bytes_moved=2 * copied["x"].array.nbytes,
        )
        multiply_add = Kernel(
            source,
            "multiply_add",
            args=multiplied,
            space=Space(WIDTH=[2, 4] if device.is_gpu else [8, 16]),
            global_size=lambda WIDTH: multiplied["x"].size // WIDTH,
            local_size=None if device.is_gpu else 1,
            flops=2 * multiplied["x"].size * STEPS * _MULTIPLY_ADD_CHAINS,
        )
        return copy, multiply_add


def _pocl_specialization(call: Call) -> str:
    """PoCL's name for the code that it would compile at this call's first launch."""
    size = "-".join(map(str, (*(call.local_size or ()), 1, 1)[:3]))
    return f"{size}-goffs0{'-smallgrid' * (max(call.global_size) < _POCL_SMALL_GRID)}"


BACKEND = OpenCL()
