"""What a kernel's arguments can be, besides a plain array (a read-only input) or a NumPy scalar.

An argument, or any array, size or tolerance in one, may be a function of parameters.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from workbench.kernel.keys import digest_of
from workbench.kernel.padding import Padding

_Value = TypeVar("_Value")
Tunable: TypeAlias = _Value | Callable[..., _Value]


def as_kernels_read_it(array: np.ndarray) -> np.ndarray:
    """Row-major, in this machine's byte order: the array itself if it already is."""
    return np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")


@dataclass(frozen=True, eq=False)
class Out:
    """An output, which the kernel must write in full.

    An element passes within `atol + rtol * abs(expect)`; both follow the type and the data if left out.
    Without `expect`, give `shape` and `dtype`: the values go unchecked. The error columns are taken against
    `truth` if there is one, else against `expect`. The kernel must leave `padding` untouched.
    """

    expect: Tunable[np.ndarray] | None = None
    _: KW_ONLY
    rtol: Tunable[float] | None = None
    atol: Tunable[float] | None = None
    shape: Tunable[int | tuple[int, ...]] | None = None
    dtype: DTypeLike | None = None
    truth: Tunable[np.ndarray] | None = None
    padding: Tunable[Padding] | None = None


@dataclass(frozen=True, eq=False)
class InOut:
    """An array that is updated in place. It is set to `initial` before each launch, outside the timing."""

    initial: Tunable[np.ndarray]
    expect: Tunable[np.ndarray] | None = None
    _: KW_ONLY
    rtol: Tunable[float] | None = None
    atol: Tunable[float] | None = None
    truth: Tunable[np.ndarray] | None = None


@dataclass(frozen=True)
class Local:
    """OpenCL local memory for each work-group."""

    nbytes: Tunable[int]


@dataclass(frozen=True)
class Scratch:
    """Device memory whose content is undefined at the start and unchecked at the end."""

    nbytes: Tunable[int]


@dataclass(frozen=True, eq=False)
class Constant:
    """An input, such as weights, that `execute` keeps on the device for as long as this object lives.

    It takes the array over: writing to the array afterwards is an error.
    """

    array: np.ndarray

    def __post_init__(self) -> None:
        # The owner of a view's memory could still write to it.
        owned = np.require(as_kernels_read_it(np.asarray(self.array)), requirements=["OWNDATA"])
        owned.flags.writeable = False
        object.__setattr__(self, "array", owned)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.array)


Argument: TypeAlias = np.ndarray | np.generic | Out | InOut | Local | Scratch | Constant
