"""Scatter's cases and peers."""

from typing import Any, cast

import numpy as np

import workbench as wb
from workbench.operators.catalog import GPU, Case, Operator, Peers
from workbench.operators.peers.onnx_models import onnx_model, onnx_peers
from workbench.operators.peers.pytorch import torch_peers
from workbench.operators.scatter.problems import make_kernel
from workbench.operators.scatter.study import study


def _random_sum(side: int, axis: int) -> Case:
    shape = {"shape": (side, side), "count": side, "axis": axis, "reduction": "sum", "pattern": "random"}
    return Case(f"sum [{side}, {side}] axis {axis}", shape)


def _peers(kernel: wb.Kernel, device: wb.Device) -> Peers:
    inputs = {name: cast(np.ndarray, kernel.args[name]) for name in ("data", "indices", "updates")}
    axis, adds = kernel.shape["axis"], kernel.shape["reduction"] == "sum"

    def with_torch(data: Any, indices: Any, updates: Any) -> Any:
        return data.scatter_add(axis, indices, updates) if adds else data.scatter(axis, indices, updates)

    def model() -> Any:
        from onnx.helper import make_node

        node = make_node("ScatterElements", list(inputs), ["y"], axis=axis, reduction="add" if adds else "none")
        return onnx_model([node], inputs, inputs["data"].dtype)

    return torch_peers(with_torch, *inputs.values()) if device.kind == "gpu" else onnx_peers(model, inputs, device)


OPERATOR = Operator(
    name="scatter",
    make_kernel=make_kernel,
    cases=(
        # PyTorch promises no order among duplicates, so on a GPU it is the second case that does equal work.
        Case("R-CNN 500 of 1000", {}),
        Case("R-CNN 500 of 1000, unique", {"unique": True}, GPU),
        Case("R-CNN 500 of 1000, sum", {"reduction": "sum"}, GPU),
        _random_sum(1024, 0),
        _random_sum(1024, 1),
        _random_sum(1021, 1),
    ),
    peers=_peers,
    study=study,
    budget=12,
)
