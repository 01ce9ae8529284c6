"""Captures OpenVINO's softmax and fully-connected kernels, and measures them. Their source is never stored."""

import importlib.util
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.catalog import as_live
from workbench.operators.fully_connected.problems import make_kernel

Shapes = Sequence[Mapping[str, Any]]

_ATTRIBUTE = re.compile(r"__attribute__\(\(reqd_work_group_size\(LWS, 1, 1\)\)\)")


def what_to_install() -> str:
    """Says what these steps lack on this machine, or nothing if they can run."""
    needs = [] if importlib.util.find_spec("openvino") else ["OpenVINO (pip install openvino)"]
    if not _intel_devices():
        needs.append("an Intel GPU or, on x86-64, Intel's OpenCL runtime for the CPU (the `cpu` extra)")
    return f"This section captures OpenVINO's own kernel. For that, install {' and '.join(needs)}." if needs else ""


def softmax(
    shapes: Shapes, group_sizes: Sequence[int], *, limit_s: float, store: wb.FilePath | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measures `softmax_gpu_bf` at each shape.

    Returns:
        Its paired comparisons without and with `reqd_work_group_size`, and its trials at each value of `LWS`.
    """
    gains, trials = [], []
    with wb.DevicePool() as pool:
        for shape, kernel, device in _captured("softmax", "softmax_gpu_bf*", shapes, ("rows", "cols")):
            text, found = _ATTRIBUTE.subn("", kernel.source.text)
            if not found:
                raise wb.WorkbenchError("This version of OpenVINO's softmax has no reqd_work_group_size line.")
            own = kernel.default["LOCAL_X"]
            where: dict[str, Any] = {"device": device, "client": pool}
            kernel = _over_lws(kernel, sorted({own, *(each for each in group_sizes if each <= shape["cols"])}))
            without = kernel.with_source(wb.Source.from_text(text, "opencl"))
            result = wb.compare(without, kernel, limit_s=limit_s, family_size=len(shapes), **where)
            gains.append(result.frame.assign(LWS=own, **shape))
            trials.append(wb.tune(kernel, store=store, **where).frame.assign(own_lws=own))
    return as_live(wb.concat(gains)), as_live(wb.concat(trials))


def fully_connected(shapes: Shapes, *, budget: int, limit_s: float, store: wb.FilePath | None = None) -> pd.DataFrame:
    """Compares `fully_connected_gpu_bf_tiled`, a, with the best of `budget` configurations of our kernel, b."""
    rows = []
    with wb.DevicePool() as pool:
        for shape, theirs, device in _captured("fully_connected", "fully_connected_gpu_bf_tiled*", shapes, ("m", "n")):
            where: dict[str, Any] = {"device": device, "client": pool, "timing": "cold"}
            ours = make_kernel(device, **shape)
            best = wb.tune(ours, budget=budget, store=store, **where).best if budget > 1 else {}
            pool.prebuild([theirs.variant(), ours.variant(**best)], device)
            result = wb.compare(theirs, ours.variant(**best), limit_s=limit_s, family_size=len(shapes), **where)
            rows.append(result.frame.assign(**shape))
    return as_live(wb.concat(rows))


def _intel_devices() -> list[wb.Device]:
    """Elsewhere the plugin has only its reference kernels."""
    return [each for each in wb.devices() if each.language == "opencl" and each.driver.startswith("Intel")]


def _captured(
    layer: str, pattern: str, shapes: Shapes, output_axes: tuple[str, str]
) -> Iterator[tuple[Mapping[str, Any], wb.Kernel, wb.Device]]:
    """Yields each shape with the kernel that the plugin launched for it, and the device."""
    if missing := what_to_install():
        raise wb.WorkbenchError(missing)
    command = [sys.executable, str(Path(__file__).with_name("layers.py")), layer, json.dumps(list(shapes))]
    with tempfile.TemporaryDirectory() as folder:
        as_gpu = not _intel_devices()[0].is_gpu
        capture = wb.capture(command, out=folder, kernel=pattern, as_gpu=as_gpu, hide_usm=True)
        if capture.exit_status:
            raise wb.WorkbenchError(f"OpenVINO failed with the status {capture.exit_status}; its message is above.")
        kernels = [capture.kernel(each) for each in capture.frame.query("replayable")["launch"]]
        for shape in shapes:
            output = (shape["dtype"], shape[output_axes[0]] * shape[output_axes[1]])
            fitting = [each for each in kernels if _output_of(each) == output]
            if len(fitting) != 1:
                launched = ", ".join(capture.frame["kernel"])
                raise wb.WorkbenchError(f"At {wb.describe(shape)}, no one launch is {pattern}. There were {launched}.")
            # The recorded outputs are the reference, so the original need not be built for further inputs.
            yield shape, fitting[0].with_shape(shape).replace(reference=None), capture.device()


def _output_of(kernel: wb.Kernel) -> tuple[str, int]:
    output: Any = kernel.args["output"]
    return output.expect.dtype.name, output.expect.size


def _over_lws(kernel: wb.Kernel, sizes: Sequence[int]) -> wb.Kernel:
    """Makes a parameter of `LWS`, the work-items for one row. The macros and sizes that follow from it do so still."""
    rows, cols = kernel.shape["rows"], kernel.shape["cols"]
    return kernel.replace(
        space=wb.Space(LWS=sizes),
        default={"LWS": kernel.default["LOCAL_X"]},
        defines={"ITEMS_NUM": lambda LWS: cols // LWS, "STACK_SIZE": lambda LWS: cols // LWS + 2},
        global_size=lambda LWS: (LWS, rows, 1),
        local_size=lambda LWS: (LWS, 1, 1),
        name="softmax_gpu_bf",
    )
