"""Reads from the operators' schemas which types they allow."""

from collections.abc import Iterator
from functools import cache

from onnx import defs

from . import kinds
from .graph import CONTAINER, F32, UNKNOWN, Node, Value

_OURS = {kinds.INITIALIZER, kinds.PASSED, kinds.CARRIED}
Parameter = tuple[str, bool]  # the name of its type constraint, and whether that allows f16


@cache
def _signature(op: str, opset: int) -> tuple[list[Parameter], list[Parameter]] | None:
    try:
        schema = defs.get_schema(op, opset)
    except defs.SchemaError:
        return None
    inputs, outputs = (
        [(formal.type_str, "tensor(float16)" in formal.types) for formal in side]
        for side in (schema.inputs, schema.outputs)
    )
    return inputs, outputs


def _paired(values: list[Value], parameters: list[Parameter]) -> Iterator[tuple[Value, Parameter]]:
    for index, value in enumerate(values):
        yield value, parameters[min(index, len(parameters) - 1)]  # the last one may be variadic


def deduce_types(node: Node, opset: int) -> None:
    """Fills in types that inference lost after a custom operator: MatMul(?, f32) reads and makes f32."""
    signature = _signature(node.op, opset)
    if signature is None:
        return
    pairs = [*_paired(node.inputs, signature[0]), *_paired(node.outputs, signature[1])]
    known = {constraint: value.dtype for value, (constraint, _) in pairs if value.dtype > UNKNOWN}
    for value, (constraint, _) in pairs:
        if value.dtype == UNKNOWN:
            value.dtype = known.get(constraint, UNKNOWN)


def f32_only_inputs(node: Node, opset: int) -> list[int]:
    """Returns the positions of inputs that stay f32 even when the node is f16, such as the scales of Resize."""
    signature = _signature(node.op, opset)
    if signature is None:
        return []
    settings = kinds.SETTINGS.get(node.op, ())
    return [
        index
        for index, (value, (_, allows_f16)) in enumerate(_paired(node.inputs, signature[0]))
        if value.dtype == F32 and (not allows_f16 or index in settings)
    ]


def has_f16_form(node: Node, opset: int) -> bool:
    if any(value.dtype in (UNKNOWN, CONTAINER) for value in node.inputs + node.outputs):
        return node.op == "Cast" or node.op in kinds.SHAPE_READERS
    if node.op in _OURS or node.op in kinds.SOURCES:
        return node.op != "Constant" or node.tensor is not None
    signature = _signature(node.op, opset)
    if signature is None or node.op in kinds.TYPE_BOUND:
        return False
    fixed = f32_only_inputs(node, opset)
    free = {
        constraint
        for index, (value, (constraint, _)) in enumerate(_paired(node.inputs, signature[0]))
        if value.dtype == F32 and index not in fixed
    }
    # A result whose type comes from an attribute, as in RandomNormal, doesn't follow the inputs.
    made = {constraint for value, (constraint, _) in _paired(node.outputs, signature[1]) if value.dtype == F32}
    return bool(free) and made <= free
