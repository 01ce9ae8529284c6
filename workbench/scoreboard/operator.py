"""Describes an operator to the scoreboard, the commands and the notebooks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.comparing.function import Function
from workbench.kernel.device import Device
from workbench.kernel.kernel import Kernel
from workbench.measuring.trial import Timing

if TYPE_CHECKING:
    import pandas as pd

Baselines = Mapping[str, Callable[[], Function]]
"""Other libraries' versions of an operator, by name. Each is made when needed; an ImportError means it is missing."""


@dataclass(frozen=True)
class Case:
    """One shape on the scoreboard.

    Attributes:
        name: Its label on the board.
        shape: The keywords for the operator's `make_kernel`.
        kinds: The kinds of device that it is timed on.
        timing: "warm" or "cold".
    """

    name: str
    shape: Mapping[str, Any]
    kinds: tuple[str, ...] = ("gpu", "cpu", "native")
    timing: Timing = "warm"


@dataclass(frozen=True)
class Draw:
    """A range of shapes, from which the scoreboard draws cases to time without tuning.

    Attributes:
        name: Its label on the board, usually the data type. Its cases are summed up together.
        shape: `shape(random, device)` draws the keywords for `make_kernel` with a NumPy generator.
        kinds: The kinds of device that it is timed on.
        timing: "warm" or "cold".
    """

    name: str
    shape: Callable[[np.random.Generator, Device], Mapping[str, Any]]
    kinds: tuple[str, ...] = ("gpu", "cpu", "native")
    timing: Timing = "warm"


@dataclass(frozen=True, kw_only=True)
class Operator:
    """A family of kernels, with the shapes and the baselines to time it on.

    Attributes:
        name: As the commands take it.
        make_kernel: `make_kernel(device, **shape)` returns a kernel with seeded data and a reference. Every shape key
            has a default.
        cases: Its shapes on the scoreboard.
        baselines: Returns the other libraries' versions of a kernel that `make_kernel` made.
        study: `study(device, quick=, store=)` measures what its notebook shows, as named tables with a `device` column.
        budget: Configurations that a command tries for each case, unless told otherwise.
        draws: The ranges of its drawn cases.
    """

    name: str
    make_kernel: Callable[..., Kernel]
    cases: tuple[Case, ...]
    baselines: Callable[[Kernel, Device], Baselines]
    study: "Callable[..., dict[str, pd.DataFrame]]"
    budget: int = 24
    draws: tuple[Draw, ...] = ()
