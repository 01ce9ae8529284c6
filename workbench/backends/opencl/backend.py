"""The OpenCL back end's language, devices and capabilities."""

from pathlib import Path

from workbench.backends.backend import Backend
from workbench.backends.ceilings import STEPS, copy_arguments, multiply_add_arguments
from workbench.backends.driver import Driver
from workbench.backends.opencl.oclgrind import Oclgrind
from workbench.backends.opencl.signature import mismatch
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.flags import HeaderSearch
from workbench.kernel.kernel import Kernel, Launch
from workbench.kernel.plan import Built, Plan
from workbench.kernel.source import Source
from workbench.kernel.space import Space

_MULTIPLY_ADD_CHAINS = 8  # as in ceilings.cl


class OpenCL(Backend):
    name = "opencl"
    title = "OpenCL"
    suffixes = (".cl",)
    kinds = ("gpu", "cpu")
    has_device_clock = True
    discovery_variables = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "CUDA_VISIBLE_DEVICES", "POCL_DEVICES")
    sanitizer = Oclgrind()
    install_advice = (
        "No OpenCL device was found. Install your GPU's driver; for the CPU, install the `cpu` extra "
        '(pip install ".[cpu]" in a clone) on x86-64, or the system package pocl-opencl-icd on Arm.'
    )

    def implicit_search(self) -> HeaderSearch:
        """Drivers look in the working folder, so a header found there belongs in the snapshot too."""
        return (("-idirafter", str(Path.cwd())),)

    def check_launch(self, launch: Launch) -> None:
        if launch.global_size is None:
            raise WorkbenchError(f"{launch.entry} needs a global_size: the number of work-items.")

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

        return OpenCLDriver(device)

    def inspection_environment(self, folder: Path) -> dict[str, str]:
        return {"POCL_CACHE_DIR": str(folder), "CUDA_CACHE_DISABLE": "1", "CL_CONFIG_DUMP_ASM": "True"}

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
            global_size=lambda WIDTH, PER_ITEM: copied["x"].size // (WIDTH * PER_ITEM),
            local_size=lambda PER_ITEM: min(256, device.max_group_size) if PER_ITEM < 64 else 1,
            bytes_moved=2 * copied["x"].nbytes,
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


BACKEND = OpenCL()
