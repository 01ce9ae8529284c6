"""Where a kernel can run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from workbench.kernel.keys import key_of


@dataclass(frozen=True)
class Device:
    """A GPU or CPU as one back end sees it. `devices()` lists them, and `find_device()` picks one.

    Attributes:
        name: The hardware and its runtime.
        kind: "gpu"; "cpu" for OpenCL on the CPU; "native" for compiled C; "accelerator"; or "emulated".
        driver: The OpenCL runtime, CUDA and NVRTC, or the C compiler, with its version and any `variables`.
        language: The language of the kernels that it runs.
        vendor: As the driver or the CPU reports it.
        compute_units: A GPU's multiprocessors, or a CPU's cores.
        max_group_size: The most work-items in a work-group.
        local_bytes: The local memory that a work-group may use.
        cache_bytes: The cache size that the driver reports, or the CPU's last level.
        max_buffer_bytes: The largest argument.
        vector_bytes: The width of the vectors that an OpenCL device computes with, as its driver reports it.
        features: OpenCL extensions, or the CPU's flags as Linux names them.
        compute_capability: An NVIDIA GPU's, which says what PTX it takes.
        address: How the back end finds it again, such as OpenCL's platform and device numbers.
        uuid: Identifies the physical card, where the driver gives one. Otherwise its PCI address, if known.
        variables: The environment variables that change its builds or runs, as they were when it was found.
    """

    name: str
    kind: str
    driver: str
    language: str = ""
    vendor: str = ""
    compute_units: int = 1
    max_group_size: int = 1
    local_bytes: int = 0
    cache_bytes: int = 0
    max_buffer_bytes: int = field(default=0, repr=False)
    features: frozenset[str] = field(default=frozenset(), repr=False)
    compute_capability: tuple[int, int] = field(default=(0, 0), repr=False)
    address: tuple[int, ...] = field(default=(), repr=False)
    uuid: str = field(default="", repr=False)
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    vector_bytes: int = field(default=0, repr=False)

    @property
    def is_gpu(self) -> bool:
        """Whether it has its own cores and memory, so that work on the host doesn't disturb its timings."""
        return self.kind == "gpu"

    @property
    def emulated(self) -> bool:
        """Whether it is emulated, so that kernels are checked on it but not timed."""
        return self.kind == "emulated"

    @property
    def model(self) -> str:
        """The name without the " #2" that tells identical devices apart."""
        return self.name.partition(" #")[0]

    @cached_property
    def key(self) -> str:
        """A hash that is equal for devices whose results are interchangeable."""
        return key_of(self.model, self.kind, self.driver, self.compute_units, sorted(self.features))


def numbered(devices: Iterable[Device]) -> list[Device]:
    """Adds " #2" and so on to the names of identical devices."""
    seen: Counter[str] = Counter()
    named = []
    for device in devices:
        seen[device.name] += 1
        named.append(replace(device, name=f"{device.name} #{seen[device.name]}") if seen[device.name] > 1 else device)
    return named
