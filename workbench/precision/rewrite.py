"""Writes the graph out in the planned types, with at most one cast for each value."""

from collections.abc import Iterable

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from . import kinds
from .graph import F16, F32, Control, Names, Node, Scope, Value
from .policies import Plan, is_large
from .weights import copy_except, to_half

_SUFFIXES: dict[int, str] = {F16: "f16", F32: "f32"}
_OTHER: dict[int, int] = {F16: F32, F32: F16}


class Rewriter:
    """Builds `model`, a new skeleton in the planned types, without changing the source."""

    def __init__(self, source: ModelProto, plan: Plan) -> None:
        self._plan = plan
        self._needed = plan.readers_by_type().keys()
        self._fresh = Names(value.name for node in plan.graph.nodes for value in node.outputs).fresh
        self._results: set[Value] = set()
        self._names: dict[tuple[Value, int], str] = {}
        self.model = ModelProto()
        copy_except(source, self.model, ("graph",))
        self._write_scope(plan.graph.main, self.model.graph, public=True)

    def name_of(self, value: Value, dtype: int | None = None) -> str:
        """Returns a value's name in the new model: in the given type, or else as its producer makes it."""
        dtype = self._plan.made_as(value) if dtype is None else dtype
        if (value, dtype) not in self._names:
            keeps_name = dtype == (value.dtype if value in self._results else self._plan.made_as(value))
            self._names[value, dtype] = value.name if keeps_name else self._fresh(f"{value.name}_{_SUFFIXES[dtype]}")
        return self._names[value, dtype]

    def _write_scope(self, scope: Scope, graph: GraphProto, *, public: bool) -> None:
        """Writes one graph. If it is `public`, its inputs and outputs keep their names, which callers rely on."""
        copy_except(scope.proto, graph, ("node", "initializer", "input", "output", "value_info"))
        if public:
            self._results.update(value for value, _ in scope.outputs)
        for info, value in zip(scope.proto.input, scope.inputs, strict=True):
            if public:
                self._names[value, value.dtype] = info.name
            graph.input.append(_retyped(info, self.name_of(value), self._plan.made_as(value)))
            if value.producer.tensor is not None:
                graph.initializer.append(value.producer.tensor)
        self._write_casts(scope.inputs, graph)
        for step in scope.steps:
            if isinstance(step, Control):
                self._write_control(step, graph)
            elif step.op in kinds.SOURCES and step.outputs[0].dtype == F32:
                self._write_source(step, graph)
            else:
                self._write_node(step, graph)
        self._write_outputs(scope, graph, public=public)

        described = {info.name for info in (*graph.input, *graph.output)}
        made = {name for node in graph.node for name in node.output} - described
        for info in scope.proto.value_info:
            if info.name in scope.values and (name := self.name_of(value := scope.values[info.name])) in made:
                made.remove(name)
                graph.value_info.append(_retyped(info, name, self._plan.made_as(value)))

    def _write_node(self, node: Node, graph: GraphProto) -> None:
        inputs = list(map(self.name_of, node.inputs, self._plan.input_types(node)))
        if node.op == kinds.INITIALIZER:
            self._write_tensor(node, node.outputs[0].dtype, graph.initializer.add())
        elif node.op == "Cast" and node.inputs[0].dtype == F32 and node.outputs[0].dtype == F16:
            self._names[node.outputs[0], F16] = inputs[0]  # the model's own cast is now made for all readers
        else:
            assert node.proto is not None
            _append(graph, node.proto, inputs, map(self.name_of, node.outputs))
            self._write_casts(node.outputs, graph)

    def _write_source(self, node: Node, graph: GraphProto) -> None:
        """Makes a constant or a cast in each type that is read. A large constant is stored only once."""
        value = node.outputs[0]
        made = self._plan.made_as(value)
        self._write_source_as(node, made, graph)
        if is_large(node) or (node.op == "Constant" and node.tensor is None):
            self._write_casts([value], graph)
        elif (value, _OTHER[made]) in self._needed:
            self._write_source_as(node, _OTHER[made], graph)

    def _write_source_as(self, node: Node, dtype: int, graph: GraphProto) -> None:
        value = node.outputs[0]
        inputs = [self.name_of(operand) for operand in node.inputs]
        if node.proto is None:
            self._write_tensor(node, dtype, graph.initializer.add())
            return
        if node.op == "Cast" and node.inputs[0].dtype == dtype:
            self._names[value, dtype] = inputs[0]
            return
        written = _append(graph, node.proto, inputs, [self.name_of(value, dtype)])
        if dtype != self._plan.made_as(value) and written.name:
            written.name = self._fresh(f"{written.name}_{_SUFFIXES[dtype]}")
        if node.op == "Cast":
            next(attribute for attribute in written.attribute if attribute.name == "to").i = dtype
        elif node.tensor is not None:
            del written.attribute[:]
            self._write_tensor(node, dtype, written.attribute.add(name="value", type="TENSOR").t)

    def _write_tensor(self, node: Node, dtype: int, tensor: TensorProto) -> None:
        assert node.tensor is not None
        if dtype == node.tensor.data_type or is_large(node):
            tensor.CopyFrom(node.tensor)
        else:
            tensor.CopyFrom(numpy_helper.from_array(to_half(numpy_helper.to_array(node.tensor))))
        tensor.data_type = dtype
        if node.op == kinds.INITIALIZER:
            tensor.name = self.name_of(node.outputs[0], dtype)

    def _write_control(self, control: Control, graph: GraphProto) -> None:
        inputs = [self.name_of(value, self._plan.read_as(value, port)) for value, port in control.inputs]
        written = _append(graph, control.proto, inputs, map(self.name_of, control.outputs))
        for attribute in written.attribute:
            if attribute.name in control.bodies:
                attribute.g.Clear()
                custom = control.proto.domain not in ("", "ai.onnx")  # such as ONNX Runtime's BeamSearch
                self._write_scope(control.bodies[attribute.name], attribute.g, public=custom)
        self._write_casts(control.outputs, graph)

    def _write_casts(self, values: list[Value], graph: GraphProto) -> None:
        """Casts each value where it is made, so that one cast serves all readers and stays outside their loops."""
        for value in values:
            if value.dtype == F32 and (value, dtype := _OTHER[self._plan.made_as(value)]) in self._needed:
                name = self.name_of(value, dtype)
                graph.node.append(helper.make_node("Cast", [self.name_of(value)], [name], to=dtype))

    def _write_outputs(self, scope: Scope, graph: GraphProto, *, public: bool) -> None:
        local = {name for node in graph.node for name in node.output} | {info.name for info in graph.input}
        local |= {tensor.name for tensor in graph.initializer}
        local |= {sparse.values.name for sparse in graph.sparse_initializer}
        for info, (value, drain) in zip(scope.proto.output, scope.outputs, strict=True):
            dtype = self._plan.read_as(value, drain)
            name = self.name_of(value, dtype)
            # Where a cast was dropped, the value goes by another name, perhaps one of an outer graph.
            exported = info.name if public else name if name in local else self._fresh(info.name)
            if exported not in local:
                local.add(exported)
                graph.node.append(helper.make_node("Identity", [name], [exported]))
            graph.output.append(_retyped(info, exported, dtype))


def _append(graph: GraphProto, proto: NodeProto, inputs: Iterable[str], outputs: Iterable[str]) -> NodeProto:
    written = graph.node.add()
    written.CopyFrom(proto)
    written.input[:] = inputs
    written.output[:] = outputs
    return written


def _retyped(info: ValueInfoProto, name: str, dtype: int | None) -> ValueInfoProto:
    copy = ValueInfoProto()
    copy.CopyFrom(info)
    copy.name = name
    if dtype == F16 and copy.type.HasField("tensor_type"):
        copy.type.tensor_type.elem_type = F16
    return copy
