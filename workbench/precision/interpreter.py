"""Runs a model node by node, and frees each value after its last reader."""

import itertools
import warnings
from collections import ChainMap, Counter
from collections.abc import Generator, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, SparseTensorProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from workbench.kernel.errors import WorkbenchError

from . import kinds
from .prepare import names_captured, names_read
from .runtime import NodeRunner
from .weights import Weights, tensors_of

# For each If, Loop or Scan around a value: the name of that node's first output, and the iteration.
Nesting = tuple[tuple[str, int], ...]
# Yields each value as it is made, with its nesting and name, and returns the outputs.
Steps = Generator[tuple[Nesting, str, Any], None, list[Any]]
_Values = ChainMap[str, Any]


class Interpreter:
    """One run of a model. Its n-th random operator always draws the same numbers, so runs can be compared."""

    def __init__(self, runner: NodeRunner, weights: Weights) -> None:
        self._runner = runner
        self._weights = weights
        self._seeds = np.random.default_rng(0)
        self._seeded: set[str] = set()  # the nodes that have used up a seed of their own

    def run(
        self, graph: GraphProto, inputs: Mapping[str, Any], outer: _Values | None = None, at: Nesting = ()
    ) -> Steps:
        """Runs a graph. A change made to a yielded array is seen by its readers."""
        own: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}  # loaded when they are read
        own |= {sparse.values.name: _dense(sparse) for sparse in graph.sparse_initializer}
        own |= inputs
        values = ChainMap(own) if outer is None else outer.new_child(own)
        for name, value in inputs.items():
            yield at, name, value
        reads = [names_read(node) for node in graph.node]
        readers = Counter(itertools.chain(*reads, (info.name for info in graph.output)))
        for node, names in zip(graph.node, reads, strict=True):
            own.update(zip(filter(None, node.output), (yield from self._step(node, values, at)), strict=True))
            for name in filter(None, node.output):
                if not isinstance(own[name], TensorProto):
                    yield at, name, own[name]
            readers.subtract(names)
            for name in (*names, *node.output):
                if not readers[name]:
                    own.pop(name, None)
        return [self._read(values, info.name) for info in graph.output]

    def _read(self, values: _Values, name: str) -> Any:
        value = values[name] if name else None
        return self._weights.converted(value) if isinstance(value, TensorProto) else value

    def _step(self, node: NodeProto, values: _Values, at: Nesting) -> Steps:
        inputs = [self._read(values, name) for name in node.input]
        op = "" if node.domain else node.op_type
        if op == "Constant" and node.attribute[0].name == "value":
            return [node.attribute[0].t]
        if op in ("Identity", "Optional", "OptionalGetElement", "OptionalHasElement"):  # an empty optional is None
            value = inputs[0] if inputs else None
            return [np.array(value is not None) if op == "OptionalHasElement" else value]
        # Before opset 9, Scan had a batch axis and took the sequences' lengths first.
        if op in ("If", "Loop", "SequenceMap") or (op == "Scan" and len(_body(node).input) == len(inputs)):
            control = {"If": self._if, "Loop": self._loop, "Scan": self._scan, "SequenceMap": self._map}[op]
            results = yield from control(node, inputs, values, at)
            return [result for name, result in zip(node.output, results, strict=False) if name]
        captured = {name: self._read(values, name) for name in names_captured(node)}
        try:
            return self._runner.run(self._runnable(node), inputs, captured)
        except Exception as error:  # ONNX Runtime's errors share no base class
            cause = str(error).strip().partition("\n")[0][-400:]
            label = node.name or node.output[0]
            raise WorkbenchError(f"ONNX Runtime can't run node {label!r} ({node.op_type}): {cause}") from error

    def _runnable(self, node: NodeProto) -> NodeProto:
        """Returns the node with a seed if it is random, and with its data if it holds tensors."""
        random = node.op_type in kinds.RANDOM and (node.op_type != "Dropout" or len(node.input) > 2)
        if not random and not any(attribute.HasField("t") or attribute.HasField("g") for attribute in node.attribute):
            return node
        holder = GraphProto(node=[node])
        for tensor in filter(uses_external_data, tensors_of(holder)):
            self._weights.fill(tensor)
        if any(attribute.HasField("g") for attribute in node.attribute):
            warnings.warn(
                f"The body of {node.op_type} runs whole on ONNX Runtime, so its error may be understated.",
                stacklevel=1,
            )
        copy = holder.node[0]
        if random:
            given = _option(node, "seed", None)
            # Neighbouring seeds give related numbers in ONNX Runtime, so they are drawn. A float holds 24 bits.
            seed = int(self._seeds.integers(1, 1 << 24))
            if given is not None and node.output[0] not in self._seeded:
                seed = given
                self._seeded.add(node.output[0])
            others = [attribute for attribute in node.attribute if attribute.name != "seed"]
            del copy.attribute[:]
            copy.attribute.extend(
                [*others, helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))]
            )
        return copy

    def _enter(
        self, node: NodeProto, body: GraphProto, inputs: list[Any], values: _Values, at: Nesting, turn: int
    ) -> Steps:
        feeds = {info.name: value for info, value in zip(body.input, inputs, strict=True)}
        return self.run(body, feeds, values, (*at, (next(filter(None, node.output)), turn)))

    def _if(self, node: NodeProto, inputs: list[Any], values: _Values, at: Nesting) -> Steps:
        branch = helper.get_node_attr_value(node, "then_branch" if inputs[0].item() else "else_branch")
        return self._enter(node, branch, [], values, at, 0)

    def _loop(self, node: NodeProto, inputs: list[Any], values: _Values, at: Nesting) -> Steps:
        body = _body(node)
        trips, going, *state = inputs + [None] * (2 - len(inputs))
        going = np.array(True) if going is None else going
        rank = len(body.input[0].type.tensor_type.shape.dim)
        rows = []
        for turn in itertools.count() if trips is None else range(trips.item()):
            if not going.item():
                break
            feeds = [np.full([1] * rank, turn, np.int64), going, *state]
            going, *results = yield from self._enter(node, body, feeds, values, at, turn)
            state, row = results[: len(state)], results[len(state) :]
            rows.append(row)
        return state + _stacked(rows, body, 1 + len(state))

    def _scan(self, node: NodeProto, inputs: list[Any], values: _Values, at: Nesting) -> Steps:
        def sides(side: str, arrays: list[np.ndarray]) -> list[tuple[np.ndarray, int, int]]:
            axes, backwards = (_option(node, f"scan_{side}_{it}", [0] * len(arrays)) for it in ("axes", "directions"))
            return [(array, axis, -1 if back else 1) for array, axis, back in zip(arrays, axes, backwards, strict=True)]

        body, states = _body(node), len(inputs) - _option(node, "num_scan_inputs", 0)
        state, rows = inputs[:states], []
        scanned = [np.moveaxis(array, axis, 0)[::step] for array, axis, step in sides("input", inputs[states:])]
        for turn, slices in enumerate(zip(*scanned, strict=False)):
            results = yield from self._enter(node, body, [*state, *map(np.array, slices)], values, at, turn)
            state = results[:states]
            rows.append(results[states:])
        made = sides("output", _stacked(rows, body, states))
        return state + [np.moveaxis(array[::step], 0, axis).copy() for array, axis, step in made]

    def _map(self, node: NodeProto, inputs: list[Any], values: _Values, at: Nesting) -> Steps:
        rows = []
        for turn in range(len(inputs[0])):
            items = [value[turn] if isinstance(value, list) else value for value in inputs]
            rows.append((yield from self._enter(node, _body(node), items, values, at, turn)))
        return [[row[column] for row in rows] for column in range(len(node.output))]


def _body(node: NodeProto) -> GraphProto:
    return helper.get_node_attr_value(node, "body")


def _option(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(entry) for entry in node.attribute if entry.name == name), default)


def _stacked(rows: list[list[np.ndarray]], body: GraphProto, first: int) -> list[np.ndarray]:
    """Joins what each iteration gave for the body's outputs from `first` on."""
    if rows:
        return [np.stack(column) for column in zip(*rows, strict=True)]
    types = [info.type.tensor_type for info in body.output[first:]]
    return [
        np.empty(
            [0, *(dim.dim_value for dim in type_.shape.dim)], helper.tensor_dtype_to_np_dtype(type_.elem_type or 1)
        )
        for type_ in types
    ]


def _dense(sparse: SparseTensorProto) -> np.ndarray:
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    array = np.zeros(sparse.dims, values.dtype)
    array.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)] = values
    return array
