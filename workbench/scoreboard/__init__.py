"""Timing operators beside other libraries and beside the device's own ceilings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["baselines"])
