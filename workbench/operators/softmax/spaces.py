"""Softmax's parameters on each kind of device, with a good default and OpenVINO's rule."""

from functools import lru_cache

import workbench as wb
from workbench.operators.building import instruction_sets, thread_counts

_LARGEST_GROUP = 1024
_LONGEST_NARROW_ROW = 32
_LONGEST_SHORT_ROW = 2048
_VERY_LONG_ROW_BYTES = 160 << 10
_SMALL_ELEMENTS_PER_UNIT = 8192
# A split row is read twice, by small work-groups. So it takes this many compute units to match one that has it whole.
_UNITS_FOR_A_SPLIT_ROW = 2.5
_SECOND_LAUNCH_ELEMENTS = 22_000  # what one work-group gets through in the time that a split adds
SHORTEST_SPLIT_ROW = 4096
# Beyond this, an item's own running sum would lose accuracy and most of the device would be idle.
_MOST_PER_ITEM = 1024
_LINE_FLOATS, _LONG_STREAMED_ROW = 16, 16384
_PLAIN_BUILD = {"FIXED_GROUP": True, "STATIC": False, "REQD": False}


def power_of_two_from(count: float) -> int:
    return 1 << max(0, int(-(-count // 1)) - 1).bit_length()


def _largest_group(device: wb.Device) -> int:
    return min(_LARGEST_GROUP, 1 << device.max_group_size.bit_length() - 1)


def upstream_config(device: wb.Device, cols: int) -> wb.Config:
    """Returns OpenVINO's configuration for a static shape, without `reqd_work_group_size`."""
    group, per_item = 1, cols
    while (per_item > 32 or group < per_item) and 2 * group <= _largest_group(device):
        group, per_item = 2 * group, per_item // 2
    return {"PATH": "row", "WG": group, "TEAM": 0, "VEC": 1, **_PLAIN_BUILD, "STATIC": True}


@lru_cache(maxsize=256)
def opencl_space(device: wb.Device, rows: int, cols: int) -> wb.Space:
    largest = _largest_group(device)
    upstream_group = upstream_config(device, cols)["WG"]
    few_rows = rows < 8 * device.compute_units

    def sensible(PATH: str, WG: int, TEAM: int, VEC: int) -> bool:
        if PATH == "serial":
            return device.kind == "cpu" and (WG, TEAM, VEC) == (1, 0, 1)
        if PATH == "narrow":
            return device.kind == "gpu" and cols <= _LONGEST_NARROW_ROW and TEAM == 0 and VEC >= 4 and 64 <= WG <= 256
        if (PATH == "short") != (TEAM > 0) or (TEAM or WG) < 2 * (VEC - 1):
            return False
        if PATH == "short":
            fills = 2 * cols > TEAM * VEC or (TEAM, VEC) == (1, 1)
            return cols <= min(_LONGEST_SHORT_ROW, 64 * TEAM) and fills and max(TEAM + 1, min(64, largest)) <= WG <= 256
        if PATH == "split":
            return cols >= SHORTEST_SPLIT_ROW and (few_rows or cols > 32 * largest) and min(128, largest) <= WG
        occupied = min(16, largest) <= WG and 2 * cols > WG * VEC and (cols <= _MOST_PER_ITEM * WG or largest == WG)
        return occupied or (upstream_group, 1) == (WG, VEC)

    return (
        wb.Space(
            PATH=["row", "short", "narrow", "split", "serial"],
            WG=[1 << power for power in range(largest.bit_length())],
            TEAM=[0, 1, 2, 4, 8, 16, 32],
            VEC=[1, 2, 4, 8],
            FIXED_GROUP=[False, True],
            STATIC=[False, True],
            REQD=[False, True],
        )
        .where(sensible)
        # Each of these three implies the one before. Only the row path, which the study uses, has every step.
        .where(lambda FIXED_GROUP, STATIC, REQD: FIXED_GROUP >= STATIC >= REQD)
        .where(lambda PATH, FIXED_GROUP, REQD: PATH == "row" or (FIXED_GROUP and not REQD))
    )


@lru_cache(maxsize=256)
def opencl_default(device: wb.Device, rows: int, cols: int, itemsize: int) -> wb.Config:
    """Chooses a configuration that takes the row length at run time, so that growing rows compile only a few times."""
    group = min(128, _largest_group(device))
    vector = 16 // itemsize if cols >= 256 else 4 if cols >= 32 else 1
    # A small tensor is done sooner by more work-items. In a large one, each needs enough to repay the reductions.
    is_small = rows * cols < _SMALL_ELEMENTS_PER_UNIT * device.compute_units
    per_team_item = 32 if vector == 8 else 12 if is_small and cols < 256 else 24
    team = max(power_of_two_from(cols / per_team_item), power_of_two_from(2 * (vector - 1)))
    per_group_item = 48 if vector == 8 and rows >= 8 * device.compute_units else 32
    # A second launch pays only where rows are long, and leave most of the device idle.
    idle_share = 1 - _UNITS_FOR_A_SPLIT_ROW * rows / device.compute_units
    split = cols > _MOST_PER_ITEM * min(512, _largest_group(device)) or cols * idle_share > _SECOND_LAUNCH_ELEMENTS
    # The largest work-group leaves each work-item half the registers, so it is only for few or very long rows.
    row_group = 1024 if rows < 2 * device.compute_units or cols * itemsize > _VERY_LONG_ROW_BYTES else 512
    choices = [
        ("serial", 1, 0, 1),
        ("narrow", group, 0, 16 // itemsize),
        ("split", min(256, _largest_group(device)), 0, vector) if split else None,
        ("short", group, team, vector),
        ("row", min(power_of_two_from(cols / per_group_item), row_group, _largest_group(device)), 0, vector),
        ("row", upstream_config(device, cols)["WG"], 0, 1),
    ]
    configs = (dict(zip(("PATH", "WG", "TEAM", "VEC"), each, strict=True)) | _PLAIN_BUILD for each in choices if each)
    return next(config for config in configs if config in opencl_space(device, rows, cols))


@lru_cache(maxsize=16)
def c_space(device: wb.Device, half: bool) -> wb.Space:
    return wb.Space(
        ISA=instruction_sets(device), THREADS=thread_counts(device), STREAM=[False, True][: 1 if half else 2]
    )


def c_default(device: wb.Device, rows: int, cols: int, itemsize: int) -> wb.Config:
    beyond_cache = 2 * rows * cols * itemsize > (device.cache_bytes or 32 << 20)
    # A cache line that two rows share is written through the cache, which stalls the streaming stores beside it.
    whole_lines = cols % _LINE_FLOATS == 0 or cols >= _LONG_STREAMED_ROW
    stream = beyond_cache and itemsize == 4 and cols >= 256 and whole_lines
    return {"ISA": instruction_sets(device)[0], "THREADS": device.compute_units, "STREAM": stream}
