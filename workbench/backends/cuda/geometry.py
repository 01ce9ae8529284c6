"""Turns sizes in threads into CUDA's grid and block."""

import math

from workbench.kernel.plan import Call
from workbench.measuring.trial import Failure

Dimensions = tuple[int, ...]

# These are the same on every card.
_MOST_BLOCKS = (2**31 - 1, 65_535, 65_535)
_DEEPEST_BLOCK = 64
_USUAL_BLOCK = 256


def grid_and_block(call: Call, most_threads: int) -> tuple[Dimensions, Dimensions]:
    """Returns both in three dimensions. `most_threads` is what the kernel's registers and launch bounds allow."""
    threads = (*call.global_size, 1, 1)[:3]
    # With no local size, exactly the global size is launched, as in OpenCL.
    usual = next(size for size in range(min(_USUAL_BLOCK, most_threads), 0, -1) if threads[0] % size == 0)
    block = (*(call.local_size or (usual,)), 1, 1)[:3]
    if not 1 <= math.prod(block) <= most_threads or block[2] > _DEEPEST_BLOCK:
        raise Failure(
            "launch_error",
            f"The block size {call.local_size} is illegal: with its registers and launch bounds, {call.entry} takes "
            f"1 to {most_threads} threads, of which at most {_DEEPEST_BLOCK} in z.",
        )
    grid = tuple(count // size for count, size in zip(threads, block, strict=True))
    if any(count > most for count, most in zip(grid, _MOST_BLOCKS, strict=True)):
        raise Failure("launch_error", f"The grid of {grid} blocks is past CUDA's limit of {_MOST_BLOCKS}.")
    return grid, block
