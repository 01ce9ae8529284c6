"""What a set of trials have in common, and so what they may be compared with."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from workbench.kernel.arguments import Constant, Image, InOut, Out, is_vector
from workbench.kernel.device import Device
from workbench.kernel.kernel import Kernel
from workbench.kernel.keys import key_of
from workbench.measuring.trial import Timing


@dataclass(frozen=True, kw_only=True)
class Problem:
    kernel: str
    source: str = ""
    """The file's name and the start of its digest."""
    arguments: str = ""
    """Tells problems apart where no `shape` does."""
    shape: dict[str, Any] = field(default_factory=dict)
    device: str = ""
    driver: str = ""
    emulated: bool = False
    timing: Timing = "warm"
    family: str = ""
    """The key of the source and the device. Stored results are reused only within a family."""

    @classmethod
    def of(cls, kernel: Kernel, device: Device, timing: Timing) -> "Problem":
        described = ((name, _describe(value)) for name, value in kernel.args.items())
        return cls(
            kernel=kernel.name,
            source=f"{kernel.source.name}@{kernel.source.digest[:8]}",
            arguments=", ".join([*(f"{name}={text}" for name, text in described if text), *_build_options(kernel)]),
            shape=plain_labels(kernel.shape),
            device=device.model,
            driver=device.driver,
            emulated=device.emulated,
            timing=timing,
            family=family_of(kernel, device),
        )

    @cached_property
    def key(self) -> str:
        return key_of(self.family, self.kernel, self.arguments, self.shape, self.timing)


def family_of(kernel: Kernel, device: Device) -> str:
    return key_of(kernel.source.digest, device.key)[:12]


def plain_labels(labels: Mapping[str, Any]) -> dict[str, Any]:
    """Converts labels to what the store gives back for them: numbers, text, and tuples of those."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        return getattr(value, "__name__", None) or str(value)

    def frozen(value: Any) -> Any:
        if isinstance(value, dict):
            return json.dumps(value)
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in json.loads(json.dumps(labels, default=plain)).items()}


def _build_options(kernel: Kernel) -> list[str]:
    """The defines and flags that every configuration shares. One that holds a path is replaced by its hash."""
    fixed = (f"-D{name}={value}" for name, value in kernel.defines.items() if value is not None and not callable(value))
    return [key_of(option)[:8] if "/" in option else option for option in (*fixed, *kernel.flags)]


def _describe(argument: Any) -> str:
    match argument:
        case np.void():
            return f"struct of {argument.nbytes} bytes"
        case np.generic():
            return str(argument)
        case np.ndarray() if is_vector(argument):
            return str(argument)
        case Image(content):
            return f"image {_describe(content)}".strip()
        case np.ndarray():
            return f"{argument.dtype}{list(argument.shape)}"
        case Constant(array) | InOut(array) | Out(array):
            return _describe(array)
    return ""
