"""How many warps of a kernel fit on a multiprocessor, from the limits in CUDA's programming guide."""

import math

# By compute capability, the most that a multiprocessor holds: warps, work-groups, and KiB of local memory.
_LIMITS = {
    (7, 0): (64, 32, 96),
    (7, 5): (32, 16, 64),
    (8, 0): (64, 32, 164),
    (8, 6): (48, 16, 100),
    (8, 7): (48, 16, 164),
    (8, 9): (48, 24, 100),
    (9, 0): (64, 32, 228),
    (10, 0): (64, 32, 228),
    (12, 0): (48, 24, 100),
}
WARP = 32
_SCHEDULERS, _REGISTERS_PER_SCHEDULER = 4, 16384
_REGISTER_STEP = 8


def occupancy(
    capability: tuple[int, int], items: int, registers: int, local_bytes: int
) -> tuple[float, str | None] | None:
    """Returns the percentage of a multiprocessor's warps that can be resident, and what limits them, if anything.

    It is None for a GPU whose limits aren't known.
    """
    if capability not in _LIMITS:
        return None
    most_warps, most_groups, local_kib = _LIMITS[capability]
    warps = math.ceil(items / WARP)
    step, reserved = (128, 1024) if capability >= (8, 0) else (256, 0)
    warp_registers = WARP * _rounded_up(max(registers, 1), _REGISTER_STEP)
    groups = {
        "the work-group size": min(most_groups, most_warps // warps),
        "registers": _REGISTERS_PER_SCHEDULER // warp_registers * _SCHEDULERS // warps,
        "local memory": local_kib * 1024 // _rounded_up(max(local_bytes + reserved, 1), step),
    }
    limit = min(groups, key=groups.__getitem__)
    return 100 * groups[limit] * warps / most_warps, limit if groups[limit] * warps < most_warps else None


def _rounded_up(number: int, step: int) -> int:
    return number + -number % step
