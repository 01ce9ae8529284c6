"""Measures how the f16 conversion's time grows with the nodes, and its memory with the weights (Linux only).

python benchmarks/precision_scale.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from workbench import precision

# The child's own high-water mark: getrusage would include what it inherits from this process.
PEAK = """
import re, sys, onnx
from workbench import precision
{}
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
WAYS = {
    "convert_file": "precision.convert_file(sys.argv[1], sys.argv[1] + '.f16')",
    "onnx.load and to_fp16": "precision.to_fp16(model := onnx.load(sys.argv[1]))",
}


def chain(op: str, constants: list[np.ndarray], length: int) -> onnx.ModelProto:
    """`length` nodes in a row and then a sine, so every node is visited by the search for the angle."""
    nodes = [helper.make_node(op, [f"v{at}", f"c{at % len(constants)}"], [f"v{at + 1}"]) for at in range(length)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None]) for name in ("v0", "y"))
    weights = [numpy_helper.from_array(array, f"c{at}") for at, array in enumerate(constants)]
    graph = helper.make_graph([*nodes, helper.make_node("Sin", [f"v{length}"], ["y"])], "chain", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def time_chains() -> None:
    for length in (1_000, 10_000, 100_000):
        model = chain("Add", [np.ones(1, np.float32)], length)
        start = time.perf_counter()
        precision.to_fp16(model)
        seconds = time.perf_counter() - start
        print(f"{length:>7} nodes: {seconds:6.2f} s, {seconds / length * 1e6:.0f} us a node")


def measure_memory(layers: int, width: int, *, external: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        model = chain("MatMul", [np.full((width, width), 0.5, np.float32)] * layers, layers)
        onnx.save(model, path, save_as_external_data=external)
        model_bytes = sum(part.stat().st_size for part in Path(folder).iterdir())
        kind = "external" if external else "embedded"
        for way, code in WAYS.items():
            peak_bytes = 1024 * int(subprocess.check_output([sys.executable, "-c", PEAK.format(code), path]))
            print(
                f"{model_bytes / 1e6:.0f} MB in {layers} {kind} tensor(s), "
                f"{way}: the process peaks at {peak_bytes / model_bytes:.2f}x"
            )


if __name__ == "__main__":
    time_chains()
    measure_memory(32, 2048, external=False)
    measure_memory(32, 2048, external=True)
    measure_memory(1, 11585, external=False)
