"""A rule that configurations must meet, and how it is named in a message."""

import ast
import inspect
import linecache
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.kernel.errors import WorkbenchError


@dataclass(frozen=True)
class Constraint:
    """A test that configurations must pass.

    Attributes:
        test: Takes the parameters in `names` by keyword.
        names: The parameters that it depends on.
        text: Its wording, if it came from a file.
        test_columns: The same test on an array of values for each parameter, if there is one.
    """

    test: Callable[..., Any]
    names: tuple[str, ...]
    text: str = ""
    test_columns: Callable[[Mapping[str, np.ndarray]], np.ndarray | bool] | None = None

    def holds(self, config: Mapping[str, Any]) -> bool:
        arguments = {name: config[name] for name in self.names}
        try:
            return bool(self.test(**arguments))
        except Exception as error:
            raise WorkbenchError(
                f"The constraint {self} failed at {arguments}: {type(error).__name__}: {error}"
            ) from error

    def __str__(self) -> str:
        name = getattr(self.test, "__name__", "<lambda>")
        if wording := self.text or _lambda_body(self.test):
            return f"`{wording}`"
        return f"`{name.strip('<>')}({', '.join(self.names)})`"


def _lambda_body(function: Callable[..., Any]) -> str:
    """The source of a lambda's body, or "" if there is none to be had."""
    if not inspect.isfunction(function) or function.__name__ != "<lambda>":
        return ""
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return ""
    # Several lambdas may share a line: ours is the one whose body starts where one of our instructions does.
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            parts = (part for part in ast.walk(node.body) if isinstance(part, ast.expr))
            if any((part.lineno, part.col_offset) in starts for part in parts):
                return ast.unparse(node.body)
    return ""
