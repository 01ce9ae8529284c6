"""Turns an OpenCL error into a `Failure`, which becomes a row of the results."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from workbench.measuring.trial import Failure, Status


@contextmanager
def reported(status: Status, phase: str = "") -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        # After one error, a context may refuse everything.
        raise Failure(status, str(error), phase=phase, damaging=True) from None
