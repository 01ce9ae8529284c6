"""Checks a skeleton (a model without its large tensors), inlines its functions and infers its types."""

import graphlib
import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto
from onnx.shape_inference import InferenceError, infer_shapes

from workbench.kernel.errors import WorkbenchError

INVALID = (onnx.checker.ValidationError, InferenceError, ValueError, RuntimeError)
# Before this, broadcasting and Cast worked differently, and ONNX Runtime runs no such model.
OLDEST_OPSET = 7
# From this version of the format on, an initializer need not be listed as an input.
_IR_WITH_CONSTANTS = 4
# ONNX Runtime's optimizer writes these into the standard domain, where onnx's checker doesn't know them.
_OFFICIAL_FROM = {"SimplifiedLayerNormalization": math.inf, "LayerNormalization": 17}


@dataclass(frozen=True)
class Prepared:
    model: ModelProto
    inferred: ModelProto  # the same, with every type and shape that onnx could work out
    opset: int
    inconsistency: str = ""  # why it fails the checker's shape inference; if it passes, so must the result


def prepare(skeleton: ModelProto) -> Prepared:
    opset = _opset(skeleton)
    if 0 < opset < OLDEST_OPSET:
        raise WorkbenchError(
            f"The model uses opset {opset}, and the oldest supported is {OLDEST_OPSET}. "
            "Upgrade it with onnx.version_converter."
        )
    try:
        if 0 < skeleton.ir_version < _IR_WITH_CONSTANTS:
            _unlist_weights(skeleton)
        for graph in graphs_of(skeleton.graph):
            _sort(graph)
        check(skeleton, full=False)
        if skeleton.functions:
            skeleton = _inline(skeleton)
        return _infer(skeleton, _opset(skeleton))
    except INVALID as error:
        raise WorkbenchError(f"This is not a valid ONNX model, or it is cut short: {error}") from error


def graphs_of(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def names_read(node: NodeProto) -> set[str]:
    """Returns the names of a node's inputs, and of the outer values that its bodies read."""
    return names_captured(node).union(filter(None, node.input))


def names_captured(node: NodeProto) -> set[str]:
    """Returns the names of the outer values that a node's bodies read."""
    names: set[str] = set()
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {item.name for item in (*body.input, *body.initializer)}
        own |= {sparse.values.name for sparse in body.sparse_initializer}
        own |= {name for inner in body.node for name in inner.output}
        names |= {info.name for info in body.output}.union(*map(names_read, body.node)) - own
    return names


def check(skeleton: ModelProto, *, full: bool) -> None:
    """Runs onnx's checker, which is told to treat ONNX Runtime's unofficial operators as custom ones."""
    opset = _opset(skeleton)
    copy = ModelProto()
    copy.CopyFrom(skeleton)
    copy.opset_import.add(domain="unofficial", version=1)
    for graph in graphs_of(copy.graph):
        for node in graph.node:
            if not node.domain and opset < _OFFICIAL_FROM.get(node.op_type, 0):
                node.domain = "unofficial"
    onnx.checker.check_model(copy, full_check=full)


def _opset(model: ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)


def _sort(graph: GraphProto) -> None:
    """Puts producers before their readers. The format demands that, but ONNX Runtime's tools don't always do it."""
    makers = {name: at for at, node in enumerate(graph.node) for name in node.output}
    needs = [{makers[name] for name in names_read(node) if name in makers} for node in graph.node]
    if all(maker < at for at, needed in enumerate(needs) for maker in needed):
        return
    sorter = graphlib.TopologicalSorter(dict(enumerate(needs)))
    sorter.prepare()
    ready: list[int] = []
    ordered = GraphProto()
    while sorter.is_active():
        for at in sorter.get_ready():
            heapq.heappush(ready, at)
        sorter.done(at := heapq.heappop(ready))  # the earliest, which keeps values close to their readers
        ordered.node.append(graph.node[at])
    del graph.node[:]
    graph.node.extend(ordered.node)


def _inline(model: ModelProto) -> ModelProto:
    # onnx skips a function of another opset. The checker has shown that its operators are the same in the model's.
    versions = {entry.domain: entry.version for entry in model.opset_import}
    for function in model.functions:
        for entry in function.opset_import:
            if entry.domain not in versions:
                model.opset_import.append(entry)
            entry.version = versions.setdefault(entry.domain, entry.version)
    inlined = onnx.inliner.inline_local_functions(model)
    if inlined.functions:
        raise WorkbenchError(f"The model's local function {inlined.functions[0].name!r} can't be inlined.")
    return inlined


def _unlist_weights(model: ModelProto) -> None:
    model.ir_version = _IR_WITH_CONSTANTS
    for graph in graphs_of(model.graph):
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [info for info in graph.input if info.name not in weights]
        del graph.input[:]
        graph.input.extend(inputs)


def _infer(model: ModelProto, opset: int) -> Prepared:
    try:
        return Prepared(model, infer_shapes(model, check_type=True, strict_mode=True), opset)
    except InferenceError:
        pass
    # Try without value_info, whose shapes go stale when a model's inputs are edited.
    bare = ModelProto()
    bare.CopyFrom(model)
    for graph in graphs_of(bare.graph):
        graph.ClearField("value_info")
    try:
        return Prepared(bare, infer_shapes(bare, check_type=True, strict_mode=True), opset)
    except InferenceError as error:
        # Some published models break the specification and still run. Kokoro's STFT has an input of the wrong rank.
        return Prepared(model, infer_shapes(model), opset, str(error).partition("\n")[0])
