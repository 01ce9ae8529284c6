"""The rotary embedding study: how the error grows with the angle, and what it costs to be right.

The notebook has a copy of each step, for the user to edit.
"""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.catalog import Step, run_steps
from workbench.operators.rope.kernels import TOLERANCE, make_kernel

SHAPES = {
    "Llama-3 queries": (4096, 32, 128),
    "SmolLM2 queries": (8192, 9, 64),
    "one shared key head": (32768, 1, 64),  # no other head shares the cost of its sines
}
_MOST_CPU_ELEMENTS = 1 << 21

METHODS: dict[str, wb.Config] = {
    "f16 angle, native_sin": {"ANGLE_BITS": 16, "NATIVE_SIN": True, "REDUCE": False},
    "f16 angle, sin": {"ANGLE_BITS": 16, "NATIVE_SIN": False, "REDUCE": False},
    "f32 angle, native_sin": {"ANGLE_BITS": 32, "NATIVE_SIN": True, "REDUCE": False},
    "f32 angle, reduced, native_sin": {"ANGLE_BITS": 32, "NATIVE_SIN": True, "REDUCE": True},
    "f32 angle, sin": {"ANGLE_BITS": 32, "NATIVE_SIN": False, "REDUCE": False},
}


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """Returns `errors`, each method at each angle; `costs`, the safe methods against the cheapest; and `graph`.

    `graph` is LTX-Video's rotary embedding under each precision policy, and needs the onnx extra.
    """
    powers = (2, 12, 20) if quick else range(2, 21, 2)
    steps: list[Step] = [("errors", angle_errors, {"largest_angle": 2**power - 1, "store": store}) for power in powers]
    effort = {"budget": 2 if quick else 8, "limit_s": 0.3 if quick else 0.6, "store": store}
    for name in list(SHAPES)[1:] if quick else SHAPES:
        steps.append(("costs", safety_cost, fitted(device, *SHAPES[name]) | effort | {"case": name}))
    return run_steps(device, [*steps, ("graph", ltx_video_graph, {})])


def fitted(device: wb.Device | None, tokens: int, heads: int, dim: int) -> dict[str, Any]:
    """Returns the shape as it is for a GPU, and with fewer tokens for a CPU."""
    tokens = tokens if device and device.is_gpu else max(1, min(tokens, _MOST_CPU_ELEMENTS // (heads * dim)))
    return {"tokens": tokens, "heads": heads, "dim": dim}


def in_one_layout(kernel: wb.Kernel) -> wb.Kernel:
    """Narrows the space to one work layout, so that only the way of computing the sine varies."""
    if "ISA" in kernel.space.names:
        return kernel.where(lambda ISA, THREADS: (kernel.default["ISA"], 1) == (ISA, THREADS))
    widest = tuple(max(kernel.space.values[name]) for name in ("VEC", "WG"))
    return kernel.where(lambda SERIAL, VEC, WG: not SERIAL and widest == (VEC, WG))


def method_of(config: wb.Config) -> str:
    """Names a configuration's way of computing the sine."""
    return next(
        name for name, method in METHODS.items() if all(config.get(key, False) == method[key] for key in method)
    )


def angle_errors(
    device: wb.Device, pool: wb.DevicePool, largest_angle: int, dim: int = 128, store: wb.FilePath | None = None
) -> pd.DataFrame:
    """Checks each method against float64, with angles up to this many radians."""
    kernel = make_kernel(device, tokens=256, heads=1, dim=dim, last_position=largest_angle)
    run = wb.tune(in_one_layout(kernel), device=device, client=pool, store=store)
    return run.frame.assign(method=list(map(method_of, run.configs)), tolerance=TOLERANCE)


def safety_cost(
    device: wb.Device,
    pool: wb.DevicePool,
    tokens: int,
    heads: int,
    dim: int,
    case: str = "",
    budget: int = 8,
    limit_s: float = 0.6,
    store: wb.FilePath | None = None,
) -> Iterator[pd.DataFrame]:
    """Tunes the kernel with an f16 angle, and compares each safe method with it in that same work layout."""
    # Some devices' native_sin is too rough at any angle, and a wrong kernel is never timed.
    right = set(angle_errors(device, pool, 4095, store=store).query("status == 'ok'")["method"])
    native = "f32 angle, native_sin" in right
    exact = make_kernel(device, tokens, heads, dim, last_position=4095)
    cheap = make_kernel(device, tokens, heads, dim, last_position=4095, reference_angle="float16")
    cheap = cheap.where(lambda ANGLE_BITS, NATIVE_SIN: (16, native) == (ANGLE_BITS, NATIVE_SIN))
    best = wb.tune(cheap, budget=budget, device=device, client=pool, store=store).best
    for method in (each for each in ("f32 angle, sin", "f32 angle, reduced, native_sin") if each in right):
        safe = exact.variant(**{name: METHODS[method].get(name, value) for name, value in best.items()})
        result = wb.compare(cheap.variant(**best), safe, device=device, client=pool, limit_s=limit_s, family_size=2)
        yield result.frame.assign(method=method, case=case or f"[{tokens}, {heads}, {dim}]", **exact.shape)


def ltx_video_graph() -> Iterator[pd.DataFrame]:
    """Yields the precision report of LTX-Video's rotary embedding under each policy, if the onnx extra is installed."""
    if not find_spec("onnx"):
        return
    from workbench.precision.ltx_video import ltx_video_inputs, ltx_video_model
    from workbench.precision.report import report

    for policy in ("all", "upstream", "safe"):
        frame = report(ltx_video_model(), ltx_video_inputs(), policy=policy)
        tensors = {side: frame[side].str.join(" ") for side in ("inputs", "outputs")}
        yield frame.assign(policy=policy, device="onnx.reference", **tensors)
