"""A model as one flat graph of nodes and typed values, across all its If, Loop and Scan bodies.

Each value that crosses a body's boundary gets a node of its own, a port, which only moves data. So the
rules need no special case for control flow, and both sides of a boundary agree on a type.
"""

from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from onnx import GraphProto, NodeProto, TensorProto, TypeProto

from . import kinds

F32, F16 = TensorProto.FLOAT, TensorProto.FLOAT16
UNKNOWN = TensorProto.UNDEFINED
CONTAINER = -1  # a sequence, map, optional or sparse tensor
ABSENT = -2  # an optional input or output that is left out
_MAY_BE_REAL = {F32, F16, TensorProto.DOUBLE, TensorProto.BFLOAT16, UNKNOWN, CONTAINER}


@dataclass(eq=False, slots=True, repr=False)
class Value:
    name: str  # unique in the whole model
    dtype: int
    type: TypeProto | None
    producer: "Node"
    readers: list["Node"] = field(default_factory=list)

    @property
    def real(self) -> bool:
        """Whether it may hold floats. The rules follow only these, since integers and booleans are exact."""
        return self.dtype in _MAY_BE_REAL

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        if self.producer.tensor is not None and self.producer.op != "ConstantOfShape":
            return tuple(self.producer.tensor.dims)
        if self.type is None or not self.type.tensor_type.HasField("shape"):
            return None
        return tuple(dim.dim_value or None for dim in self.type.tensor_type.shape.dim)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    op: str  # prefixed with the domain, if that isn't the default one
    name: str
    scope: str = ""  # the path of the body that holds it; empty in the main graph
    proto: NodeProto | None = None
    tensor: TensorProto | None = None  # a constant's data, or an input's default
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def read(self, value: Value) -> None:
        self.inputs.append(value)
        value.readers.append(self)

    @property
    def sources(self) -> list["Node"]:
        return [value.producer for value in self.inputs if value.real]

    @property
    def sinks(self) -> list["Node"]:
        return [reader for value in self.outputs if value.real for reader in value.readers]

    @property
    def touches_f32(self) -> bool:
        return any(value.dtype == F32 for value in self.inputs + self.outputs)


@dataclass(frozen=True, slots=True)
class Control:
    """An ONNX node with bodies, such as If or Loop. The flat graph holds its ports in its place."""

    proto: NodeProto
    inputs: list[tuple[Value, Node]]  # each with the port that reads it
    outputs: list[Value]
    bodies: dict[str, "Scope"]


@dataclass(frozen=True, slots=True)
class Scope:
    """One ONNX graph, in the order needed to write it out again."""

    proto: GraphProto
    values: ChainMap[str, Value]  # by their names in the source
    inputs: list[Value] = field(default_factory=list)
    steps: list[Node | Control] = field(default_factory=list)
    outputs: list[tuple[Value, Node]] = field(default_factory=list)


class Names:
    """Makes names that no value has yet."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name


@dataclass(frozen=True)
class Graph:
    main: Scope
    nodes: list[Node]  # producers first, except for what a loop carries back
    opset: int

    def spread(self, transfer: Callable[[Node, Mapping[Node, int]], int]) -> dict[Node, int]:
        """Propagates bit flags forward until nothing changes. Flags are only added, so this takes linear time."""
        flags = dict.fromkeys(self.nodes, 0)
        queue, queued = deque(self.nodes), set(self.nodes)
        while queue:
            node = queue.popleft()
            queued.remove(node)
            if gained := transfer(node, flags) & ~flags[node]:
                flags[node] |= gained
                woken = [sink for sink in dict.fromkeys(node.sinks) if sink not in queued]
                queue.extend(woken)
                queued.update(woken)
        return flags


def upstream(starts: Iterable[Node], passes: Callable[[Node], object]) -> set[Node]:
    """Returns the starts that pass the test, and every node that feeds them through nodes that pass."""
    return _reached(starts, passes, lambda node: node.sources)


def downstream(starts: Iterable[Node], passes: Callable[[Node], object]) -> set[Node]:
    """Returns the starts that pass the test, and every node that they feed through nodes that pass."""
    return _reached(starts, passes, lambda node: node.sinks)


def _reached(
    starts: Iterable[Node], passes: Callable[[Node], object], neighbours: Callable[[Node], list[Node]]
) -> set[Node]:
    found: set[Node] = set()
    seen: set[Node] = set()
    stack = list(starts)
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            if passes(node):
                found.add(node)
                stack += neighbours(node)
    return found


def is_matrix(node: Node) -> bool:
    """Whether a node is a constant with at least two dimensions above 1, as a layer's weights are."""
    return node.op in kinds.CONSTANTS and node.tensor is not None and sum(d > 1 for d in node.tensor.dims) > 1
