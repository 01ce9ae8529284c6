"""What a kernel's arguments can be, besides a plain array (a read-only input) or a NumPy scalar.

An argument, or any array, size or tolerance in one, may be a function of parameters.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import digest_of
from workbench.kernel.padding import Padding

_Value = TypeVar("_Value")
Tunable: TypeAlias = _Value | Callable[..., _Value]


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
    """OpenCL local memory, of `nbytes` for each work-group."""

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


Argument: TypeAlias = np.ndarray | np.generic | Out | InOut | Local | Scratch | Constant
