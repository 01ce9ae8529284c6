"""The progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from tqdm import tqdm

# A shorter run shows no bar.
_DELAY_S = 1.5
_HIDDEN: ContextVar[bool] = ContextVar("hidden", default=False)


@contextmanager
def progress_bar(label: str, total: int | None, unit: str, *, shown: bool = True) -> Iterator[Any]:
    """Gives a tqdm bar: a line in a notebook or a terminal, which leaves nothing behind, and nothing in a log.

    If the work is interrupted, IPython shows the interruption's message in place of a traceback.
    """
    try:
        with _bar(label, total, unit, shown) as bar:
            yield bar
    except KeyboardInterrupt as stop:
        stop._render_traceback_ = partial(list, [str(stop) or "Stopped."])  # type: ignore[attr-defined]
        raise


def _bar(label: str, total: int | None, unit: str, shown: bool) -> Any:
    options: dict[str, Any] = {"desc": label, "total": total, "unit": f" {unit}", "delay": _DELAY_S, "leave": False}
    if not shown or _HIDDEN.get():
        return tqdm(disable=True)
    if "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return tqdm(file=_NotebookLine(), position=0, ncols=110, **options)
    return tqdm(disable=None, **options)


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hides the bars of this thread, for a caller that shows progress in its own way."""
    token = _HIDDEN.set(True)
    try:
        yield
    finally:
        _HIDDEN.reset(token)


class _NotebookLine:
    """A file whose last line is one output of the cell. A widget would leave an error message in a saved notebook."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._output: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        data = {"text/plain": text.strip()} if text.strip() else {}
        if self._output:
            self._output.update(data, raw=True)
        elif data:
            self._output = display(data, raw=True, display_id=True)
