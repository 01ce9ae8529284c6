"""Functions of parameters: each receives the parameters that it names."""

import inspect
from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

from workbench.model.errors import WorkbenchError


def named_parameters(function: Callable[..., Any], known: Collection[str], role: str) -> tuple[str, ...]:
    """The names in `known` that `function` asks for; `**kwargs` asks for all of them."""
    # An operator makes a dozen lambdas for each new shape, and inspect.signature would be a quarter of that call.
    if isinstance(function, FunctionType) and not vars(function):
        code = function.__code__
        plain = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if not code.co_flags & inspect.CO_VARKEYWORDS and all(name in known for name in plain):
            return plain
    names = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            return tuple(known)
        if parameter.name in known:
            names.append(parameter.name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            choices = f"the choices are {', '.join(known)}" if known else "there are none"
            raise WorkbenchError(f"{role} asks for '{parameter.name}', which is not a parameter: {choices}.")
    return tuple(names)
