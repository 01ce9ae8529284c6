"""Runs single nodes on ONNX Runtime, rounding each f16 result.

Given a whole model, its CPU provider computes most f16 nodes in f32 and drops the casts between them. That hides the
overflow and rounding that a GPU would show. Given one node at a time, it can't.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, defs, helper, numpy_helper

from . import kinds
from .graph import F16, F32

_MOST_SESSIONS = 1024  # a model has a few hundred different nodes
# These must see f16 as it is, since the type is part of what they do.
_TYPED = kinds.TYPE_BOUND | {"Cast", "CastLike", "EyeLike"} | kinds.SHAPE_READERS
# ONNX Runtime can't exchange these with NumPy.
_PACKED_TYPES = ("bfloat16", "float8", "float4", "int4", "int2")

_Call = Callable[[Mapping[str, Any]], list[Any]]


def open_session(model: bytes | Path) -> Any:
    """Loads a model on the CPU provider, on one thread, without optimizing it or copying its external data."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class NodeRunner:
    """Runs the nodes of one model. Nodes with the same operator, attributes and input shapes share a session."""

    def __init__(self, model: ModelProto) -> None:
        self._header = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._calls: LRUCache[object, _Call] = LRUCache(_MOST_SESSIONS)

    def run(self, node: NodeProto, inputs: list[Any], captured: Mapping[str, Any]) -> list[Any]:
        """Returns a result for each of the node's named outputs. `captured` holds the outer values its bodies read."""
        bare = NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
        bare.input.extend(name and f"input {at}" for at, name in enumerate(node.input))
        bare.output.extend(name and f"output {at}" for at, name in enumerate(node.output))
        feeds = {name: value for name, value in zip(bare.input, inputs, strict=True) if name} | dict(captured)
        packed = {name: feeds.pop(name) for name in list(feeds) if _is_packed(str(getattr(feeds[name], "dtype", "")))}
        if packed or node.op_type in kinds.RANDOM:  # a session would carry its generator's state to the next run
            return self._build(bare, feeds, packed)(feeds)
        key = (bare.SerializeToString(), *map(_signature, feeds.values()))
        if key not in self._calls:
            self._calls[key] = self._build(bare, feeds, {})
        return self._calls[key](feeds)

    def _build(self, node: NodeProto, feeds: Mapping[str, Any], constants: Mapping[str, np.ndarray]) -> _Call:
        model = ModelProto()
        model.CopyFrom(self._header)
        graph = model.graph
        graph.name = "node"
        graph.input.extend(helper.make_value_info(name, _type_of(value, feeds)) for name, value in feeds.items())
        graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
        graph.output.extend(ValueInfoProto(name=name) for name in node.output if name)
        halves = {
            name for name in node.input if isinstance(value := feeds.get(name), np.ndarray) and value.dtype == "f2"
        }
        graph.node.extend(self._computed_in_f32(node, halves))
        session = open_session(model.SerializeToString())

        narrow = {}
        for info, output in zip(graph.output, session.get_outputs(), strict=True):
            if _is_packed(name := output.type.removeprefix("tensor(").removesuffix(")")):
                graph.node.append(helper.make_node("Cast", [info.name], [f"{info.name} in f32"], to=F32))
                info.name = graph.node[-1].output[0]
                narrow[info.name] = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
        if narrow:
            session = open_session(model.SerializeToString())
        types = [narrow.get(info.name) for info in graph.output]
        return lambda values: [
            result if dtype is None else result.astype(dtype)
            for result, dtype in zip(session.run(None, values), types, strict=True)
        ]

    def _computed_in_f32(self, node: NodeProto, halves: set[str]) -> list[NodeProto]:
        """Returns the node between casts, so that it sums in f32 and rounds once, on every CPU."""
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if node.op_type in _TYPED or has_body or "Sequence" in node.op_type:
            return [node]
        rounded = self._half_outputs(node, halves)
        for attribute in node.attribute:
            if attribute.name == "dtype" and node.op_type in kinds.RANDOM:
                rounded = set(node.output) if attribute.i == F16 else set()
                attribute.i = F32 if rounded else attribute.i
        before = [helper.make_node("Cast", [name], [f"wide {name}"], to=F32) for name in sorted(halves)]
        after = [helper.make_node("Cast", [f"wide {name}"], [name], to=F16) for name in sorted(rounded)]
        node.input[:] = [f"wide {name}" if name in halves else name for name in node.input]
        node.output[:] = [f"wide {name}" if name in rounded else name for name in node.output]
        return [*before, node, *after]

    def _half_outputs(self, node: NodeProto, halves: set[str]) -> set[str]:
        """Returns the outputs that are f16 when the given inputs are."""
        if not halves:
            return set()
        if node.op_type in kinds.RANDOM - {"Multinomial", "Dropout"}:
            return set(node.output)
        if not defs.has(node.op_type, node.domain):  # one of ONNX Runtime's own: its first result is its data
            return {node.output[0]}
        schema = defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
        last_input, last_output = len(schema.inputs) - 1, len(schema.outputs) - 1  # these may be variadic
        types = {schema.inputs[min(at, last_input)].type_str for at, name in enumerate(node.input) if name in halves}
        return {
            name
            for at, name in enumerate(node.output)
            if name and schema.outputs[min(at, last_output)].type_str in types
        }


def _is_packed(type_name: str) -> bool:
    return type_name.removeprefix("u").startswith(_PACKED_TYPES)


def _signature(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape
    return type(value), *(np.asarray(first).dtype.char for first in list(value)[:1])


def _type_of(value: Any, others: Mapping[str, Any]) -> TypeProto:
    if isinstance(value, np.ndarray):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
    if isinstance(value, dict):
        keys = TensorProto.STRING if isinstance(next(iter(value), ""), str) else TensorProto.INT64
        return helper.make_map_type_proto(keys, helper.make_tensor_type_proto(F32, []))
    # An empty sequence takes the type of the tensor that is about to be inserted.
    element = next((item for item in (*value, *others.values()) if isinstance(item, np.ndarray)), np.float32(0))
    return helper.make_sequence_type_proto(
        helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(element.dtype), None)
    )
