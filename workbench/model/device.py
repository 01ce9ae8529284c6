"""Where a kernel can run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from workbench.model.keys import key_of
from workbench.model.source import Language

EMULATOR = "qemu-aarch64"


@dataclass(frozen=True)
class Device:
    name: str
    kind: Literal["gpu", "cpu", "native", "emulated"]
    """"cpu" is OpenCL on a processor; "native" and "emulated" run compiled C."""
    driver: str
    """The OpenCL runtime or the C compiler, with its version."""
    vendor: str = ""
    compute_units: int = 1
    max_group_size: int = 1
    local_bytes: int = 0
    cache_bytes: int = 0
    max_buffer_bytes: int = field(default=0, repr=False)
    features: frozenset[str] = field(default=frozenset(), repr=False)
    """OpenCL extensions, or the processor's flags as Linux names them."""
    compute_capability: tuple[int, int] = field(default=(0, 0), repr=False)
    """An NVIDIA GPU's, which says what PTX it takes."""
    address: tuple[int, ...] = field(default=(), repr=False)
    """OpenCL's platform and device numbers."""
    uuid: str = field(default="", repr=False)

    @property
    def language(self) -> Language:
        return "opencl" if self.kind in ("gpu", "cpu") else "c"

    @property
    def emulated(self) -> bool:
        return self.kind == "emulated"

    @property
    def model(self) -> str:
        """The name without the " #2" that tells identical devices apart."""
        return self.name.partition(" #")[0]

    @cached_property
    def key(self) -> str:
        """Equal for devices whose results can stand for each other."""
        return key_of(self.model, self.kind, self.driver, self.compute_units, sorted(self.features))
