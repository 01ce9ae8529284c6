"""Captures, replays, tunes and applies all-MiniLM-L6-v2 on OpenVINO's GPU plugin, for docs/capture.md.

hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir minilm
python benchmarks/capture_model.py minilm/onnx/model.onnx
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TOKENS, INFERENCES = 128, 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument(
    "--steps", nargs="+", default=["replay", "overhead", "gains"], choices=["replay", "overhead", "gains"]
)
parser.add_argument("--pairs", type=int, default=9)
parser.add_argument("--top", type=int, default=6)
parser.add_argument("--out", type=Path, help="Keep the capture in this folder.")
parser.add_argument("--infer", type=Path, help="Be the application, and append its times and its output to this file.")
options = parser.parse_args()


def infer(device):
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov

    core = ov.Core()
    model = core.read_model(options.model)
    model.reshape({each.any_name: [1, TOKENS] for each in model.inputs})
    request = core.compile_model(model, device, {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()
    ones = np.ones((1, TOKENS), np.int64)
    tokens = np.random.default_rng(0).integers(1000, 30000, ones.shape)
    times_ms = []
    for _ in range(INFERENCES):
        start = time.perf_counter()
        output = request.infer({"input_ids": tokens, "attention_mask": ones, "token_type_ids": 0 * ones})[0]
        times_ms.append(1000 * (time.perf_counter() - start))
    return {"first_ms": times_ms[0], "later_ms": statistics.median(times_ms[1:]), "output": output[0, ::16].tolist()}


def measure(folder):
    import workbench as wb
    from workbench.capture import running
    from workbench.capture.records import Disguise

    log = folder / "runs.jsonl"
    command = [sys.executable, __file__, str(options.model), "--infer", str(log)]
    as_gpu = not any(each.is_gpu for each in wb.devices())
    right = np.array(infer("CPU")["output"])

    def last_run():
        run = json.loads(log.read_text().splitlines()[-1])
        assert np.abs(run["output"] - right).max() < 1e-3, "The output differs from that of OpenVINO's CPU plugin."
        return run

    variables = running.environment(Disguise(as_gpu, hide_usm=True), None)  # builds the interposer, outside the timing
    start = time.perf_counter()
    capture = wb.capture(command, out=options.out or folder / "captured", as_gpu=as_gpu, hide_usm=True)
    capture_s, captured, frame = time.perf_counter() - start, last_run(), capture.frame
    yield "Device", capture.device().name + " with `--as-gpu`" * as_gpu
    yield "Launches; distinct ones; kernels", f"{frame.launches.sum():,}; {len(frame)}; {frame.kernel.nunique()}"
    yield (
        "Size of the capture; of the model",
        f"{capture.nbytes / 1e6:.0f} MB; {options.model.stat().st_size / 1e6:.0f} MB",
    )
    if "replay" in options.steps:
        rows = capture.replay()
        print(rows.query("status != 'ok'")[["kernel", "share", "status", "message"]].to_string(), file=sys.stderr)
        passed = rows.query("status == 'ok'")
        yield "Kernel time that replays to the recorded outputs", f"{passed.share.sum():.1%} ({len(passed)} launches)"
    if "overhead" in options.steps:
        # Without the interposer the plugin refuses a CPU, so there the baseline is a run that only times the launches.
        bare = running.run(command, variables if as_gpu else os.environ, folder / "bare", quiet=False)
        without, baseline = last_run(), "only timed" if as_gpu else "alone"
        yield f"Whole run: {baseline}; captured", f"{bare.wall_ms / 1000:.1f} s; {capture_s:.1f} s"
        for name, key in (("First inference", "first_ms"), ("Later inferences", "later_ms")):
            yield f"{name}: {baseline}; captured", f"{without[key]:,.1f} ms; {captured[key]:,.1f} ms"
    if "gains" in options.steps:
        tuned = capture.tune(top=options.top, budget=12, store=None)
        print(tuned.to_string(), file=sys.stderr)
        tried = tuned.dropna(subset="tried")
        text = (
            f"{len(tried)} launches ({tried.share.sum():.0%} of the time); {tried.wrong.sum():.0f}; {tuned.kept.sum()}"
        )
        yield "`tune`: tuned; sizes found wrong; changes kept", text
        applied = capture.apply(command, pairs=options.pairs)
        last_run()
        print(applied.frame.to_string(), applied, sep="\n", file=sys.stderr)
        for name, each in (("kernel time", applied.kernel_time), ("wall time", applied.wall_time)):
            interval = f"{each.speedup:.3f} ({each.interval[0]:.3f} to {each.interval[1]:.3f})"
            yield f"`apply`, {options.pairs} pairs: speed-up in {name}", f"{interval}, {each.verdict}"


if options.infer:
    with options.infer.open("a") as file:
        print(json.dumps(infer("GPU")), file=file)
else:
    with tempfile.TemporaryDirectory() as temporary:
        for row in measure(Path(temporary)):
            print("| {} | {} |".format(*row), flush=True)
