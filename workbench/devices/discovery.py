"""Lists the devices, and finds the one that a user names."""

import os
from collections.abc import Sequence

from workbench.backends.backend import Backend, backend_for, backends
from workbench.backends.variables import current_variables, with_variables
from workbench.devices.worker_process import WorkerProcess, call_in_worker
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.language import language_named
from workbench.measuring.trial import Failure

# With no language to go by, compiled C is the fastest way to use a CPU.
_DEFAULT_KINDS = ("gpu", "native", "cpu")
_ONLY_BY_NAME = ("emulated", "accelerator")

_found: dict[tuple[object, ...], tuple[Device, ...]] = {}


def devices() -> list[Device]:
    """Lists everything that kernels can run on: the OpenCL devices, compiled C, emulated Arm, then the CUDA devices."""
    return [device for backend in backends() for device in devices_of(backend)]


def devices_for(language: str | None) -> list[Device]:
    """Lists the devices that run a language, or with None, those that the bundled operators run on."""
    return [
        device for backend in ([backend_for(language)] if language else _general()) for device in devices_of(backend)
    ]


def _general() -> list[Backend]:
    return [backend for backend in backends() if not backend.only_for_its_language]


def devices_of(backend: Backend, worker: WorkerProcess | None = None) -> tuple[Device, ...]:
    """A back end's devices. The given worker or a new one looks for them, so that the caller loads no driver."""
    if not discovered(backend):
        try:
            listed = worker.request("call", backend.list_devices) if worker else call_in_worker(backend.list_devices)
        except Failure as failure:
            raise WorkbenchError(f"Looking for {backend.title} devices failed: {failure}") from None
        _found[_settings(backend)] = tuple(with_variables(each, backend.variables_of(each)) for each in listed)
    return _found[_settings(backend)]


def discovered(backend: Backend) -> bool:
    """Whether its devices are known already, so that finding one starts no worker."""
    return _settings(backend) in _found


def _settings(backend: Backend) -> tuple[object, ...]:
    variables = current_variables(backend.result_variables)
    return (backend.name, *map(os.environ.get, backend.discovery_variables), *variables.items())


def find_device(wanted: str | Device | None = None, language: str | None = None) -> Device:
    """Finds a device by its kind or its name.

    Args:
        wanted: "gpu", "cpu" (OpenCL on the CPU), "native" (C), or part of a name. By default a GPU, else the CPU.
        language: Only a device that runs this language will do. Give "cuda" for a card as CUDA sees it.
    """
    own = backend_for(language) if language else None
    if isinstance(wanted, Device):
        device = _under_current_variables(wanted)
    else:
        device = _default(own) if wanted is None else _named(wanted, own)
    if own and device.language != own.name and device.is_gpu and "gpu" in own.kinds:
        device = next((each for each in _real([own]) if device.uuid and each.uuid == device.uuid), device)
    if own and device.language != own.name:
        others = " or ".join(f'"{kind}"' for kind in own.kinds)
        raise WorkbenchError(
            f"{device.name} doesn't run {language_named(str(language)).title} kernels. Use the device {others}."
        )
    return device


def _under_current_variables(device: Device) -> Device:
    """Finds one of this machine's devices again, if a variable that affects it has changed since it was found."""
    if not any(device in found for found in _found.values()):
        return device
    backend = backend_for(device.language)
    if tuple(current_variables(backend.variables_of(device)).items()) == device.variables:
        return device
    return next((each for each in devices_of(backend) if each.name == device.name), device)


def _default(own: Backend | None) -> Device:
    if own:
        return _real([own])[0]
    offers = ((kind, backend) for kind in _DEFAULT_KINDS for backend in _general() if kind in backend.kinds)
    found = (device for kind, backend in offers for device in devices_of(backend) if device.kind == kind)
    return next(found, None) or _real(_general())[0]


def _named(wanted: str, own: Backend | None) -> Device:
    if not isinstance(wanted, str):
        raise WorkbenchError(f'A device is "gpu", "cpu", "native" or part of a name, not {wanted!r}.')
    text = wanted.strip().casefold()
    if offering := [backend for backend in _general() if text in backend.kinds]:
        candidates = _real([own] if own and text in own.kinds else offering)
        matches = [device for device in candidates if device.kind == text][:1]
    else:
        matches = _matching(text, devices_for(own.name if own else None)) or _matching(text, devices())
    if len(matches) == 1:
        return matches[0]
    listed = "; ".join(f"{device.name} [{device.kind}]" for device in matches or devices()) or "none"
    problem = "Several devices match" if matches else "No device matches"
    advice = [] if matches else [backend.advice_for(text) for backend in backends()]
    sentences = [f"{problem} '{wanted}'. Choose by kind or by part of a name from: {listed}.", *advice]
    raise WorkbenchError(" ".join(filter(None, sentences)))


def _matching(text: str, candidates: Sequence[Device]) -> list[Device]:
    exact = [device for device in candidates if device.name.casefold() == text]
    partial = [device for device in candidates if text in device.name.casefold() or text == device.kind]
    # Of identical devices, any will do.
    return exact or (partial[:1] if len({device.key for device in partial}) == 1 else partial)


def _real(among: Sequence[Backend]) -> list[Device]:
    """Returns their devices, without those that are used only by name. Raises if there are none."""
    if not (
        found := [device for backend in among for device in devices_of(backend) if device.kind not in _ONLY_BY_NAME]
    ):
        raise WorkbenchError(" ".join(backend.install_advice for backend in among))
    return found
