"""What a kernel's arguments can be, besides a plain array (a read-only input), a NumPy scalar or None (a null pointer).

An argument, or any array, size or tolerance in one, may be a function of parameters.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import DTypeLike

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import bytes_of, digest_of
from workbench.kernel.padding import Padding

_Value = TypeVar("_Value")
Tunable: TypeAlias = _Value | Callable[..., _Value]
ImageType = Literal["1d", "1d_buffer", "1d_array", "2d", "2d_array", "3d"]
Addressing = Literal["none", "clamp", "clamp_to_edge", "repeat", "mirrored_repeat"]
Filter = Literal["nearest", "linear"]


def as_kernels_read_it(array: np.ndarray) -> np.ndarray:
    """Returns the array in row-major order and this machine's byte order. It is copied only if it has to be."""
    return np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")


@dataclass(frozen=True, eq=False)
class Out:
    """An output, which the kernel must write in full.

    Attributes:
        expect: The right values. Without them, the kernel's `reference=` gives them, or else they go unchecked.
        rtol: With `atol`, replaces the default tolerance: an element passes within `atol + rtol * abs(expect)`.
        atol: See `rtol`. If only one is given, the other follows the type and the data.
        shape: By default, that of the reference.
        dtype: By default, that of the reference.
        truth: A more exact result, against which the error columns are taken.
        padding: Unused elements round the tensor, which the kernel must leave untouched.
        verify: Your own test, which gets the output as an array. It fails by returning false or raising an exception.
    """

    expect: Tunable[np.ndarray] | None = None
    _: KW_ONLY
    rtol: Tunable[float] | None = None
    atol: Tunable[float] | None = None
    shape: Tunable[int | tuple[int, ...]] | None = None
    dtype: DTypeLike | None = None
    truth: Tunable[np.ndarray] | None = None
    padding: Tunable[Padding] | None = None
    verify: Callable[[np.ndarray], object] | None = None


@dataclass(frozen=True, eq=False)
class InOut:
    """An array that is updated in place. It is set to `initial` before each launch, outside the timing.

    Attributes:
        initial: Its values before the launch.
        expect: The right values afterwards. The keywords are as for `Out`.
    """

    initial: Tunable[np.ndarray]
    expect: Tunable[np.ndarray] | None = None
    _: KW_ONLY
    rtol: Tunable[float] | None = None
    atol: Tunable[float] | None = None
    truth: Tunable[np.ndarray] | None = None
    verify: Callable[[np.ndarray], object] | None = None


@dataclass(frozen=True)
class Local:
    """Local memory of `nbytes` for each work-group. In CUDA it is the dynamic shared memory, and no parameter."""

    nbytes: Tunable[int]


@dataclass(frozen=True)
class Scratch:
    """Device memory of `nbytes`, whose content is undefined at the start and unchecked at the end."""

    nbytes: Tunable[int]


@dataclass(frozen=True, eq=False)
class Constant:
    """An input that never changes, such as weights. `execute` keeps it on the device for as long as this object lives.

    The workbench derives no other inputs from it, so a kernel may keep a packed copy between launches.

    Attributes:
        array: A read-only copy of the given array. The given one is made read-only too, to show a later write.
    """

    array: np.ndarray

    def __post_init__(self) -> None:
        given = as_kernels_read_it(np.asarray(self.array))
        if given.dtype.hasobject:
            raise WorkbenchError("A wb.Constant holds Python objects; a kernel needs numbers.")
        # An earlier view could still write to the array itself. Nothing can write to a `bytes`.
        object.__setattr__(self, "array", np.frombuffer(given.tobytes(), given.dtype).reshape(given.shape))
        if given.flags.owndata:
            given.flags.writeable = False

    @cached_property
    def digest(self) -> str:
        """A hash of its bytes."""
        return digest_of(self.array)


@dataclass(frozen=True, eq=False)
class Image:
    """An OpenCL image.

    Attributes:
        content: An array or a `Constant` for an input, or an `Out` or `InOut`. Its shape is `[height, width, channels]`
            for "2d", `[width, channels]` for "1d" and "1d_buffer", and has the layers or the depth in front for the
            other types. One channel needs no axis. The elements are f32, f16, or integers of up to 32 bits.
        type: "2d" is an `image2d_t`, "1d_buffer" an `image1d_buffer_t`, and so on.
        normalized: The kernel sees the 8-bit or 16-bit integers as floats from 0 (-1 if signed) to 1. An output is
            still given as integers, which by default may be off by one, since devices round differently.
    """

    content: Tunable[np.ndarray | Constant | Out | InOut]
    type: ImageType = "2d"
    _: KW_ONLY
    normalized: bool = False

    def __post_init__(self) -> None:
        _require_choice("An image's type", self.type, ImageType)


@dataclass(frozen=True)
class Sampler:
    """An OpenCL `sampler_t` argument.

    Attributes:
        normalized: Coordinates run from 0 to 1.
        addressing: What lies outside the image: "clamp" (zeros), "clamp_to_edge", "repeat", "mirrored_repeat", "none".
        filter: "nearest" or "linear".
    """

    normalized: bool = False
    addressing: Addressing = "clamp"
    filter: Filter = "nearest"

    def __post_init__(self) -> None:
        _require_choice("A sampler's addressing", self.addressing, Addressing)
        _require_choice("A sampler's filter", self.filter, Filter)
        if "repeat" in self.addressing and not self.normalized:
            raise WorkbenchError(f'OpenCL allows addressing="{self.addressing}" only with normalized=True.')


@dataclass(frozen=True)
class Alias:
    """The same memory as another argument, which is checked as a whole.

    Attributes:
        name: That argument.
        offset: Where the pointer starts, in bytes. OpenCL needs a multiple of the device's alignment.
    """

    name: str
    offset: Tunable[int] = 0


Argument: TypeAlias = (
    np.ndarray | np.generic | Out | InOut | Local | Scratch | Constant | Image | Sampler | Alias | None
)


def is_vector(value: Any) -> bool:
    """Whether this is a value such as `pyopencl.cltypes.make_int2(1, 2)`, which is an array without axes."""
    return isinstance(value, np.ndarray) and not value.ndim and (value.dtype.names or ())[:2] == ("s0", "s1")


def aliased_part(array: np.ndarray, offset: int) -> np.ndarray:
    """Returns the array from a byte offset on: flat, and as bytes if the offset falls inside an element."""
    if offset % array.itemsize:
        return bytes_of(array)[offset:]
    return array.reshape(-1)[offset // array.itemsize :] if offset else array


def _require_choice(role: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise WorkbenchError(f"{role} is {value!r}. Use one of {', '.join(map(repr, get_args(choices)))}.")
