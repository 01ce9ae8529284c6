"""The progress bar."""

from typing import Any

# A run that is over by now shows none.
_DELAY_S = 1.5


def progress_bar(label: str, total: int | None, unit: str, *, shown: bool = True) -> Any:
    """A widget in a notebook, a line in a terminal, and nothing in a log."""
    from tqdm.auto import tqdm  # late: in a notebook it loads ipywidgets

    return tqdm(desc=label, total=total, unit=f" {unit}", delay=_DELAY_S, leave=False, disable=None if shown else True)
