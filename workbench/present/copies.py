"""Keeps the user's copies of the bundled notebooks up to date, without losing an edit."""

import hashlib
import itertools
import json
import os
from pathlib import Path
from typing import Any

from workbench.kernel.bundled import NOTEBOOKS

# In a copy's metadata: the digest of the notebook that it was copied from.
_ORIGINAL_KEY = "workbench_original"
# Copies of version 0.1.0 have no such key.
_FIRST_RELEASE = {
    "fully_connected": "90827de0f5bd3164",
    "matmul": "ba0dbe06981bb280",
    "max_pool": "485596087360b6d5",
    "own_kernel": "116d1a0f3a977ee8",
    "rope": "04ba83618337826d",
    "scatter": "59576f9af3052ebe",
    "scoreboard": "9bd7c78f1e4c7659",
    "softmax": "9aa4d1a3fb602d46",
    "tour": "d12c10c972603e1a",
    "trust": "d7810d56df08097a",
}


def copy_notebooks(folder: Path) -> list[str]:
    """Copies the notebooks that are missing, and refreshes those that were never edited. Returns what to tell the user.

    A refreshed copy that held outputs is moved to `previous/`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    refreshed, kept, stale = [], [], []
    for notebook in sorted(NOTEBOOKS.glob("*.ipynb")):
        content, copy = json.loads(notebook.read_bytes()), folder / notebook.name
        if os.path.lexists(copy):
            try:
                theirs = json.loads(copy.read_bytes())
                present = _digest(theirs)
                original = theirs["metadata"].get(_ORIGINAL_KEY, _FIRST_RELEASE.get(notebook.stem))
            except (OSError, ValueError, KeyError, TypeError, AttributeError):
                continue  # not a notebook, and so the user's own
            if _digest(content) in (present, original):
                continue
            if present != original or copy.is_symlink():
                stale.append(notebook.name)
                continue
            if any(cell.get("outputs") for cell in theirs["cells"]):
                kept.append(_move_aside(copy))
            refreshed.append(notebook.name)
        content["metadata"][_ORIGINAL_KEY] = _digest(content)
        copy.write_text(json.dumps(content, indent=1), encoding="utf-8")
    notes = {
        "Brought up to date, since you had not edited them: {}.": refreshed,
        "Their saved outputs are in {}.": kept,
        "Out of date, and left as they are since you edited them: {}. Rename one to get the new version.": stale,
    }
    return [note.format(", ".join(names)) for note, names in notes.items() if names]


def _digest(content: dict[str, Any]) -> str:
    """Hashes the cells' text, which running and saving a notebook doesn't change."""
    texts = [text for cell in content["cells"] if (text := "".join(cell["source"]).strip())]
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def _move_aside(copy: Path) -> str:
    names = (f"previous/{copy.stem}-{number}.ipynb" for number in itertools.count(1))
    name = next(name for name in names if not os.path.lexists(copy.parent / name))
    (copy.parent / "previous").mkdir(exist_ok=True)
    copy.rename(copy.parent / name)
    return name
