"""Finds the nodes that compute the angle of a periodic function, by the default rule and by OpenVINO's."""

from collections.abc import Mapping

from . import kinds
from .graph import Graph, Node, upstream
from .roles import ACTIVATION, LAYER, PHASE


def angle_nodes(graph: Graph, roles: Mapping[Node, int]) -> set[Node]:
    """Returns what feeds a Sin, Cos or Tan, back to the model's inputs or to a layer's activations."""

    def shapes_the_angle(node: Node) -> bool:
        role = roles[node]
        if role & LAYER:
            return False
        if not role & ACTIVATION or role & PHASE or node.op in kinds.MOVERS:
            return True
        # Scaling or shifting one activation is part of the angle. Joining two, as a residual sum does, is not.
        activations = {source for source in node.sources if roles[source] & ACTIVATION}
        return len(activations) == 1 and (node.op in kinds.ARITHMETIC or node.op in kinds.PRODUCTS)

    periodic = (node for node in graph.nodes if node.op in kinds.PERIODIC)
    return upstream((source for node in periodic for source in node.sources), shapes_the_angle)


def openvino_rule_nodes(graph: Graph) -> set[Node]:
    """Returns OpenVINO's choice: above each Sin and Cos, the first node along input 0 that does arithmetic."""
    marked = set()
    passed = set()
    for periodic in (node for node in graph.nodes if node.op in ("Sin", "Cos")):
        node = periodic.inputs[0].producer
        while node.op in kinds.OPENVINO_MOVERS and node not in passed:
            passed.add(node)
            node = node.inputs[0].producer
        if node.inputs and node not in passed:
            marked.add(node)
    return marked
