"""Users' functions of parameters and of shapes: each receives the values that it names."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from types import FunctionType
from typing import Any

from workbench.kernel.errors import WorkbenchError

Shape = Mapping[str, Any]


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


def checked_shapes(shapes: Iterable[Shape], *makers: Callable[..., Any]) -> list[Shape]:
    """Lists the shapes, and refuses one that a function of `makers` can't take, before any time is spent."""
    listed = list(shapes) if isinstance(shapes, Iterable) else []
    if not listed or not all(isinstance(shape, Mapping) for shape in listed):
        raise WorkbenchError('shapes must be a list of at least one dict, such as [{"n": 1024}].')
    for maker in makers:
        if not callable(maker):
            raise WorkbenchError(f"With shapes, pass a function of the shape, not a {type(maker).__name__}.")
        for shape in listed:
            try:
                inspect.signature(maker).bind(**shape)
            except TypeError as error:
                raise WorkbenchError(
                    f"The shape ({describe(shape)}) doesn't fit the kernel's function: {error}."
                ) from None
    return listed


def describe(values: Mapping[str, Any]) -> str:
    """Writes a configuration or a shape, given as `values`, as text such as `WG=64, VEC=4`."""
    return ", ".join(f"{name}={value}" for name, value in values.items())
