"""Turns the driver's error codes into a `Failure`, which becomes a row of the results."""

from typing import Any

from cuda.bindings import driver as cu

from workbench.measuring.trial import Failure, Status


def checked(returned: tuple[Any, ...], status: Status = "crashed", phase: str = "") -> Any:
    """Returns the value of a driver call, if it has one. A kernel's fault may show in any later call.

    After a "crashed" one, such as an illegal address, the context refuses everything.
    """
    error, *values = returned
    if error:
        message = f"{error.name}: {(cu.cuGetErrorString(error)[1] or b'').decode()}"
        raise Failure(status, message, phase=phase, damaging=status == "crashed")
    return values[0] if values else None
