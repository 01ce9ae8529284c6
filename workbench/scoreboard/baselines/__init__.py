"""ONNX Runtime, OpenVINO, PyTorch and CLBlast as sides of a comparison, each with its best settings."""

from workbench.scoreboard.baselines.clblast import clblast_baseline
from workbench.scoreboard.baselines.onnx_models import (
    import_openvino,
    onnx_baselines,
    onnx_model,
    onnx_runtime_baseline,
    openvino_baseline,
)
from workbench.scoreboard.baselines.pytorch import import_torch, on_gpu, torch_baseline, torch_baselines

__all__ = [
    "clblast_baseline",
    "import_openvino",
    "import_torch",
    "on_gpu",
    "onnx_baselines",
    "onnx_model",
    "onnx_runtime_baseline",
    "openvino_baseline",
    "torch_baseline",
    "torch_baselines",
]
