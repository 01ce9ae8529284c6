"""Makes a `Kernel` of a captured launch."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.capture import group_sizes
from workbench.capture.arguments import Memory, Parameters, obstacle, typed_arguments
from workbench.capture.folder import read_memory
from workbench.capture.options import suits
from workbench.capture.original import Original, differing, executor_for
from workbench.capture.programs import as_source
from workbench.capture.records import LaunchRecord, MemoryRecord, Program
from workbench.capture.signatures import parameters_of
from workbench.kernel.arguments import InOut, Local
from workbench.kernel.defines import split_defines
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.floats import float_info
from workbench.kernel.kernel import Kernel
from workbench.kernel.space import Space
from workbench.measuring.tolerances import long_sum_rtol, typical_magnitudes

# Leftovers that are this many times larger than the results would set the default tolerance.
_LEFTOVER_FACTOR = 16


@dataclass(frozen=True)
class CapturedLaunch:
    """A launch whose program and memory were kept."""

    folder: Path
    record: LaunchRecord
    memory: MemoryRecord
    text: str
    program: Program

    @property
    def obstacle(self) -> str:
        """Why it can't be replayed, or nothing if it can."""
        if self.record.kernel not in self.program.kernels:
            return self.program.obstacle or "Its signature could not be read from the source."
        if 0 in (*self.record.global_size, *(self.record.local_size or ())):
            return "It has no work-items."
        return obstacle(self.record, self.memory, self._parameters)

    @property
    def _parameters(self) -> Parameters:
        return parameters_of(self.program.kernels[self.record.kernel], self.program.types)

    def kernel(self, device: Device, timeout_s: float, dtypes: Mapping[str, DTypeLike]) -> Kernel:
        """Returns the launch as a kernel, with the work-group sizes that are legal on `device`."""
        launch, outline = self.record, self.program.kernels[self.record.kernel]
        arguments = typed_arguments(launch, self.memory, self._parameters, partial(read_memory, self.folder), dtypes)
        own = group_sizes.own_group(launch)
        local = {
            name: Local(group_sizes.local_bytes_function(own, record.nbytes))
            for (name, each), record in zip(arguments.items(), launch.arguments, strict=True)
            if isinstance(each, Local)
        }
        groups = group_sizes.legal_groups(launch, outline, device, has_local=bool(local))
        names = group_sizes.PARAMETERS[: len(own)]
        kernel = Kernel(
            as_source(self.text, launch.kernel),
            launch.kernel,
            args=arguments | local,
            space=_space(names, groups),
            default=dict(zip(names, own, strict=True)),
            global_size=launch.global_size,
            local_size=group_sizes.local_size_function(own),
            global_offset=launch.global_offset,
            round_up=False,
            launch_only=names,
            flags=[flag for flag in self.program.flags if suits(flag, device.vendor)],
            shape={"launch": launch.id},
        )
        original = Original(kernel, arguments, executor_for(device, timeout_s))
        original.uncover_writes()
        has_results = any(each.is_result for each in original.memory.values())
        if not has_results:
            groups = groups[:1]
        elif outline.knows_its_group and len(groups) > 1:
            groups = group_sizes.without_hidden_faults(groups, original)
        return kernel.replace(
            args=kernel.args | {name: _checked(each) for name, each in original.memory.items()},
            reference=original if has_results else None,
            space=_space(names, groups),
        )


def with_parameters(kernel: Kernel, values: Mapping[str, Iterable[Any]]) -> Kernel:
    """Returns the kernel with more parameters, each of whose values goes with every configuration that it has."""
    added = Space(**values)
    # A name that is only in the options may still be used, through token pasting.
    mentioned = set(re.findall(r"\w+", " ".join([kernel.source.text, *dict(split_defines(kernel.flags)[0])])))
    for name in (name for name in added.names if name not in mentioned):
        raise WorkbenchError(f"Neither the source of {kernel.name} nor its options have the macro '{name}'.")
    rows = [own | other for own, other in itertools.product(kernel.space, added)]
    return kernel.replace(
        space=Space.from_columns({name: [row[name] for row in rows] for name in rows[0]}),
        default=kernel.default | added[0],
    )


def _space(names: tuple[str, ...], groups: list[group_sizes.Group]) -> Space:
    return Space.from_columns(dict(zip(names, zip(*groups, strict=True), strict=True)))


def _checked(memory: Memory) -> Any:
    """An output is updated in place, so what the launch left alone, such as padding, must stay as it was."""
    if not memory.is_result:
        return memory.argument(memory.before)
    return memory.argument(InOut(memory.before, memory.after, atol=_own_atol(memory)))


def _own_atol(memory: Memory) -> float | None:
    """A tolerance from the written elements alone, if the rest of the buffer would loosen the default one."""
    if not float_info(memory.after.dtype) or not (written := differing(memory.before, memory.after)).any():
        return None
    with np.errstate(invalid="ignore"):
        results, whole = (typical_magnitudes(each, 0.75)[0] for each in (memory.after[written], memory.after.ravel()))
    return long_sum_rtol(memory.after.dtype) * results if 0 < _LEFTOVER_FACTOR * results < min(whole, 1) else None
