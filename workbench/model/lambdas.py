"""Functions of parameters: each receives the parameters that it names."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from workbench.model.errors import WorkbenchError


def named_parameters(function: Callable[..., Any], known: Collection[str], role: str) -> tuple[str, ...]:
    """The names in `known` that `function` asks for; `**kwargs` asks for all of them."""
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
