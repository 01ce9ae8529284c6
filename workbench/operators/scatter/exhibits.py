"""Two faults from OpenVINO's history, wrong on purpose, and what the workbench makes of them.

Nothing here is used by the real operator.
"""

import math
from typing import cast

import numpy as np
import pandas as pd

import workbench as wb
from workbench.operators.building import bundled_source
from workbench.operators.scatter.problems import seeded_tensors, spatial_padding

# The exhibit's FAULT, and the share of the boxes that is scattered.
EXHIBITS = {
    "input read at the output's offset": ("read_at_output_offset", 0.5),
    "copy skipped for empty indices": ("copy_skipped", 0.0),
}
_PICTURED_BOXES, _PICTURED_CHANNELS = 6, 6


def exhibit_kernel(shape: tuple[int, ...], count: int) -> wb.Kernel:
    """A scatter of `count` boxes into a padded output. FAULT="none" is the same code, mended."""
    data, indices, updates = seeded_tensors(shape, count, 0, "slices", shape[0], np.dtype(np.float32))
    expect = data.copy()
    expect[indices[:, 0, 0, 0]] = updates
    padding = spatial_padding(len(shape))
    # The misplaced reads run past the data. Room is left there, so that the exhibit harms nothing.
    spare_boxes = math.prod(padding.padded_shape(shape)) // data[0].size + 1 - len(data)
    room = wb.Padding((0, 0, 0, 0), (spare_boxes, 0, 0, 0))
    return wb.Kernel(
        bundled_source("scatter/exhibits", "opencl"),
        args={
            "y": wb.Out(expect, rtol=0, padding=padding),
            "y_layout": padding.layout(shape),
            "data": room.pad(data),
            "data_layout": room.layout(shape),
            "indices": indices,
            "updates": updates,
            "row": np.int32(data[0].size),
        },
        launches=[
            wb.Launch(
                "exhibit_copy",
                ["y", "y_layout", "data", "data_layout"],
                global_size=data.size,
                when=lambda FAULT: FAULT != "copy_skipped" or count > 0,
            ),
            wb.Launch("exhibit_update", ["y", "y_layout", "indices", "updates", "row"], global_size=indices.size),
        ],
        space=wb.Space(FAULT=["none", *(fault for fault, _ in EXHIBITS.values())]),
        defines={"READ_AT_OUTPUT_OFFSET": lambda FAULT: FAULT == "read_at_output_offset"},
        name="scatter_exhibit",
    )


def replay_faults(shape: tuple[int, ...], device: wb.Device) -> dict[str, pd.DataFrame]:
    """`faults` has the verdicts on each exhibit and on its mended twin; `elements` has a corner of its output."""
    kernels = {name: exhibit_kernel(shape, int(share * shape[0])) for name, (_, share) in EXHIBITS.items()}

    def beside_mended(exhibit: str) -> wb.Kernel:
        return kernels[exhibit].where(lambda FAULT: FAULT in ("none", EXHIBITS[exhibit][0]))

    verdicts = wb.sweep(beside_mended, [{"exhibit": name} for name in EXHIBITS], device=device, store=None).frame
    corners = [_corner(kernels[name], fault, device).assign(exhibit=name) for name, (fault, _) in EXHIBITS.items()]
    return {
        "faults": verdicts[["exhibit", "FAULT", "status", "message", "device"]],
        "elements": pd.concat(corners, ignore_index=True).assign(device=device.model),
    }


def _corner(kernel: wb.Kernel, fault: str, device: wb.Device) -> pd.DataFrame:
    actual = wb.execute(kernel.variant(FAULT=fault), device=device)["y"]
    right = actual == cast(wb.Out, kernel.args["y"]).expect
    corner = np.s_[:_PICTURED_BOXES, :_PICTURED_CHANNELS]
    # An output starts as NaN, and the data has none.
    states = np.select([right[corner], np.isnan(actual[corner])], ["right", "never written"], "wrong")
    places = np.indices(states.shape).reshape(states.ndim, -1)
    frame = pd.DataFrame(dict(zip(("box", "channel", "row", "column"), places, strict=True)))
    return frame.assign(state=states.reshape(-1), wrong_share=1 - right.mean())
