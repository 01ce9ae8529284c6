"""A variant with every function evaluated: all that a worker needs to build, check and time it."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from workbench.kernel.arguments import Sampler
from workbench.kernel.defines import Defines, macro_name, split_defines
from workbench.kernel.images import ImageLayout
from workbench.kernel.keys import key_of
from workbench.kernel.padding import Padding
from workbench.kernel.source import Source


class Role(StrEnum):
    SCALAR = "scalar"
    INPUT = "input"
    OUTPUT = "output"
    IN_PLACE = "in place"
    LOCAL = "local"
    SCRATCH = "scratch"
    SAMPLER = "sampler"
    ALIAS = "alias"
    NULL = "null"


@dataclass(frozen=True)
class ArrayRef:
    """Names an array by its digest. The bytes are sent to the worker separately, and only once."""

    digest: str
    dtype: np.dtype
    shape: tuple[int, ...]

    def among(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """The array itself, from arrays or their bytes by digest."""
        return arrays[self.digest].reshape(-1).view(self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Place:
    """Where an alias points: so many bytes into the slot of this index."""

    index: int
    offset: int


@dataclass(frozen=True)
class Slot:
    """One argument. `shape` includes the padding."""

    name: str
    role: Role
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    scalar: bytes = b""
    content: ArrayRef | None = None
    resident: bool = False
    expect: ArrayRef | None = None
    truth: ArrayRef | None = None
    rtol: float | None = None
    atol: float | None = None
    padding: Padding | None = None
    verified: bool = False
    """The user's own test judges it, so its values go back to the caller."""
    image: ImageLayout | None = None
    sampler: Sampler | None = None
    place: Place | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def in_buffer(self) -> bool:
        """Whether it has device memory of its own."""
        return self.role in (Role.INPUT, Role.OUTPUT, Role.IN_PLACE, Role.SCRATCH)

    @property
    def is_result(self) -> bool:
        return self.role in (Role.OUTPUT, Role.IN_PLACE)

    def tensor(self, buffer_bytes: np.ndarray) -> np.ndarray:
        """A view of the argument's elements in its bytes, without the padding."""
        array = buffer_bytes.view(self.dtype).reshape(self.shape)
        return self.padding.interior(array) if self.padding else array


@dataclass(frozen=True)
class Call:
    entry: str
    slots: tuple[int, ...]
    global_size: tuple[int, ...] = ()
    local_size: tuple[int, ...] | None = None
    global_offset: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Build:
    """What goes into the compiler. `epilogue` is code that the back end generated to follow the source."""

    source: Source
    flags: tuple[str, ...]
    defines: Defines
    epilogue: str = ""
    compiler: str = ""
    """The version of the compiler, where that is not the device's usual one."""
    instance: str = ""
    """Set for a second loaded copy of a build, whose static variables start afresh."""

    @cached_property
    def key(self) -> str:
        particulars = filter(None, (self.replacing, self.compiler))
        return key_of(self.source.digest, self.flags, self.defines, self.epilogue, *particulars) + self.instance

    @cached_property
    def replacing(self) -> Defines:
        """Those of the defines and `-D` flags that take the place of a `#define` in the source."""
        given = (*self.defines, *split_defines(self.flags)[0])
        return tuple(each for each in given if macro_name(each[0]) in self.source.own_macros)


@dataclass(frozen=True)
class Parameter:
    """One parameter of an entry point, as the driver reports it."""

    name: str
    type_name: str
    local: bool
    access: str = ""
    """For an image: "read_only", "write_only" or "read_write"."""
    nbytes: int | None = None
    """The size of a struct, if the compiler was asked."""


@dataclass(frozen=True)
class Built:
    """What comes out of the compiler. A signature is None where the driver doesn't give one."""

    binary: bytes = field(repr=False)
    log: str = ""
    signatures: dict[str, tuple[Parameter, ...] | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    build_key: str
    slots: tuple[Slot, ...]
    calls: tuple[Call, ...]
    reference_code: str = ""
    """A hash of the code of the kernel's `reference=`."""

    @property
    def arrays(self) -> list[ArrayRef]:
        return [ref for slot in self.slots for ref in (slot.content, slot.expect, slot.truth) if ref]

    @property
    def checked(self) -> bool:
        """Whether every result has a reference, or the user's own test."""
        results = [slot for slot in self.slots if slot.is_result]
        return bool(results) and all(slot.expect or slot.verified for slot in results)

    @cached_property
    def key(self) -> str:
        """Equal for plans that do the very same work. The references stay out: see `reference_key`."""
        slots = [
            (
                *(
                    slot.role,
                    slot.dtype.str,
                    slot.shape,
                    slot.scalar.hex(),
                    slot.content and slot.content.digest,
                ),
                *(slot.rtol, slot.atol, slot.padding and astuple(slot.padding)),
                *(astuple(each) for each in (slot.image, slot.sampler, slot.place) if each),
            )
            for slot in self.slots
        ]
        calls = [astuple(call) if call.global_offset else astuple(call)[:-1] for call in self.calls]
        return key_of(self.build_key, slots, calls)

    @property
    def reference_key(self) -> str:
        """Changes with whatever calls for a new check but no new timing. NumPy's last bits vary between runs."""
        references = [ref and ref.digest for slot in self.slots for ref in (slot.expect, slot.truth)]
        return key_of(references, self.reference_code, [(slot.resident, slot.verified) for slot in self.slots])


@dataclass(frozen=True)
class Job:
    """A plan together with its source and its arrays, which are keyed by digest."""

    plan: Plan
    build: Build
    arrays: dict[str, np.ndarray] = field(repr=False)
