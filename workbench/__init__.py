"""Compile, check, time and tune OpenCL and C kernels."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so a worker starts without pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
