"""What the layers above supply to this one. `workbench/__init__.py` fills it in."""

from collections.abc import Callable
from typing import Any

BACKEND_MODULES: list[str] = []
"""Each has a `BACKEND`, and is imported on first use. Devices are listed in this order."""

inspect_variant: Callable[[Any, Any], Any]
"""Builds a variant for a device and returns its `Inspection`."""
