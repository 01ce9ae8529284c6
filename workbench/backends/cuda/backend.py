"""The CUDA back end's language, devices and capabilities."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

from workbench.backends.backend import Backend
from workbench.backends.ceilings import STEPS, copy_arguments, multiply_add_arguments
from workbench.backends.cuda.compute_sanitizer import TOOLS
from workbench.backends.cuda.entries import argument_mismatch, entry_list
from workbench.backends.driver import Driver
from workbench.backends.variables import NVIDIA_VARIABLES, restore_variables
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Launch
from workbench.kernel.plan import Built, Call, Plan, Slot
from workbench.kernel.source import Source
from workbench.kernel.space import Space
from workbench.measuring.trial import Failure

_MULTIPLY_ADD_CHAINS = 16  # as in ceilings.cu
_ARCHITECTURE = re.compile(r"sm_(\d+)(\d)[af]?")
_BLOCK_REFUSAL = re.compile("OUT_OF_RESOURCES|block size|bytes of shared memory")
_NO_EXTRA = 'CUDA kernels need the `cuda` extra (pip install ".[cuda]" in a clone).'
_NO_DRIVER = "No CUDA device was found: install NVIDIA's driver, 580 or later, on a machine with an NVIDIA GPU."


def _has_extra() -> bool:
    return all(map(importlib.util.find_spec, ("cuda", "cuda.pathfinder", "cuda.bindings")))


class Cuda(Backend):
    name = "cuda"
    title = "CUDA"
    suffixes = (".cu",)
    kinds = ("gpu",)
    resolves_includes = True
    has_templates = True
    has_device_clock = True
    has_static_variables = True
    only_for_its_language = True
    discovery_variables = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
    result_variables = NVIDIA_VARIABLES
    sanitizers = TOOLS
    install_advice = _NO_DRIVER if _has_extra() else _NO_EXTRA

    def check_launch(self, launch: Launch) -> None:
        if launch.global_size is None:
            raise WorkbenchError(f"{launch.entry} needs a global_size: the number of threads, not of blocks.")
        if not launch.round_up:
            raise WorkbenchError(f"CUDA launches whole blocks, so {launch.entry} can't have round_up=False.")

    def epilogue(self, slots: Sequence[Slot], calls: Sequence[Call]) -> str:
        for slot in slots:
            if slot.image or slot.sampler:
                raise WorkbenchError(f"'{slot.name}' is an OpenCL image or sampler. Give a CUDA kernel an array.")
        return entry_list(calls)

    def argument_mismatch(self, plan: Plan, built: Built) -> str | None:
        return argument_mismatch(plan, built)

    def refuses_work_group(self, failure: Failure) -> bool:
        return failure.status == "launch_error" and bool(_BLOCK_REFUSAL.search(failure.message))

    def list_devices(self) -> list[Device]:
        if not _has_extra():
            return []
        from workbench.backends.cuda.devices import cuda_devices

        return cuda_devices()

    def compile_target(self, name: str) -> Device | None:
        if not (found := _ARCHITECTURE.fullmatch(name)):
            return None
        if not _has_extra():
            raise WorkbenchError(_NO_EXTRA)
        capability = (int(found[1]), int(found[2]))
        return Device(name=name, kind="architecture", driver="NVRTC", language=self.name, compute_capability=capability)

    def advice_for(self, device_name: str) -> str | None:
        return "Only `inspect` takes an architecture as its device." if _ARCHITECTURE.fullmatch(device_name) else None

    def preload(self) -> None:
        if _has_extra():
            importlib.import_module("workbench.backends.cuda.driver")

    def open(self, device: Device) -> Driver:
        from workbench.backends.cuda.driver import CudaDriver

        restore_variables(device, self.result_variables)
        return CudaDriver(device)

    def ceiling_kernels(self, device: Device) -> tuple[Kernel, Kernel]:
        source = Source.read(Path(__file__).with_name("ceilings.cu"))
        copied, multiplied = copy_arguments(device), multiply_add_arguments(device)
        copy = Kernel(
            source,
            "copy",
            args=copied,
            space=Space(PER_THREAD=[1, 4]),
            global_size=lambda PER_THREAD: copied["x"].array.size // (4 * PER_THREAD),
            local_size=256,
            bytes_moved=2 * copied["x"].array.nbytes,
        )
        flops = 2 * multiplied["x"].size * STEPS * _MULTIPLY_ADD_CHAINS
        sizes = {"global_size": multiplied["x"].size, "local_size": 256}
        return copy, Kernel(source, "multiply_add", args=multiplied, flops=flops, **sizes)


BACKEND = Cuda()
