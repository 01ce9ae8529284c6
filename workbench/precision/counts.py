"""Finds sizes, positions and durations that a model computes in floats. f16 counts exactly only to 2,048."""

from collections.abc import Mapping

from onnx import TensorProto

from . import kinds, schemas
from .graph import Graph, Node, downstream, upstream
from .roles import ACTIVATION, COUNT, DATA

_KEEPS_WHOLE = (kinds.MOVERS | {"Add", "Sub", "Clip", "Min", "Max", "CumSum", "ReduceSum", "ReduceMax"}) - {"Cast"}


def count_nodes(graph: Graph, roles: Mapping[Node, int]) -> set[Node]:
    """Returns arithmetic on integers, what computes an integer or a setting, and comparisons with a count."""
    counts = {node for node, role in roles.items() if role & COUNT and not role & DATA}
    durations = duration_roundings(graph)
    counts |= durations | downstream(
        (sink for node in durations for sink in node.sinks), lambda node: node.op in _KEEPS_WHOLE
    )
    counts |= {sink for node in counts for sink in node.sinks if sink.op in kinds.COMPARISONS}
    exact = [node.inputs[at].producer for node in graph.nodes for at in schemas.f32_only_inputs(node, graph.opset)]
    exact += [node for node in graph.nodes if node.op == "Cast" and not node.outputs[0].real]
    return counts | upstream(exact, lambda node: not roles[node] & ACTIVATION)


def duration_roundings(graph: Graph) -> set[Node]:
    """Returns each Round, Ceil and Floor whose result becomes a size or an index, as a phoneme's duration does."""
    integers = (TensorProto.INT32, TensorProto.INT64)
    cast = [
        source
        for node in graph.nodes
        if node.op == "Cast" and node.outputs[0].dtype in integers
        for source in node.sources
    ]
    whole = upstream(cast, lambda node: node.op in _KEEPS_WHOLE)
    made = cast + [source for node in whole for source in node.sources]
    return {node for node in made if node.op in ("Round", "Ceil", "Floor")}
