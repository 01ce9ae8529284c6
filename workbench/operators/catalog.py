"""What the commands and notebooks need to know of an operator, and the list of operators."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import workbench as wb
from workbench.model.source import FilePath
from workbench.model.trial import Timing

if TYPE_CHECKING:
    import pandas as pd

GPU, NATIVE, PROCESSOR = ("gpu",), ("native",), ("cpu", "native")
"""Kinds of device, for a case."""

Peers = Mapping[str, Callable[[], "wb.Function"]]
"""By name, each made only when its turn comes. One that raises ImportError is reported as missing."""


class Study(Protocol):
    def __call__(self, device: wb.Device, *, quick: bool, store: FilePath | None) -> "dict[str, pd.DataFrame]":
        """Measures what a notebook shows, as named tables that each have a `device` column."""


@dataclass(frozen=True)
class Case:
    """A real shape, and the kinds of device on whose scoreboard it stands."""

    name: str
    shape: Mapping[str, Any]
    kinds: tuple[str, ...] = GPU + PROCESSOR
    timing: Timing = "warm"


@dataclass(frozen=True, kw_only=True)
class Operator:
    name: str
    make_kernel: Callable[..., wb.Kernel]
    """`make_kernel(device, **shape)`, with seeded data and a reference. Every shape key has a default."""
    cases: tuple[Case, ...]
    peers: Callable[[wb.Kernel, wb.Device], Peers]
    study: Study
    budget: int = 24
    """Configurations that a command tries for each case, unless told otherwise."""


def operator_names() -> list[str]:
    """An operator is a folder here whose `definition.py` has an `OPERATOR`."""
    return sorted(file.parent.name for file in Path(__file__).parent.glob("*/definition.py"))


def find_operator(name: str) -> Operator:
    folder = name.replace("-", "_")
    if folder not in operator_names():
        raise wb.WorkbenchError(f"There is no operator '{name}': the choices are {', '.join(operator_names())}.")
    return importlib.import_module(f"{__package__}.{folder}.definition").OPERATOR
