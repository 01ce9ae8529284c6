"""Finds divisions, roots and logarithms whose operand nothing keeps away from zero.

In f16 such an operand reaches zero far sooner: a product underflows, or a difference cancels or turns negative.
"""

import math
from collections.abc import Mapping

from . import kinds
from .constants import Extent
from .graph import Graph, Node, downstream, upstream
from .roles import DATA, LAYER

# These are undefined past 1 or -1, where rounding can push their operand.
_LIMITED_DOMAIN = frozenset({"Acos", "Asin", "Acosh", "Atanh"})
_NEVER_NEGATIVE = kinds.SUMS_OF_MAGNITUDES | {"Abs", "Relu", "Exp", "Sigmoid", "HardSigmoid", "Softplus", "Softmax"}
_SELECTS = (kinds.MOVERS - {"Pad", "Trilu", "Dropout", "CenterCropPad", kinds.CARRIED}) | {"Min", "ReduceMean"}
_SCALES = kinds.MOVERS | {"Mul", "Div", "Neg", "Abs", "Pow", "Sqrt"}


def pole_nodes(
    graph: Graph, extents: Mapping[Node, Extent], roles: Mapping[Node, int], spreads: set[Node]
) -> set[Node]:
    """Returns those nodes, the arithmetic before them back to the last layer, and what scales or bounds a quotient.

    Variances and norms (`spreads`) are left to the rule for normalisation statistics.
    """
    bounds = _lower_bounds(graph, extents)
    poles = {
        node
        for node in graph.nodes
        if (operand := _critical_operand(node, extents))
        and roles[operand] & DATA
        and operand not in spreads
        and (bounds[operand] <= 0 or node.op in _LIMITED_DOMAIN)
    }
    operands = upstream(
        (source for node in poles for source in node.sources),
        lambda node: node.op in kinds.LIGHT and node not in spreads and not roles[node] & LAYER,
    )
    quotients = {node for node in poles if node.op in ("Div", "Reciprocal", "Pow")}
    quotients |= downstream((sink for node in quotients for sink in node.sinks), lambda node: node.op in _SCALES)
    limiters = {sink for node in quotients for sink in node.sinks if sink.op in kinds.BOUNDED | {"Clip", "Min"}}
    return poles | operands | quotients | limiters


def _critical_operand(node: Node, extents: Mapping[Node, Extent]) -> Node | None:
    """Returns the producer of the operand that must stay inside the node's domain, if there is one."""
    if node.op == "Div" and node.outputs[0].real:
        return node.inputs[1].producer
    if node.op == "Pow":
        exponent = _exponent(node, extents)
        return None if exponent >= 0 and exponent.is_integer() else node.inputs[0].producer
    return node.inputs[0].producer if node.op in _LIMITED_DOMAIN | {"Reciprocal", "Sqrt", "Log"} else None


def _exponent(node: Node, extents: Mapping[Node, Extent]) -> float:
    """Returns the exponent of a Pow, or NaN unless it is one constant."""
    extent = extents.get(node.inputs[1].producer)
    return extent.lowest if extent and abs(extent.lowest) == extent.largest else math.nan


def _lower_bounds(graph: Graph, extents: Mapping[Node, Extent]) -> dict[Node, float]:
    """Returns a value that each node's results can't fall below, or -inf."""
    bounds: dict[Node, float] = {}
    for node in graph.nodes:
        sources = node.sources
        operands = [bounds.get(source, -math.inf) for source in sources] or [-math.inf]
        bound = -math.inf
        if node in extents:
            bound = extents[node].lowest
        elif node.op in _NEVER_NEGATIVE or (node.op == "Pow" and _exponent(node, extents) % 2 == 0):
            bound = 0.0
        elif node.op in ("Add", "Sum"):
            bound = sum(operands)
        elif node.op == "Max":
            bound = max(operands)
        elif node.op == "Clip":
            bound = _clip_minimum(node, bounds)
        elif node.op in _SELECTS or (node.op in ("ReduceSum", "CumSum") and operands[0] >= 0):
            bound = min(0.0, *operands) if node.op == "CumSum" else min(operands)
        elif node.op == "Sqrt":
            bound = math.sqrt(max(operands[0], 0))
        elif node.op in ("Mul", "Div", "Pow") and min(operands) >= 0:
            bound = math.prod(operands) if node.op == "Mul" else 0.0
        elif node.op == "Mul" and len(sources) == 2 and node.inputs[0] is node.inputs[1]:
            bound = 0.0
        bounds[node] = -math.inf if math.isnan(bound) else bound
    return bounds


def _clip_minimum(node: Node, bounds: Mapping[Node, float]) -> float:
    assert node.proto is not None
    given = [attribute.f for attribute in node.proto.attribute if attribute.name == "min"]  # before opset 11
    return max(given + [bounds.get(value.producer, -math.inf) for value in node.inputs[:2]])
