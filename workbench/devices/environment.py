"""The facts about this machine that are stored with its results."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from workbench.backends.host import cores


@cache
def environment() -> dict[str, Any]:
    """The system, core count and library versions. Nothing here names a person or a machine."""
    facts: dict[str, Any] = {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": cores(),
        "python": platform.python_version(),
    }
    for package in ("kernel-workbench", "numpy", "pyopencl"):
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts
