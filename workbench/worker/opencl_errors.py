"""A driver's error as a row."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from workbench.model.trial import Failure, Status


@contextmanager
def reported(status: Status, phase: str = "") -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        # After one error, a context may refuse everything.
        raise Failure(status, str(error), phase=phase, damaging=True) from None
