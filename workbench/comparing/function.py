"""Python code as one side of a comparison."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from workbench.measuring.trial import Timing


@dataclass(frozen=True, eq=False)
class Function:
    """A function that runs in the caller, such as a NumPy or PyTorch call.

    It receives those of the other side's arguments that it names. What it returns, an array or a sequence of
    them, is checked against `expect`, or else against the other side's outputs in order.

    Work that PyTorch, CuPy or JAX only queues is waited for. A function that returns PyTorch tensors on an NVIDIA GPU
    is timed by device events, as a kernel is. An array that it updates in place, among those that it names or closes
    over, is set back before each call, outside the timing.

    Attributes:
        fn: The function.
        name: Its label in the result.
        expect: What it should return.
        rtol: Replaces the other side's relative tolerance.
        atol: Replaces the other side's absolute tolerance.
        read: Turns what `fn` returns into NumPy arrays, outside the timing.
        timer: Gives it a device clock. `timer(fn, timing)` calls `fn` once, having evicted the caches if `timing` is
            "cold", and returns the milliseconds between device events round the call.
    """

    fn: Callable[..., Any]
    _: KW_ONLY
    name: str | None = None
    expect: Any = None
    rtol: float | None = None
    atol: float | None = None
    read: Callable[[Any], Any] | None = None
    timer: Callable[[Callable[[], Any], Timing], float] | None = None

    @property
    def label(self) -> str:
        """Its name, or else the function's."""
        return self.name or getattr(self.fn, "__name__", "function").strip("<>")
