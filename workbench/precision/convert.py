"""The conversion from end to end, in memory."""

import os
from collections.abc import Collection
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto
from onnx.external_data_helper import uses_external_data

from workbench.kernel.errors import WorkbenchError

from .constants import measure_constants
from .policies import POLICIES, Plan, Policy, decide
from .prepare import INVALID, prepare
from .reader import read_graph
from .rewrite import Rewriter
from .weights import Weights, tensors_of

Model = ModelProto | str | os.PathLike[str]


class Conversion:
    """A model that has been read and planned. Large tensors stay where they are until they are asked for."""

    def __init__(self, model: Model, policy: Policy, keep: Collection[str]) -> None:
        if policy not in POLICIES:
            raise WorkbenchError(f"Unknown policy {policy!r}. Choose from: {', '.join(POLICIES)}.")
        if not isinstance(model, ModelProto | str | os.PathLike):
            raise WorkbenchError(f"Expected an onnx.ModelProto or a file's path, not {type(model).__name__}.")
        if isinstance(model, ModelProto):
            source, self.weights = model, Weights(None)
        else:
            file = Path(model).expanduser()
            source, self.weights = _load(file), Weights(file.parent)
        self._prepared = prepare(self.weights.split_off(source))
        self.graph = read_graph(self._prepared)
        self.plan = decide(self.graph, measure_constants(self.graph, self.weights), policy, keep)

    def rewrite(self, plan: Plan) -> Rewriter:
        rewriter = Rewriter(self._prepared.model, plan)
        try:
            onnx.checker.check_model(rewriter.model, full_check=self._prepared.consistent)
        except INVALID as error:
            raise WorkbenchError(f"The converted model would not be valid ONNX: {error}") from error
        return rewriter

    def with_weights(self, skeleton: ModelProto) -> ModelProto:
        for tensor in filter(uses_external_data, tensors_of(skeleton.graph)):
            self.weights.fill(tensor)
        return skeleton


def to_fp16(model: Model, *, policy: Policy = "safe", keep: Collection[str] = ()) -> ModelProto:
    """Returns a new model in f16, except for what needs f32. Inputs and outputs keep their types.

    `model` is a ModelProto or a file's path, and is not changed. `policy` is "safe", or for comparison "all"
    (everything that has an f16 form) or "upstream" (OpenVINO's rule for Sin and Cos). `keep` names further
    nodes or operator types to leave in f32.
    """
    conversion = Conversion(model, policy, keep)
    return conversion.with_weights(conversion.rewrite(conversion.plan).model)


def _load(path: Path) -> ModelProto:
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise WorkbenchError(f"Can't read {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise WorkbenchError(f"{path} is not an ONNX model, or it is cut short.") from error
