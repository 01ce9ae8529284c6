"""Finds the nodes that a constant outside f16's range affects, up to where the result is in range again.

Clamping them is not enough: a mask of -65,504 plus a negative score is -inf, and a row of those is NaN.
"""

from collections.abc import Mapping

import numpy as np
from onnx import AttributeProto

from . import kinds
from .constants import F16_LARGEST, F16_SMALLEST, Extent, extent_of
from .graph import Graph, Node, upstream

HUGE = 1  # may be above f16's range: a mask, or a quotient by an epsilon
TINY = 2  # may be below it as a whole: an epsilon, or something scaled by one
GUARDED = 4  # in range, but only an epsilon keeps it from zero, which matters for a divisor

_OFFSETS = frozenset({"Add", "Sub", "Sum", "Max", "Clip", "Exp"})
_KEEPS_GUARD = kinds.MOVERS | kinds.ARITHMETIC | kinds.SUMS
# The inputs that set the size of the result, where not all do.
_SIZED_BY = {
    **dict.fromkeys(kinds.BOUNDED, slice(0)),
    **dict.fromkeys(kinds.NORMALISATIONS, slice(1, 3)),
    "BatchNormalization": slice(0, 3),
    "Attention": slice(2, 3),
    "Div": slice(0, 1),
    "Reciprocal": slice(0),
}


def out_of_range_nodes(graph: Graph, extents: Mapping[Node, Extent], normalised: set[Node]) -> set[Node]:
    """Returns the nodes that hold, read or make a value that f16 can't hold because of a constant."""

    def divisor(node: Node) -> Node | None:
        """Returns the operand that makes the node's result infinite when it is zero."""
        if node.op in ("Div", "Mod"):
            return node.inputs[1].producer
        if node.op == "Pow" and not extents.get(node.inputs[1].producer, Extent(lowest=-1)).signed:
            return None
        return node.inputs[0].producer if node.op in ("Reciprocal", "Log", "Pow") else None

    def transfer(node: Node, flags: Mapping[Node, int]) -> int:
        if node in extents:
            extent = extents[node]
            # Epsilons are positive. A trained bias has both signs, and its tiny elements are no epsilons.
            guards = extent.smallest < F16_SMALLEST and (
                not extent.signed or any(divisor(sink) is node for sink in node.sinks)
            )
            return _flags_of(extent) | (GUARDED if guards else 0)
        if node in normalised or node.op == "Log":
            return 0
        if node.op == "DynamicQuantizeLinear":  # its scale is multiplied by the weights' scale
            return TINY
        sized_by = _SIZED_BY.get(node.op, slice(None))
        if node.op == "Clip" and sum(value.real for value in node.inputs) == 3:
            sized_by = slice(1, 3)
        operands = [flags[value.producer] for value in node.inputs[sized_by] if value.real]
        if node.op not in _SIZED_BY:
            operands += _attribute_flags(node)
        seen = 0
        for operand in operands:
            seen |= operand
        result = seen & HUGE
        if seen & TINY:
            swamped = node.op == "Exp" or (node.op in _OFFSETS and not all(flag & TINY for flag in operands))
            result |= GUARDED if swamped or (node.op == "Clip" and sized_by.start) else TINY
        if node.op in _KEEPS_GUARD:
            result |= seen & GUARDED
        if pole := divisor(node):
            result |= (HUGE if flags[pole] & (TINY | GUARDED) else 0) | (TINY if flags[pole] & HUGE else 0)
        return result

    flags = graph.spread(transfer)
    unfit = {node for node, flag in flags.items() if flag & (HUGE | TINY)}
    poles = {node: pole for node in graph.nodes if (pole := divisor(node)) and flags[pole] & GUARDED}
    guarded = upstream(poles.values(), lambda node: flags[node] & GUARDED)
    return unfit | {sink for node in unfit for sink in node.sinks} | guarded | poles.keys()


def _flags_of(extent: Extent) -> int:
    # A mask of -65,504 fits, but leaves no room for the score that is added to it.
    huge = extent.too_large or (extent.signed and extent.largest > F16_LARGEST / 2)
    return (HUGE if huge else 0) | (TINY if extent.too_small else 0)


def _attribute_flags(node: Node) -> list[int]:
    """Returns the flags of float attributes, such as Gemm's alpha and the bounds of Clip before opset 11."""
    if node.proto is None or "." in node.op:
        return []
    floats = (attribute.f for attribute in node.proto.attribute if attribute.type == AttributeProto.FLOAT)
    return [_flags_of(extent_of(np.array(value))) for value in floats]
