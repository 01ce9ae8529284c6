"""Builds the flat graph of a prepared model."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from . import kinds, schemas
from .graph import ABSENT, CONTAINER, F32, UNKNOWN, Control, Graph, Names, Node, Scope, Value
from .prepare import Prepared, graphs_of

_LITERALS = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def read_graph(prepared: Prepared) -> Graph:
    model = prepared.model
    reader = _Reader(prepared)
    inputs = [Node(kinds.INPUT, info.name) for info in model.graph.input]
    outputs = [Node(kinds.OUTPUT, info.name) for info in model.graph.output]
    reader.nodes += inputs
    main = reader.scope(model.graph, "", ChainMap(), inputs, outputs)
    return Graph(main, reader.nodes + outputs, prepared.opset)


def _dtype(type_: TypeProto | None) -> int:
    kind = None if type_ is None else type_.WhichOneof("value")
    if type_ is None or kind is None:
        return UNKNOWN
    return type_.tensor_type.elem_type if kind == "tensor_type" else CONTAINER


def _literal(proto: NodeProto) -> TensorProto | None:
    """Returns the value of a Constant or the filler of a ConstantOfShape, however it is written."""
    if not proto.attribute:
        return numpy_helper.from_array(np.zeros(1, np.float32))
    attribute = proto.attribute[0]
    if attribute.name in _LITERALS:
        return numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), _LITERALS[attribute.name]))
    return attribute.t if attribute.name == "value" else None


def _port_keys(proto: NodeProto, body: GraphProto) -> tuple[Sequence[Hashable], ...]:
    """Returns port keys for the node's inputs, the body's inputs, the body's outputs and the node's outputs."""
    results = range(len(proto.output))
    if proto.op_type == "If":
        return ["control"], [], results, results
    if proto.op_type == "Loop":
        entering = ["control", "control", *range(len(body.input) - 2)]
        return entering, entering, ["control", *range(len(body.output) - 1)], results
    if proto.op_type == "Scan":
        scanned = helper.get_node_attr_value(proto, "num_scan_inputs")
        entering = [*range(len(body.input) - scanned), *(f"scanned {index}" for index in range(scanned))]
        return ["control"] * (len(proto.input) - len(entering)) + entering, entering, results, results
    return tuple(["control"] * len(slots) for slots in (proto.input, body.input, body.output, proto.output))


class _Reader:
    def __init__(self, prepared: Prepared) -> None:
        main = prepared.model.graph
        self.nodes: list[Node] = []
        self._opset = prepared.opset
        self._inferred = graphs_of(prepared.inferred.graph)  # in the order in which scopes are read
        self._absent = Value("", ABSENT, None, Node("", ""))
        # Bodies may reuse names. The main graph's are never changed.
        self._names = Names(
            [tensor.name for tensor in main.initializer]
            + [tensor.values.name for tensor in main.sparse_initializer]
            + [info.name for info in main.input]
            + [name for node in main.node for name in node.output]
        )

    def scope(
        self, proto: GraphProto, path: str, outer: ChainMap[str, Value], feeds: list[Node], drains: list[Node]
    ) -> Scope:
        """Reads one graph. `feeds` make its inputs and `drains` read its outputs."""
        scope = Scope(proto, outer.new_child({"": self._absent}))
        inferred = next(self._inferred)
        types = {info.name: info.type for info in (*inferred.value_info, *inferred.output, *inferred.input)}

        def define(name: str, producer: Node) -> Value:
            value = self._absent
            if name:
                type_ = types.get(name)
                dtype = _dtype(type_) if producer.tensor is None else producer.tensor.data_type
                value = Value(self._names.fresh(name) if path else name, dtype, type_, producer)
                scope.values[name] = value
            producer.outputs.append(value)
            return value

        scope.inputs.extend(define(info.name, feed) for info, feed in zip(proto.input, feeds, strict=True))
        for tensor in proto.initializer:
            if tensor.name in scope.values.maps[0]:
                scope.values[tensor.name].producer.tensor = tensor
            else:
                define(tensor.name, self._add(scope, Node(kinds.INITIALIZER, tensor.name, path, tensor=tensor)))
        for sparse in proto.sparse_initializer:
            self.nodes.append(node := Node(kinds.INPUT, sparse.values.name, path))
            value = define(sparse.values.name, node)
            value.name, value.dtype = sparse.values.name, CONTAINER

        exported = {info.name for info in proto.output}
        for step in proto.node:
            step = _as_plain_cast(step, scope)
            inputs = [scope.values[name] for name in step.input]
            if any(attribute.HasField("g") for attribute in step.attribute):
                self._control(scope, step, path, inputs, define)
                continue
            if step.op_type == "Cast" and inputs[0].dtype == helper.get_node_attr_value(step, "to") == F32:
                if step.output[0] not in exported:  # exporters leave many of these, and they do nothing
                    scope.values[step.output[0]] = inputs[0]
                    continue
                step = helper.make_node("Identity", step.input, step.output, step.name)
            node = self._add(scope, Node(_op(step), _label(step), path, step))
            if node.op in ("Constant", "ConstantOfShape"):
                node.tensor = _literal(step)
            for value in inputs:
                node.read(value)
            for name in step.output:
                define(name, node)
            if node.op == "Cast":
                node.outputs[0].dtype = helper.get_node_attr_value(step, "to")
            if any(value.dtype == UNKNOWN for value in inputs + node.outputs):
                schemas.deduce_types(node, self._opset)

        for info, drain in zip(proto.output, drains, strict=True):
            drain.read(scope.values[info.name])
            scope.outputs.append((scope.values[info.name], drain))
        return scope

    def _add(self, scope: Scope, node: Node) -> Node:
        self.nodes.append(node)
        scope.steps.append(node)
        return node

    def _control(
        self,
        scope: Scope,
        proto: NodeProto,
        path: str,
        inputs: list[Value],
        define: Callable[[str, Node], Value],
    ) -> None:
        ports: dict[Hashable, Node] = {}
        bodies = {}
        for attribute in (attribute for attribute in proto.attribute if attribute.HasField("g")):
            entering, feeding, draining, leaving = _port_keys(proto, attribute.g)
            for key in (*entering, *feeding, *draining, *leaving):
                op = kinds.CARRIED if key in feeding and key in draining else kinds.PASSED
                ports.setdefault(key, Node(_op(proto) if key == "control" else op, _label(proto), path))
            self.nodes += [ports[key] for key in dict.fromkeys(feeding) if not ports[key].outputs]
            bodies[attribute.name] = self.scope(
                attribute.g,
                f"{path}/{_label(proto)}.{attribute.name}".removeprefix("/"),
                scope.values,
                [ports[key] for key in feeding],
                [ports[key] for key in draining],
            )
        self.nodes += [port for port in ports.values() if not port.outputs]
        readers = [(value, ports[key]) for value, key in zip(inputs, entering, strict=False)]
        for value, port in readers:
            port.read(value)
        outputs = [define(name, ports[key]) for name, key in zip(proto.output, leaving, strict=True)]
        scope.steps.append(Control(proto, readers, outputs, bodies))


def _op(proto: NodeProto) -> str:
    return proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"


def _label(proto: NodeProto) -> str:
    return proto.name or next(filter(None, proto.output), proto.op_type)


def _as_plain_cast(proto: NodeProto, scope: Scope) -> NodeProto:
    """Replaces CastLike by Cast. It would follow its second input to f16, even where its readers need f32."""
    if proto.op_type == "CastLike" and scope.values[proto.input[1]].dtype == F32:
        return helper.make_node("Cast", proto.input[:1], proto.output, proto.name, to=F32)
    return proto
