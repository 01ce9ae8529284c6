"""Opens a model, applies a policy's rules, and writes the graph in the planned types."""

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
from .prepare import INVALID, Prepared, check, prepare
from .reader import read_graph
from .rewrite import Rewriter
from .weights import Weights, tensors_of

Model = ModelProto | str | os.PathLike[str]


class Conversion:
    """A model that has been read, with what its policy keeps in f32. Large tensors are loaded only on request."""

    def __init__(self, model: Model, policy: Policy, keep: Collection[str]) -> None:
        if policy not in POLICIES:
            raise WorkbenchError(f"Unknown policy {policy!r}. Choose from: {', '.join(POLICIES)}.")
        prepared, self.weights = open_model(model)
        self.source = prepared.model
        self.inconsistency = prepared.inconsistency
        self.graph = read_graph(prepared)
        self.rules = decide(self.graph, measure_constants(self.graph, self.weights), policy, keep)

    def rewrite(self, plan: Plan) -> ModelProto:
        """Returns the checked skeleton of the converted model."""
        skeleton = Rewriter(self.source, plan).model
        try:
            check(skeleton, full=not self.inconsistency)
        except INVALID as error:
            raise WorkbenchError(f"The converted model would not be valid ONNX: {error}") from error
        return skeleton

    def with_weights(self, skeleton: ModelProto) -> ModelProto:
        for tensor in filter(uses_external_data, tensors_of(skeleton.graph)):
            self.weights.fill(tensor)
        return skeleton


def open_model(model: Model) -> tuple[Prepared, Weights]:
    """Returns a model's checked skeleton, and its large tensors."""
    if isinstance(model, ModelProto):
        weights = Weights(None)
        return prepare(weights.split_off(model)), weights
    if not isinstance(model, str | os.PathLike):
        raise WorkbenchError(f"Expected an onnx.ModelProto or a file's path, not {type(model).__name__}.")
    path = Path(model).expanduser()
    weights = Weights(path.parent)
    return prepare(weights.split_off(_load(path))), weights


def _load(path: Path) -> ModelProto:
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise WorkbenchError(f"Can't read {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise WorkbenchError(f"{path} is not an ONNX model, or it is cut short.") from error
