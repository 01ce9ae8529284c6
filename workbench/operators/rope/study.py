"""How does the error grow with the angle, and what does it cost to be right?"""

from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.rope.kernels import TOLERANCE, make_kernel

SHAPES = {
    "Llama-3 queries": (4096, 32, 128),
    "SmolLM2 queries": (8192, 9, 64),
    "one shared key head": (32768, 1, 64),  # no other head shares the cost of its sines
}
_MOST_PROCESSOR_ELEMENTS = 1 << 21
_TIMED_POSITIONS = 4096

METHODS: dict[str, wb.Config] = {
    "f16 angle, native_sin": {"ANGLE_BITS": 16, "NATIVE_SIN": True, "REDUCE": False},
    "f16 angle, sin": {"ANGLE_BITS": 16, "NATIVE_SIN": False, "REDUCE": False},
    "f32 angle, native_sin": {"ANGLE_BITS": 32, "NATIVE_SIN": True, "REDUCE": False},
    "f32 angle, reduced, native_sin": {"ANGLE_BITS": 32, "NATIVE_SIN": True, "REDUCE": True},
    "f32 angle, sin": {"ANGLE_BITS": 32, "NATIVE_SIN": False, "REDUCE": False},
}
_SAFE = ("f32 angle, sin", "f32 angle, reduced, native_sin")


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """`errors` has each method at each angle; `costs` compares the safe ones with the cheapest; `graph` is the
    LTX-Video graph under each policy, if the onnx extra is there."""
    errors = _errors(device, quick, store)
    # Some devices' native_sin is too rough at any angle, and a wrong kernel is never timed.
    right = errors.query(f"status == 'ok' and last_position == {_TIMED_POSITIONS - 1}")["method"].tolist()
    tables = {"errors": errors, "costs": _costs(device, right, quick, store)}
    if find_spec("onnx"):
        tables["graph"] = _ltx_video_graph().assign(device="onnx.reference")
    return tables


def _errors(device: wb.Device, quick: bool, store: wb.FilePath | None) -> pd.DataFrame:
    def in_one_layout(**shape: Any) -> wb.Kernel:
        kernel = make_kernel(device, **shape)
        if device.language == "c":
            return kernel.where(lambda ISA, THREADS: (kernel.default["ISA"], 1) == (ISA, THREADS))
        widest = tuple(max(kernel.space.values[name]) for name in ("VEC", "WG"))
        return kernel.where(lambda SERIAL, VEC, WG: not SERIAL and widest == (VEC, WG))

    sizes = [1 << power for power in ((2, 12, 20) if quick else range(2, 21, 2))]
    shapes = [{"tokens": 256, "heads": 1, "dim": 128, "last_position": size - 1} for size in sizes]
    frame = wb.sweep(in_one_layout, shapes, device=device, store=store).frame
    names = {tuple(method.values()): name for name, method in METHODS.items()}
    keys = zip(frame["ANGLE_BITS"], frame["NATIVE_SIN"], frame.get("REDUCE", [False] * len(frame)), strict=True)
    return frame.assign(method=[names[key] for key in keys], tolerance=TOLERANCE)


def _costs(device: wb.Device, methods: list[str], quick: bool, store: wb.FilePath | None) -> pd.DataFrame:
    """Each method runs in the layout that suits the f16 angle, so the cost of being right is not understated."""
    names = list(SHAPES)[1:] if quick else list(SHAPES)
    shapes = [_shape(device, *SHAPES[name]) for name in names]
    kernel_at = cache(partial(make_kernel, device))

    def with_f16_angle(**shape: Any) -> wb.Kernel:
        kernel = kernel_at(**shape, reference_angle="float16")
        return kernel.where(lambda ANGLE_BITS, NATIVE_SIN: (16, native) == (ANGLE_BITS, NATIVE_SIN))

    native = "f32 angle, native_sin" in methods
    tuned = wb.sweep(with_f16_angle, shapes, budget=2 if quick else 8, device=device, store=store)
    winners = {tuple(shape.values()): run.best for shape, run in zip(shapes, tuned.runs, strict=True)}

    def cheapest(**shape: Any) -> wb.Variant:
        return with_f16_angle(**shape).variant(**winners[tuple(shape.values())])

    def safe(method: str, **shape: Any) -> wb.Variant:
        config = winners[tuple(shape.values())]
        return kernel_at(**shape).variant(**{name: METHODS[method].get(name, value) for name, value in config.items()})

    options: dict[str, Any] = {"shapes": shapes, "device": device, "limit_s": 0.3 if quick else 0.6}
    frames = (
        wb.compare(cheapest, partial(safe, method), **options).frame.assign(method=method, case=names)
        for method in _SAFE
        if method in methods
    )
    return pd.concat(frames, ignore_index=True)


def _shape(device: wb.Device, tokens: int, heads: int, dim: int) -> dict[str, Any]:
    if device.kind != "gpu":
        tokens = min(tokens, _MOST_PROCESSOR_ELEMENTS // (heads * dim))
    return {"tokens": tokens, "heads": heads, "dim": dim, "last_position": _TIMED_POSITIONS - 1}


def _ltx_video_graph() -> pd.DataFrame:
    from workbench.precision.ltx_video import ltx_video_inputs, ltx_video_model
    from workbench.precision.report import report

    frames = (
        report(ltx_video_model(), ltx_video_inputs(), policy=policy).assign(policy=policy)
        for policy in ("all", "upstream", "safe")
    )
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(inputs=frame["inputs"].str.join(" "), outputs=frame["outputs"].str.join(" "))
