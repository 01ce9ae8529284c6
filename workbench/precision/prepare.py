"""Checks a model's skeleton, inlines its functions and infers its types."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto
from onnx.shape_inference import InferenceError, infer_shapes

from workbench.kernel.errors import WorkbenchError

INVALID = (onnx.checker.ValidationError, InferenceError, ValueError, RuntimeError)
# Before this, broadcasting and Cast worked differently, and ONNX Runtime runs no such model.
OLDEST_OPSET = 7
# From this version of the format on, an initializer need not be listed as an input.
_IR_WITH_CONSTANTS = 4


@dataclass(frozen=True)
class Prepared:
    model: ModelProto
    inferred: ModelProto  # the same, with every type and shape that onnx could work out
    opset: int
    consistent: bool  # whether it passes the checker's shape inference, as the result then must


def prepare(skeleton: ModelProto) -> Prepared:
    opset = next((entry.version for entry in skeleton.opset_import if entry.domain in ("", "ai.onnx")), 0)
    if 0 < opset < OLDEST_OPSET:
        raise WorkbenchError(
            f"The model uses opset {opset}, and the oldest supported is {OLDEST_OPSET}. "
            "Upgrade it with onnx.version_converter."
        )
    try:
        if 0 < skeleton.ir_version < _IR_WITH_CONSTANTS:
            _unlist_weights(skeleton)
        onnx.checker.check_model(skeleton)
        if skeleton.functions:
            skeleton = onnx.inliner.inline_local_functions(skeleton)
        return _infer(skeleton, opset)
    except INVALID as error:
        raise WorkbenchError(f"This is not a valid ONNX model, or it is cut short: {error}") from error


def graphs_of(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def _unlist_weights(model: ModelProto) -> None:
    model.ir_version = _IR_WITH_CONSTANTS
    for graph in graphs_of(model.graph):
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [info for info in graph.input if info.name not in weights]
        del graph.input[:]
        graph.input.extend(inputs)


def _infer(model: ModelProto, opset: int) -> Prepared:
    try:
        return Prepared(model, infer_shapes(model, check_type=True, strict_mode=True), opset, consistent=True)
    except InferenceError:
        pass
    # Notes on shapes go stale when somebody edits a model's inputs.
    bare = ModelProto()
    bare.CopyFrom(model)
    for graph in graphs_of(bare.graph):
        graph.ClearField("value_info")
    try:
        return Prepared(bare, infer_shapes(bare, check_type=True, strict_mode=True), opset, consistent=True)
    except InferenceError as error:
        # Published models break the letter of the specification and still run, such as Kokoro with its STFT.
        cause = str(error).partition("\n")[0]
        warnings.warn(f"The model fails onnx's full check, and so will the result: {cause}", stacklevel=2)
        return Prepared(model, infer_shapes(model), opset, consistent=False)
