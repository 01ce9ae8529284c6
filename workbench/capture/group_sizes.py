"""The work-group sizes that a captured launch may be tried at. A size of 0 leaves the choice to the driver."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from workbench.capture.original import Original, differing, varied
from workbench.capture.records import KernelOutline, LaunchRecord
from workbench.kernel.device import Device
from workbench.kernel.structs import fields
from workbench.measuring.tolerances import Deviation, by_field, deviation, long_sum_rtol, tolerance_for
from workbench.measuring.trial import Failure

Group = tuple[int, ...]

PARAMETERS = ("LOCAL_X", "LOCAL_Y", "LOCAL_Z")
_MOST_NVIDIA_Z = 64


def own_group(launch: LaunchRecord) -> Group:
    return launch.local_size or (0,) * len(launch.global_size)


def legal_groups(launch: LaunchRecord, outline: KernelOutline, device: Device, *, has_local: bool) -> list[Group]:
    """The application's own size, then each that divides the global size and can't overrun local memory."""
    own, has_local = own_group(launch), has_local or outline.has_local_arrays
    if launch.required_size or (has_local and not launch.local_size):
        return [own]
    # An overrun of a `__local` array can go unseen, and such an array is only known to fit the application's group.
    limits = list(own) if outline.has_local_arrays else [device.max_group_size] * len(own)
    if device.compute_capability[0] and len(own) == 3:
        limits[2] = min(limits[2], _MOST_NVIDIA_Z)
    divisors = (
        [size for size in range(1, min(items, limit, device.max_group_size) + 1) if items % size == 0]
        for items, limit in zip(launch.global_size, limits, strict=True)
    )
    groups = (group for group in itertools.product(*divisors) if math.prod(group) <= device.max_group_size)
    return list(dict.fromkeys([own, *([] if has_local else [(0,) * len(own)]), *groups]))


def local_size_function(own: Group) -> Callable[..., Group | None]:
    """Returns a kernel's `local_size=`. In a space without these parameters, it gives the application's own size."""
    x, y, z = (*own, 1, 1)[:3]

    def local_size(LOCAL_X: int = x, LOCAL_Y: int = y, LOCAL_Z: int = z) -> Group | None:
        group = (LOCAL_X, LOCAL_Y, LOCAL_Z)[: len(own)]
        return group if all(group) else None

    return local_size


def local_bytes_function(own: Group, nbytes: int) -> Callable[..., int]:
    """Returns the size of a `wb.Local`, which grows with the group, since the application may have sized it so."""
    x, y, z = (*own, 1, 1)[:3]

    def local_bytes(LOCAL_X: int = x, LOCAL_Y: int = y, LOCAL_Z: int = z) -> int:
        growth = (max(1, new / (old or new or 1)) for new, old in ((LOCAL_X, x), (LOCAL_Y, y), (LOCAL_Z, z)))
        return math.ceil(nbytes * math.prod(growth))

    return local_bytes


def without_hidden_faults(groups: Sequence[Group], original: Original) -> list[Group]:
    """Drops the sizes that are right only because the recorded data is uniform, as that of a warm-up on zeros is.

    The first of `groups` is the application's own. A size that fails on the recorded data stays, to be shown wrong.
    """
    memory = original.memory
    uniform = [name for name, each in memory.items() if _is_uniform(each.before)]
    inputs = [name for name, each in memory.items() if not each.is_result and each.before.size > 1]
    written = (each.after[differing(each.before, each.after)] for each in memory.values() if each.is_result)
    varies = any(each.size == 1 or not _is_uniform(each) for each in written)
    if not uniform or (varies and not set(inputs) & set(uniform)):
        return list(groups)

    noisy = {name: varied(memory[name].before, everywhere=False) for name in uniform}
    recorded = {name: each.after for name, each in memory.items() if each.is_result}
    try:
        expected = original.run(noisy)
    except Failure:
        return [groups[0]]

    def is_right(group: Group, given: dict[str, np.ndarray], right: dict[str, np.ndarray]) -> bool:
        try:
            results = original.run(given, **dict(zip(PARAMETERS, group, strict=False)))
        except Failure:
            return False
        return all(_close(results[name], right[name]) for name in right)

    # Each size costs a launch, and on some drivers a build, so only powers of two are tried.
    tried = (group for group in groups[1:] if _are_powers_of_two(group))
    return [groups[0], *(each for each in tried if is_right(each, noisy, expected) or not is_right(each, {}, recorded))]


def _is_uniform(array: np.ndarray) -> bool:
    return all((values == values[:1]).all() for values in fields(array.reshape(-1)).values())


def _are_powers_of_two(sizes: Iterable[int]) -> bool:
    return not any(size & (size - 1) for size in sizes)


def _close(actual: np.ndarray, expect: np.ndarray) -> bool:
    def compared(field: str, ours: np.ndarray, theirs: np.ndarray) -> Deviation:
        return deviation(ours, theirs, tolerance_for(theirs, ours.dtype, rtol=long_sum_rtol(ours.dtype)))

    return not by_field(compared, actual, expect).wrong.size
