"""The error for a bad request, and the check that raises it for a misspelt keyword."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class WorkbenchError(Exception):
    """A request that can't be met. The message names the cause and, where there is one, the fix."""


def listing_options(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Makes a function refuse an unknown keyword with a `WorkbenchError` that lists the right ones."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def checked(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
        for name in sorted(options.keys() - known):
            raise WorkbenchError(f"There is no option '{name}': the options are {', '.join(known)}.")
        return function(*arguments, **options)

    return checked
