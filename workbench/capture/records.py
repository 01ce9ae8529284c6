"""What the files of a capture hold. The interposer writes the log's records; see its `describe.h`."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

FORMAT, VERSION = "kernel-workbench capture", 1
CHUNK_BYTES = 1 << 20  # as in the interposer's folder.h
MAX_SIZE = 1 << 48
_MAX_LOCAL_BYTES = 1 << 30

_NAME = re.compile(r"[0-9a-f]{16}")


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _require_names(*names: str) -> None:
    _require(all(map(_NAME.fullmatch, names)), "it has a name that is not 16 hexadecimal digits")


def _require_sizes(global_size: tuple[int, ...], *others: tuple[int, ...] | None) -> None:
    for sizes in (global_size, *(each for each in others if each is not None)):
        _require(1 <= len(sizes) == len(global_size) <= 3, "its sizes don't have the same one to three dimensions")
        _require(all(0 <= size < 1 << 64 for size in sizes), "it has a size that no device takes")


@dataclass(frozen=True)
class Disguise:
    """How the devices were shown to the application. `apply` shows them the same way."""

    as_gpu: bool = False
    hide_usm: bool = False
    from_source: bool = False


@dataclass(frozen=True)
class Manifest:
    format: str = FORMAT
    version: int = VERSION
    kernel: str = "*"
    max_bytes: int = 0
    disguise: Disguise = Disguise()
    exit_status: int | None = None
    """None while the application runs, or if the workbench was killed."""


@dataclass(frozen=True)
class DeviceRecord:
    id: str
    name: str
    driver: str
    version: str
    extensions: str

    def matches(self, model: str, driver: str) -> bool:
        """Whether it is the workbench's device of this `model` and `driver`, which also name the platform."""
        return model.startswith(f"{self.name} (") and f" {self.driver};" in f"{driver};"


@dataclass(frozen=True)
class ArgumentRecord:
    """One argument. Buffers that overlap form a region, which starts at the argument `owner`, `offset` bytes back."""

    kind: Literal["unset", "value", "local", "unified", "buffer", "image", "pipe", "sampler"]
    value: str = ""
    nbytes: int = 0
    owner: int = 0
    offset: int = 0
    # These are OpenCL's own constants.
    image_type: int = 0
    channel_order: int = 0
    channel_type: int = 0
    normalized: int = 0
    addressing: int = 0
    filter: int = 0
    pixels: tuple[int, ...] = ()
    made_from: int | None = None
    """The argument whose buffer an image was made from."""

    def __post_init__(self) -> None:
        _require(re.fullmatch(r"(?:[0-9a-f]{2})*", self.value), "has a value that is not hexadecimal bytes")
        _require(all(0 <= each < MAX_SIZE for each in (self.nbytes, self.offset, *self.pixels)), "has a bad size")
        _require(self.kind != "image" or (len(self.pixels) == 3 and math.prod(self.pixels)), "has an image of no size")

    @property
    def has_memory(self) -> bool:
        return self.kind in ("buffer", "image")


@dataclass(frozen=True)
class LaunchRecord:
    """A distinct launch. Its `key` is a hash of all but the device, and its `id` of the device too."""

    id: str
    key: str
    device: str
    program: str
    kernel: str
    global_size: tuple[int, ...]
    arguments: tuple[ArgumentRecord, ...]
    local_size: tuple[int, ...] | None = None
    global_offset: tuple[int, ...] | None = None
    required_size: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        _require_names(self.id, self.key, self.device, self.program)
        _require_sizes(self.global_size, self.local_size, self.global_offset)
        _require(self.kernel.isprintable(), "its kernel's name has control characters")
        owners = {number for number, each in enumerate(self.arguments) if each.has_memory and each.owner == number}
        for each in self.arguments:
            _require(not each.has_memory or each.owner in owners, "an argument lies in memory that it doesn't have")
            _require(each.made_from in (None, *owners), "an image is made from memory that it doesn't have")

    def members(self, owner: int) -> list[int]:
        """The arguments that lie in the region that starts at this one."""
        return [number for number, each in enumerate(self.arguments) if each.has_memory and each.owner == owner]

    def region_bytes(self, owner: int) -> int:
        return max((self.arguments[at].offset + self.arguments[at].nbytes for at in self.members(owner)), default=0)


@dataclass(frozen=True)
class MemoryRecord:
    """For each argument, the chunks of the region that starts at it, before and after the launch."""

    id: str
    before: tuple[tuple[str, ...], ...]
    after: tuple[tuple[str, ...], ...]

    def __post_init__(self) -> None:
        _require_names(*(name for chunks in (*self.before, *self.after) for name in chunks))


@dataclass(frozen=True)
class LeftOutRecord:
    id: str
    cause: str


@dataclass(frozen=True)
class ChangedRecord:
    """A change was applied to a launch or, with an `error`, the driver refused it."""

    id: str
    error: int


@dataclass(frozen=True)
class Unit:
    source: str
    options: str
    headers: dict[str, str]


@dataclass(frozen=True)
class BuildRecord:
    """What the application gave the driver. It has several units if it linked them."""

    units: tuple[Unit, ...]
    working_folder: str


@dataclass(frozen=True)
class KernelOutline:
    parameters: str
    """The text between the parentheses, with its macros expanded."""
    has_local_arrays: bool
    knows_its_group: bool
    """Whether it calls a function whose result or effect depends on the work-group."""


@dataclass(frozen=True)
class Program:
    """A build that needs no other file. Its text is beside it, in a `.cl` file."""

    digest: str = ""
    flags: tuple[str, ...] = ()
    types: str = ""
    """Its typedefs and structs, with their macros expanded."""
    kernels: dict[str, KernelOutline] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    """The digest of each file that was pasted into it, by its path."""
    obstacle: str = ""
    """Why it can't be built again, if it can't."""


@dataclass(frozen=True)
class Change:
    """Another way to make a launch, which was checked on one model of device. With no source, it keeps the kernel."""

    launch: str
    key: str
    program: str
    """The digest of the program with its headers, which the launch's key leaves out."""
    device: str
    driver: str
    summary: str
    speedup: float
    entry: str
    flags: tuple[str, ...]
    source: str
    global_size: tuple[int, ...]
    local_bytes: tuple[int, ...]
    """For each argument: its new size if it is local memory, or else 0."""
    local_size: tuple[int, ...] | None = None
    global_offset: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        _require_names(self.launch, self.key)
        _require_sizes(self.global_size, self.local_size, self.global_offset)
        _require(all(0 <= each < _MAX_LOCAL_BYTES for each in self.local_bytes), "it has a bad size of local memory")
        texts = (self.device, self.driver, self.entry, self.source, *self.flags)
        _require(not any("\0" in each for each in texts), "it has a zero byte in its text")
