"""Turns a Python condition into a formula, by calling it with symbols in place of a shape's values.

Arithmetic on a symbol builds a formula. Each time the function branches on one, it is run again down both
branches. Whatever a symbol can't do raises, so a condition is never misread. Where it branches on an unknown
value, it must hold down both branches: the formula errs towards false.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from workbench.dispatch.formulas import OPPOSITES, Formula, both, choose

_MAX_BRANCHES = 64

_decided: ContextVar[dict[Formula, bool]] = ContextVar("decided")

UNKNOWN_TEXT = "\0"
text_allowed = ContextVar("text_allowed", default=False)
"""Whether a symbol may be formatted, as for a message or a kernel's name. It then reads as `UNKNOWN_TEXT`."""


class Untraceable(Exception):
    """The condition can't be written as a formula of the shape."""


class _Undecided(BaseException):
    """Stops a run at a new branch. It is no `Exception`, so that the traced function doesn't catch it."""


def trace(condition: Callable[[], Any]) -> Formula:
    def join(comparison: Formula, then: Formula, otherwise: Formula) -> Formula:
        return both(then, otherwise) if has_unknown(comparison) else choose(comparison, then, otherwise)

    return explore(lambda: bool(condition()), join, False)


def explore(function: Callable[[], Any], join: Callable[[Formula, Any, Any], Any], if_divided_by_zero: Any) -> Any:
    """Runs `function` down every branch, and has `join` merge each comparison's two results."""
    branches = 0

    def follow(decided: dict[Formula, bool]) -> Any:
        nonlocal branches
        token = _decided.set(decided)
        try:
            return function()
        except _Undecided as stop:
            (comparison,) = stop.args
        except ZeroDivisionError:
            return if_divided_by_zero
        except Exception as error:
            raise Untraceable(f"it needs more than arithmetic and comparisons ({error})") from error
        finally:
            _decided.reset(token)
        branches += 1
        if branches > _MAX_BRANCHES:
            raise Untraceable("it loops or branches too much")
        return join(comparison, *(follow(decided | {comparison: outcome}) for outcome in (True, False)))

    return follow({})


def has_unknown(formula: Formula) -> bool:
    return isinstance(formula, tuple) and (formula[0] == "unknown" or any(map(has_unknown, formula[1:])))


def as_formula(value: Any) -> Formula:
    if isinstance(value, Symbol):
        return value.formula
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, str) or (isinstance(plain, int | float) and math.fabs(plain) < 2**63):
        return plain
    raise TypeError(f"a shape is combined with {value!r}")


def _operator(symbol: str, *, mirrored: bool = False) -> Callable[["Symbol", Any], Any]:
    def apply(self: "Symbol", other: Any) -> Any:
        if getattr(other, "__array_ufunc__", True) is None:  # it handles all arithmetic itself
            return NotImplemented
        left, right = (other, self) if mirrored else (self, other)
        kinds = {each.kind if isinstance(each, Symbol) else type(as_formula(each)) for each in (left, right)}
        if str in kinds and (symbol not in ("==", "!=") or kinds != {str}):
            raise TypeError("text can only be equal to other text or not")
        if float in kinds and symbol in ("//", "%", "&", "|"):
            raise TypeError(f"{symbol} is used on a fraction")
        if symbol in ("/", "//", "%") and not right:  # Puts the test for zero in front of the division.
            raise ZeroDivisionError
        if kinds == {int} and as_formula(right) == 1 and symbol in ("*", "//", "%"):  # As when a vector's width is 1.
            return 0 if symbol == "%" else left
        kind = int if symbol in OPPOSITES or (symbol != "/" and float not in kinds) else float
        result = Symbol((symbol, as_formula(left), as_formula(right)), kind)
        result.whole_quotient = (left, right) if symbol == "/" and kinds == {int} else None
        return result

    return apply


class Symbol:
    """Stands for a value of type `kind`: a formula of the shape, which may hold `("unknown", number)`."""

    def __init__(self, formula: Formula, kind: type) -> None:
        self.formula, self.kind = formula, kind
        self.whole_quotient: tuple[Any, Any] | None = None

    def __bool__(self) -> bool:
        comparison = self.formula if self.formula[0] in OPPOSITES else ("!=", self.formula, self.kind())
        if comparison not in _decided.get():
            raise _Undecided(comparison)
        return _decided.get()[comparison]

    __add__, __radd__ = _operator("+"), _operator("+", mirrored=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", mirrored=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", mirrored=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", mirrored=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", mirrored=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", mirrored=True)
    __and__, __rand__ = _operator("&"), _operator("&", mirrored=True)
    __or__, __ror__ = _operator("|"), _operator("|", mirrored=True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]

    def __neg__(self) -> "Symbol":
        return Symbol(self.formula[2], self.kind) if self.formula[:2] == ("-", 0) else 0 - self

    def __floor__(self) -> "Symbol":
        """Rounds a whole number, or a quotient of two, as in `math.ceil(n / TILE)`."""
        if self.kind is int:
            return self
        if self.whole_quotient is None:
            raise TypeError("a fraction is rounded")
        return self.whole_quotient[0] // self.whole_quotient[1]

    def __ceil__(self) -> "Symbol":
        if self.whole_quotient is None:
            return self.__floor__()
        return -(-self.whole_quotient[0] // self.whole_quotient[1])

    def __abs__(self) -> "Symbol":
        return -self if self < 0 else self

    def __lshift__(self, bits: int) -> "Symbol":
        return self * (1 << bits)

    def __rshift__(self, bits: int) -> "Symbol":
        return self // (1 << bits)

    def __pow__(self, power: int) -> "Symbol":
        if type(power) is not int or not 1 <= power <= 4:
            raise TypeError("a shape is raised to a power")
        return self if power == 1 else self * self ** (power - 1)

    def __repr__(self) -> str:
        if not text_allowed.get():
            raise TypeError("a shape is turned into text")
        return UNKNOWN_TEXT

    def __format__(self, specification: str) -> str:
        return repr(self)
