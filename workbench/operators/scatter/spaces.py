"""Scatter's parameters on each kind of device, with a good default."""

from functools import lru_cache

import workbench as wb
from workbench.model.space import Config
from workbench.operators.building import thread_counts

_BLOCKS = (256, 1024, 4096, 16384)
_DEFAULT_BLOCK = 4096


@lru_cache(maxsize=32)
def space_and_default(device: wb.Device, long_atomics: bool) -> tuple[wb.Space, Config]:
    """The default is the same dynamic build for every shape."""
    if device.language == "c":
        space = wb.Space(PATH=["columns"], STATIC=[False, True], BLOCK=_BLOCKS, THREADS=thread_counts(device))
        return space, {"PATH": "columns", "STATIC": False, "BLOCK": _DEFAULT_BLOCK, "THREADS": device.compute_units}

    groups = [size for size in (128, 256, 512) if size <= device.max_group_size] or [device.max_group_size]
    has_atomics = not long_atomics or "cl_khr_int64_base_atomics" in device.features
    on_gpu = device.kind == "gpu"

    def sensible(PATH: str, WG: int, ITEMS: int, BLOCK: int) -> bool:
        if PATH == "elements":
            return has_atomics and BLOCK == 1 and (WG in groups if on_gpu else (groups[0], 4) == (WG, ITEMS))
        return ITEMS == 1 and ((groups[0], 1) == (WG, BLOCK) if on_gpu else WG == 1 and BLOCK > 1)

    space = wb.Space(
        PATH=["elements", "columns"], STATIC=[False, True], WG={1, *groups}, ITEMS=[1, 2, 4, 8], BLOCK=[1, *_BLOCKS]
    ).where(sensible)
    if not on_gpu:
        chosen = ("columns", 1, 1, _DEFAULT_BLOCK)
    else:
        chosen = ("elements", groups[0], 4, 1) if has_atomics else ("columns", groups[0], 1, 1)
    return space, dict(zip(("PATH", "WG", "ITEMS", "BLOCK"), chosen, strict=True)) | {"STATIC": False}
