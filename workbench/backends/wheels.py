"""Finds the libraries that installed wheels bring."""

import importlib.metadata
import os
from contextlib import suppress


def installed_file(distribution: str, name: str) -> str | None:
    """The path of a distribution's file of this name, or None if either isn't installed."""
    with suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files(distribution) or ()
        return next((os.path.normpath(str(file.locate())) for file in files if file.name == name), None)
    return None


def intel_runtime() -> str | None:
    """The path of the `cpu` extra's OpenCL runtime, which doesn't register itself with the loader."""
    return installed_file("intel-opencl-rt", "libintelocl.so")
