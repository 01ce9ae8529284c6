"""Times `wb.explain` on a kernel of about a millisecond with ten parameters, and counts its false alarms.

    python benchmarks/explain.py [DEVICE ...]

Three parameters matter. Four aren't used, and three only change a constant, so those seven should get no cost.
"""

import sys
import time

import numpy as np

import workbench as wb

BODY = """
    float sum = 0, factor = 0.5f + 1e-9f * (SMALL_A + SMALL_B), step = 1 + 1e-7f * SMALL_C;
    for (int k = 0; k < steps * TIMES + EXTRA * steps / 8; k++) sum = sum * factor + step;
    y[i] = x[i] + sum;
"""
IDLE = ("UNUSED_A", "UNUSED_B", "UNUSED_C", "UNUSED_D", "SMALL_A", "SMALL_B", "SMALL_C")


def make_kernel(device: wb.Device, steps: int) -> wb.Kernel:
    x = np.random.default_rng(0).random(1 << (22 if device.is_gpu else 13), np.float32)
    space = wb.Space(TIMES=[1, 2, 3, 4], EXTRA=[0, 1, 2, 4], WG=[32, 64, 128, 256], **dict.fromkeys(IDLE, (1, 2, 4, 8)))
    options = {"args": {"y": wb.Out(x + 2), "x": x, "steps": np.int32(steps)}, "space": space}
    options |= {"default": dict.fromkeys(space.names, 1) | {"EXTRA": 0, "WG": 128}}
    if device.language == "c":
        loops = f"for (int at = 0; at < {x.size}; at += WG) for (int i = at; i < at + WG; i++) {{ {BODY} }}"
        text = f"void work(float *y, const float *x, int steps) {{ {loops} }}"
    else:
        text = "__kernel void work(__global float *y, __global float *x, int steps)"
        text += f"{{ int i = get_global_id(0); {BODY} }}"
        options |= {"global_size": x.size, "local_size": lambda WG: WG}
    return wb.Kernel(wb.Source.from_text(text, device.language), "work", **options)


for name in sys.argv[1:] or [None]:
    device = wb.find_device(name)
    trial_ms = wb.tune(make_kernel(device, 256), device=device, budget=1, store=None).time_ms
    run = wb.tune(make_kernel(device, max(32, round(256 / trial_ms))), device=device, budget=1, store=None)
    start = time.monotonic()
    frame = wb.explain(run).frame
    seconds, idle = time.monotonic() - start, frame[frame["parameter"].isin(IDLE)]
    print(f"{device.name}: {len(frame)} changes round a kernel of {run.time_ms:.2f} ms in {seconds:.1f} s.")
    print("  Changes that should cost nothing:", idle["verdict"].value_counts().to_dict())
    print("  TIMES=2, 3 and 4:", frame.query("parameter == 'TIMES'")["slowdown"].round(2).tolist())
