"""Classifies each node's result: an activation, a phase, a count, or a function of constants."""

import math
from collections.abc import Mapping

from onnx import TensorProto, helper

from . import kinds
from .constants import Extent
from .graph import Graph, Node, Value, is_matrix
from .weights import SMALL_ELEMENTS

DATA = 1  # depends on a float input or a layer
MATRIX = 2  # depends on a constant with two or more dimensions, and on no layer
COUNT = 4  # arithmetic on integers and constants only: a size, a position, a mask
LAYER = 8  # mixes many inputs with learned weights
ACTIVATION = 16  # is a layer, or comes after one
PHASE = 32  # an activation that was accumulated or stretched since, so it may span many turns

# Learned weights are smaller than this; frequencies and angles that need f32 are larger.
TURN = 2 * math.pi
# A product over this many terms or fewer may be a projection of coordinates (t, x, y, z).
_COORDINATES = 4
_WIDE_INTEGERS = {TensorProto.INT16, TensorProto.UINT16, TensorProto.INT32, TensorProto.UINT32}
_WIDE_INTEGERS |= {TensorProto.INT64, TensorProto.UINT64}
_STRETCHING = kinds.PRODUCTS | {"Add", "Sub", "Mul", "Div"}
_KEEPS_PHASE = kinds.MOVERS | kinds.ARITHMETIC | kinds.PRODUCTS | kinds.SUMS


def find_roles(graph: Graph, extents: Mapping[Node, Extent]) -> dict[Node, int]:
    def within_a_turn(node: Node) -> bool:
        return node in extents and extents[node].largest <= TURN

    def transfer(node: Node, roles: Mapping[Node, int]) -> int:
        if node.op == kinds.INPUT:
            return MATRIX if node.tensor is not None and len(node.tensor.dims) > 1 else DATA
        if node.op in kinds.CONSTANTS:
            return MATRIX if is_matrix(node) else 0
        if node.op == "Range":
            return COUNT
        if node.op == "Cast" and not node.inputs[0].real:
            return COUNT if node.inputs[0].dtype in _WIDE_INTEGERS else DATA
        sources = node.sources
        seen = 0
        for source in sources:
            seen |= roles[source]
        if _is_layer(node, seen, extents):
            return LAYER | ACTIVATION | DATA
        role = seen & (DATA | MATRIX | ACTIVATION)
        if node.op in kinds.PERIODIC:
            return role | DATA
        if not seen & DATA:
            return role | seen & COUNT
        if seen & ACTIVATION and node.op in _KEEPS_PHASE:
            stretched = node.op in _STRETCHING and not all(
                roles[source] & ACTIVATION or within_a_turn(source) for source in sources
            )
            if stretched or seen & PHASE or node.op in ("CumSum", kinds.CARRIED):
                role |= PHASE
        return role

    return graph.spread(transfer)


def _is_layer(node: Node, seen: int, extents: Mapping[Node, Extent]) -> bool:
    if node.op in kinds.PRODUCTS:
        terms = _terms(node)
        if terms == 1:  # an outer product, as in a rotary embedding
            return False
        if seen & ACTIVATION or (terms is not None and terms > _COORDINATES):
            return True
        frequencies = any(source in extents and extents[source].largest > TURN for source in node.sources)
        return bool(seen & MATRIX) and not seen & COUNT and not frequencies
    if node.op == "Gather":  # an embedding, unless the table holds angles or frequencies
        table, indices = (value.producer for value in node.inputs)
        return (
            is_matrix(table)
            and math.prod(size or 1 for size in node.inputs[0].shape or ()) > SMALL_ELEMENTS
            and indices not in extents
            and table in extents
            and extents[table].largest <= TURN
        )
    if "." in node.op:
        return any(is_matrix(value.producer) for value in node.inputs)
    return node.op in kinds.LAYERS


def _terms(node: Node) -> int | None:
    """Returns how many products are summed into each element of the result, or None if the shapes are unknown."""
    assert node.proto is not None
    options = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.proto.attribute}
    if node.op == "Einsum":
        return _einsum_terms(options["equation"].decode().replace(" ", ""), node.inputs)
    left, right = node.inputs[:2]
    left_axis = 0 if options.get("transA") else -1
    right_axis = -1 if options.get("transB") or len(right.shape or ()) == 1 else -2
    return _size(left, left_axis) or _size(right, right_axis)


def _einsum_terms(equation: str, operands: list[Value]) -> int | None:
    left, arrow, result = equation.partition("->")
    summed = {c for c in left if c.isalpha() and (c not in result if arrow else left.count(c) > 1)}
    sizes: dict[str, int] = {}
    for letters, operand in zip(left.split(","), operands, strict=True):
        head, _, tail = letters.partition("...")
        for axis, letter in (*enumerate(head), *enumerate(tail, -len(tail))):
            if letter in summed and (size := _size(operand, axis)):
                sizes[letter] = size
    return math.prod(sizes.values()) if len(sizes) == len(summed) else None


def _size(value: Value, axis: int) -> int | None:
    shape = value.shape
    return shape[axis] if shape and -len(shape) <= axis < len(shape) else None
