"""Records the accuracy of int4 layers on HuggingFaceTB/SmolLM2-135M-Instruct, for the fully-connected notebook.

hf download HuggingFaceTB/SmolLM2-135M-Instruct model.safetensors --local-dir smollm2
python benchmarks/fully_connected_smollm2.py smollm2/model.safetensors
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import workbench as wb
from workbench.operators.fully_connected.accuracy import layer_accuracy
from workbench.scoreboard.recordings import record

MODEL = "SmolLM2-135M-Instruct"
# The embedding is also the output layer.
LAYERS = ("model.layers.15.mlp.down_proj", "model.layers.15.mlp.up_proj", "model.embed_tokens")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path)
parser.add_argument("--device", default="native")
parser.add_argument("--out", type=Path, default=Path("results/reference"))
options = parser.parse_args()

device = wb.find_device(options.device)
frame = pd.concat([layer_accuracy(options.file, layer, device=device) for layer in LAYERS], ignore_index=True)
frame = frame.drop(columns="origin").assign(layer=MODEL + " " + frame["layer"])
print(frame.drop(columns="device").to_string(index=False))
with tempfile.TemporaryDirectory() as store:
    print(record("fully_connected_accuracy", {"accuracy": frame}, device, options.out, Path(store)))
