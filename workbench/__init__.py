"""Compile, check, time and tune OpenCL, CUDA, C and C++ kernels.

Describe a kernel with `Kernel`, then pass it to `tune`, `sweep` or `compare`.
"""

import lazy_loader

from workbench import capture, devices, scoreboard
from workbench.kernel import registry

# `wb.capture`, `wb.devices` and `wb.scoreboard` are functions. Python binds a folder's name only at its first import,
# so after this the folders of the same names can't hide them.
del capture, devices, scoreboard

# The public names are listed in __init__.pyi and load on first use, so a worker starts without pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

registry.BACKEND_MODULES += [f"workbench.backends.{name}.backend" for name in ("opencl", "c", "cuda")]
registry.inspect_variant = lambda variant, device: __getattr__("inspect")(variant, device=device)
