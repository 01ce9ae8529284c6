"""Conditions on a shape, as data that can be evaluated, printed and exported.

A formula is a constant, `("shape", key)`, or `(operator, left, right)` with Python's meaning.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from workbench.kernel.lambdas import Shape

Formula: TypeAlias = Any

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_},
    **{"/": operator.truediv, "//": operator.floordiv, "%": operator.mod},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne},
}
OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def evaluate(formula: Formula, shape: Shape) -> Any:
    match formula:
        case ("shape", key):
            return shape[key]
        case ("and", left, right):
            return evaluate(left, shape) and evaluate(right, shape)
        case ("or", left, right):
            return evaluate(left, shape) or evaluate(right, shape)
        case (symbol, left, right):
            return OPERATORS[symbol](evaluate(left, shape), evaluate(right, shape))
    return formula


def needs_brackets(outer: str, inner: Formula, *, on_left: bool) -> bool:
    """Whether `inner` is bracketed as an operand of `outer`. The answer holds for both Python and C."""
    if not isinstance(inner, tuple) or inner[0] == "shape":
        return False
    if outer in ("and", "or"):
        return inner[0] in ("and", "or") and inner[0] != outer
    if outer in OPPOSITES:
        return inner[0] not in ("+", "-", "*", "/", "//", "%")
    return not (on_left and inner[0] == outer)


def as_python(formula: Formula, name_of: Callable[[str], str] = str) -> str:
    match formula:
        case ("shape", key):
            return name_of(key)
        case (symbol, left, right):
            texts = [as_python(left, name_of), as_python(right, name_of)]
            for side, operand in enumerate((left, right)):
                if needs_brackets(symbol, operand, on_left=side == 0):
                    texts[side] = f"({texts[side]})"
            return f" {symbol} ".join(texts)
    return ascii(formula)


def choose(comparison: Formula, then: Formula, otherwise: Formula) -> Formula:
    """`then if comparison else otherwise`, for conditions."""
    if then == otherwise:
        return then
    opposite = (OPPOSITES[comparison[0]], *comparison[1:])
    if then is True or otherwise is True:
        return either(comparison, otherwise) if then is True else either(opposite, then)
    return either(both(comparison, then), both(opposite, otherwise))


def both(left: Formula, right: Formula) -> Formula:
    if left is False or right is False:
        return False
    return right if left is True else left if right is True or right == left else ("and", left, right)


def either(left: Formula, right: Formula) -> Formula:
    if left is True or right is True:
        return True
    return right if left is False else left if right is False else ("or", left, right)
