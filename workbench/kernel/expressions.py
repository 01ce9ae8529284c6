"""Python-style expressions from files. They are parsed and interpreted here, and never run as code.

An expression is worked out for many rows at once, on arrays of Python objects: that is quick, and numbers keep
Python's meaning.
"""

import ast
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np

from workbench.kernel.errors import WorkbenchError

MAX_CHARACTERS = 10_000
MAX_ITEMS = 100_000  # In one list.
MAX_BITS = 256  # Of a number.

Columns = Mapping[str, np.ndarray]

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
}
_UNARY: dict[type, Callable[..., Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt},
    **{ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "abs": abs, "int": int, "float": float}


class Expression:
    """`lists` are named lists, which the text may index by a number, or pass whole to `min`, `max` or `len`."""

    def __init__(self, text: str, lists: Mapping[str, Sequence[Any]] | None = None) -> None:
        self.text = text.strip()
        with self._explained():
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
            self._tree = _ListFolder(lists or {}).visit(ast.parse(self.text, mode="eval")).body
        nodes = list(ast.walk(self._tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        read = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        bound = {node.id for node in read if isinstance(node.ctx, ast.Store)}
        self.names = tuple(dict.fromkeys(node.id for node in read if node.id not in bound))

    def as_list(self) -> list[Any]:
        with self._explained():
            return _items(self._tree)

    def holds_for(self, columns: Columns) -> np.ndarray:
        """Returns whether the expression is true in each row."""
        return self.values(columns).astype(bool)

    def values(self, columns: Columns) -> np.ndarray:
        """Returns the expression's value in each row. With no columns there is one row."""
        with self._explained():
            count = len(next(iter(columns.values()), [None]))
            return _evaluate(self._tree, columns, count)

    def __call__(self, /, **values: Any) -> bool:
        return bool(self.holds_for({name: np.array([value], object) for name, value in values.items()})[0])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SyntaxError, ValueError, TypeError, ArithmeticError, IndexError, RecursionError, MemoryError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError | MemoryError) else error
            raise WorkbenchError(f"Can't use the expression {self.text[:100]!r}: {cause}.") from None


class _ListFolder(ast.NodeTransformer):
    """Replaces `sizes[0]` and `max(sizes)` by their values."""

    def __init__(self, lists: Mapping[str, Sequence[Any]]) -> None:
        self._lists = lists

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(int(position))) if name in self._lists:
                return ast.Constant(self._lists[name][position])
            case ast.Call(ast.Name("min" | "max" | "len" as function), [ast.Name(name)], []) if name in self._lists:
                return ast.Constant((_FUNCTIONS | {"len": len})[function](self._lists[name]))
        return self.generic_visit(node) if self._lists else node


def _evaluate(node: ast.expr, columns: Columns, count: int) -> np.ndarray:
    def within(part: ast.expr, rows: np.ndarray) -> np.ndarray:
        return _evaluate(part, {name: column[rows] for name, column in columns.items()}, int(rows.sum()))

    def numbers(part: ast.expr) -> np.ndarray:
        values = _evaluate(part, columns, count)
        if not isinstance(part, ast.BinOp) and str in set(map(type, values)):
            raise ValueError("arithmetic on text is not allowed")
        return values

    match node:
        case ast.Constant(value=int() | float() | str() as value):
            return np.full(count, value, object)
        case ast.Name(id=name):
            if name not in columns:
                raise ValueError(f"'{name}' is not defined")
            return columns[name]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return (~_evaluate(operand, columns, count).astype(bool)).astype(object)
        case ast.UnaryOp(op=op, operand=operand):
            return _UNARY[type(op)](numbers(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            first, second = numbers(left), numbers(right)
            if isinstance(op, ast.Pow):  # Refuse a huge power before working it out.
                _bounded([bits * power for bits, power in zip(map(_log2, first), second, strict=True)], MAX_BITS)
            if isinstance(op, ast.LShift):
                _bounded(second, MAX_BITS)
            result = _ARITHMETIC[type(op)](first, second)
            return _bounded(result) if isinstance(op, ast.Mult | ast.LShift) else result
        case ast.BoolOp(op=op, values=[head, *rest]):
            result = _evaluate(head, columns, count).copy()
            for part in rest:
                undecided = result.astype(bool) == isinstance(op, ast.And)
                result[undecided] = within(part, undecided)
            return result
        case ast.IfExp(test=test, body=body, orelse=orelse):
            chosen, result = _evaluate(test, columns, count).astype(bool), np.empty(count, object)
            result[chosen], result[~chosen] = within(body, chosen), within(orelse, ~chosen)
            return result
        case ast.Compare(left=left, ops=[op, *more], comparators=[right, *others]):
            holds = _compare(op, _evaluate(left, columns, count), right, columns)
            if more:
                holds[holds] = within(ast.Compare(right, more, others), holds)
            return holds.astype(object)
        case ast.Call(func=ast.Name(id=name), args=[_, *_] as args, keywords=[]) if name in _FUNCTIONS:
            return np.frompyfunc(_FUNCTIONS[name], len(args), 1)(*map(numbers, args))
    raise ValueError(f"{ast.unparse(node)[:60]!r} is not allowed")


def _compare(op: ast.cmpop, left: np.ndarray, right: ast.expr, columns: Columns) -> np.ndarray:
    if type(op) in _COMPARISONS:
        return _COMPARISONS[type(op)](left, _evaluate(right, columns, len(left)))
    if not isinstance(op, ast.In | ast.NotIn):
        raise ValueError("'is' is not allowed")
    if isinstance(right, ast.List | ast.Tuple | ast.Set):
        matches = (left == _evaluate(item, columns, len(left)) for item in right.elts)
        found = reduce(operator.or_, matches, np.zeros(len(left), bool))
    else:
        found = np.fromiter(map(set(_items(right)).__contains__, left), bool)
    return found == isinstance(op, ast.In)


def _items(node: ast.expr) -> list[Any]:
    match node:
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            items: Any = [_evaluate(part, {}, 1)[0] for part in parts]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            items = _items(left) + _items(right)
        case ast.Call(func=ast.Name(id="list" | "tuple"), args=[inner], keywords=[]):
            items = _items(inner)
        case ast.Call(func=ast.Name(id="range"), args=args, keywords=[]):
            items = range(*(_evaluate(arg, {}, 1)[0] for arg in args))[: MAX_ITEMS + 1]
        case ast.ListComp() | ast.GeneratorExp():
            items = _comprehension(node)
        case _:
            raise ValueError(f"{ast.unparse(node)[:60]!r} is not a list, a range, or a sum of lists")
    _limit(len(items))
    _bounded([item for item in items if not isinstance(item, str)])
    return list(items)


def _comprehension(node: ast.ListComp | ast.GeneratorExp) -> np.ndarray:
    columns: dict[str, np.ndarray] = {}
    count = 1
    for loop in node.generators:
        if not isinstance(loop.target, ast.Name):
            raise ValueError("a comprehension must loop over one name at a time")
        items = np.array(_items(loop.iter), object)
        _limit(count * len(items))
        columns = {name: np.repeat(column, len(items)) for name, column in columns.items()}
        columns[loop.target.id], count = np.tile(items, count), count * len(items)
        for condition in loop.ifs:
            keep = _evaluate(condition, columns, count).astype(bool)
            columns, count = {name: column[keep] for name, column in columns.items()}, int(keep.sum())
    return _evaluate(node.elt, columns, count)


def _log2(number: float) -> float:
    return math.log2(abs(number) or 1)


def _limit(count: int) -> None:
    if count > MAX_ITEMS:
        raise ValueError(f"it makes a list past the limit of {MAX_ITEMS:,} items")


def _bounded(numbers: Any, limit: int = 1 << MAX_BITS) -> Any:
    if max(map(abs, numbers), default=0) > limit:
        raise ValueError(f"it makes a number past the limit of {MAX_BITS} bits")
    return numbers
