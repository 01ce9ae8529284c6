"""Converts SmolLM2-135M-Instruct to f16, beside ONNX Runtime's converter, and compares the logits.

    python benchmarks/precision_smollm2.py export FOLDER     # needs torch, transformers and onnxscript
    python benchmarks/precision_smollm2.py measure FOLDER    # needs the onnx extra

The input is 192 tokens of this project's licence, at positions 8,000 to 8,191. Each model is run in true f16
arithmetic, and by ONNX Runtime's CPU provider, which computes most f16 nodes in f32.
"""

import argparse
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
POSITIONS = np.arange(8000, 8192)[None]
TEXT = Path(__file__).parent.parent / "LICENSE"


def export(folder: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, attn_implementation="eager")

        def forward(self, input_ids: torch.Tensor, position_ids: torch.Tensor) -> torch.Tensor:
            mask = torch.ones_like(input_ids)
            return self.model(input_ids, mask, position_ids, use_cache=False).logits

    tokens = AutoTokenizer.from_pretrained(MODEL)(" ".join(TEXT.read_text().split()))["input_ids"]
    inputs = {"input_ids": np.array([tokens[: POSITIONS.size]]), "position_ids": POSITIONS}
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs.npz", **inputs)
    length = {1: torch.export.Dim("tokens")}
    torch.onnx.export(
        Logits().eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        folder / "f32.onnx",
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes=(length, length),
        opset_version=18,
    )


def measure(folder: Path) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    import pandas as pd
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    from workbench import precision

    onnxruntime.set_default_logger_severity(3)
    warnings.filterwarnings("ignore", "Policy 'all'")
    source, inputs = folder / "f32.onnx", dict(np.load(folder / "inputs.npz"))
    exact = onnxruntime.InferenceSession(source).run(None, inputs)[0]
    plan = precision.report(source)

    def stock(target: Path, blocked: list[str]) -> None:
        model = convert_float_to_float16(onnx.load(source), keep_io_types=True, node_block_list=blocked)
        if blocked:  # or each blocked node hands its result to the next through f16
            OnnxModel(model).remove_cascaded_cast_nodes()
        OnnxModel.graph_topological_sort(model.graph)
        onnx.save(model, target)

    def size(path: Path) -> int:
        return sum(part.stat().st_size for part in path.parent.glob(f"{path.name}*"))

    statistics = plan.node[plan.reason == "normalisation statistic"].tolist()
    converters = {
        "workbench": lambda target: precision.convert_file(source, target),
        "workbench, policy all": lambda target: precision.convert_file(source, target, policy="all"),
        "ONNX Runtime": lambda target: stock(target, []),
        "ONNX Runtime, norms blocked": lambda target: stock(target, statistics),
    }
    rows = []
    for name, convert in converters.items():
        with tempfile.TemporaryDirectory() as scratch:
            convert(target := Path(scratch) / "f16.onnx")
            runs = {
                "true f16": precision.evaluate(onnx.load(target), inputs)["logits"],
                "CPU provider": onnxruntime.InferenceSession(target).run(None, inputs)[0],
            }
            rows += [
                {
                    "converter": name,
                    "run": run,
                    "size_%": 100 * size(target) / size(source),
                    "finite_%": 100 * np.isfinite(logits).mean(),
                    "max_error": np.abs(logits - exact).max(),
                    "mean_error": np.abs(logits - exact).mean(),
                    "same_top_token_%": 100 * (logits.argmax(-1) == exact.argmax(-1)).mean(),
                }
                for run, logits in runs.items()
            ]
    print(f"f32: {size(source) / 1e6:.0f} MB, largest logit {np.abs(exact).max():.1f}")
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["export", "measure"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    {"export": export, "measure": measure}[arguments.step](arguments.folder)
