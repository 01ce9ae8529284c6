"""Which devices there are, and which one a user means."""

import os

from workbench.model.device import EMULATOR, Device
from workbench.model.errors import WorkbenchError
from workbench.model.source import Language
from workbench.model.trial import Failure
from workbench.services.worker_process import WorkerProcess

_VARIABLES = ("CC", "PATH", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "CUDA_VISIBLE_DEVICES", "POCL_DEVICES")
_KINDS = ("gpu", "cpu", "native", "emulated")
_INSTALL = {
    "opencl": "No OpenCL device was found. Install your GPU's driver; for the processor, install the `cpu` extra "
    '(pip install ".[cpu]" in a clone) on x86-64, or the system package pocl-opencl-icd on Arm.',
    "c": 'No C compiler was found. Install the `cpu` extra (pip install ".[cpu]" in a clone), or set CC.',
}
_INSTALL_EMULATOR = (
    f"The emulated Arm devices need {EMULATOR} on the PATH (the system package qemu-user) and a compiler for Arm: "
    'the `cpu` extra (pip install ".[cpu]" in a clone) or the system package gcc-aarch64-linux-gnu.'
)
_LANGUAGE_NAMES = {"opencl": "OpenCL", "c": "C"}

_found: dict[tuple[str | None, ...], tuple[Device, ...]] = {}


def devices() -> list[Device]:
    """Everything that kernels can run on: GPUs, then OpenCL on the processor, then compiled C, then emulated Arm."""
    return [*devices_for("opencl"), *devices_for("c")]


def devices_for(language: Language) -> tuple[Device, ...]:
    question = _question(language)
    if question not in _found:
        _found[question] = _discover(language)
    return _found[question]


def discovered(language: Language) -> bool:
    """If not, finding a device starts a worker."""
    return _question(language) in _found


def _question(language: Language) -> tuple[str | None, ...]:
    return (language, *map(os.environ.get, _VARIABLES))


def _discover(language: Language) -> tuple[Device, ...]:
    worker = WorkerProcess()
    try:
        found = worker.request("devices", language)
    except Failure as failure:
        raise WorkbenchError(f"Looking for {_LANGUAGE_NAMES[language]} devices failed: {failure}") from None
    finally:
        worker.stop()
    # Of two runtimes for one processor, PoCL builds more slowly and supports less.
    return tuple(sorted(found, key=lambda device: (_KINDS.index(device.kind), "PoCL" in device.name)))


def find_device(wanted: str | Device | None = None, language: Language | None = None) -> Device:
    """The device for "gpu", "cpu", "native" or part of a name. By default a GPU, else the processor.

    With a `language`, only a device that runs it will do. Without, compiled C is preferred on a processor.
    """
    device = wanted if isinstance(wanted, Device) else _lookup(wanted, language)
    if language and device.language != language:
        other = '"gpu" or "cpu"' if language == "opencl" else '"native"'
        raise WorkbenchError(f"{device.name} doesn't run {_LANGUAGE_NAMES[language]} kernels. Use the device {other}.")
    return device


def _lookup(wanted: str | None, language: Language | None) -> Device:
    if wanted is None:
        if language:
            return _available(language)[0]
        gpus = [device for device in devices_for("opencl") if device.kind == "gpu"]
        return (gpus or _real("c") or _available("opencl"))[0]
    if not isinstance(wanted, str):
        raise WorkbenchError(f'A device is "gpu", "cpu", "native" or part of a name, not {wanted!r}.')
    text = wanted.strip().casefold()
    if text in ("gpu", "cpu", "native"):
        matches = [device for device in _available("c" if text == "native" else "opencl") if device.kind == text][:1]
    elif text.startswith("qemu"):
        if not any(device.emulated for device in devices_for("c")):
            raise WorkbenchError(f"There is no device '{wanted}'. {_INSTALL_EMULATOR}")
        matches = _named(text, devices_for("c"))
    else:
        matches = (_named(text, devices_for(language)) if language else []) or _named(text, tuple(devices()))
    if len(matches) == 1:
        return matches[0]
    listed = "; ".join(f"{device.name} [{device.kind}]" for device in matches or devices()) or "none"
    problem = "Several devices match" if matches else "No device matches"
    raise WorkbenchError(f"{problem} '{wanted}'. Choose by kind or by part of a name from: {listed}.")


def _named(text: str, candidates: tuple[Device, ...]) -> list[Device]:
    exact = [device for device in candidates if device.name.casefold() == text]
    partial = [device for device in candidates if text in device.name.casefold()]
    # Of identical devices, any will do.
    return exact or (partial[:1] if len({device.key for device in partial}) == 1 else partial)


def _real(language: Language) -> list[Device]:
    """An emulated device is used only when it is named."""
    return [device for device in devices_for(language) if not device.emulated]


def _available(language: Language) -> list[Device]:
    if not (found := _real(language)):
        raise WorkbenchError(_INSTALL[language])
    return found
