"""Environment variables that change how a kernel is built or run. They are part of a device's identity."""

import os
import re
from dataclasses import replace

from workbench.kernel.device import Device
from workbench.kernel.keys import without_paths

NVIDIA_VARIABLES = "CUDA_(LAUNCH_BLOCKING|FORCE_PTX_JIT|AUTO_BOOST|MPS_ACTIVE_THREAD_PERCENTAGE)"
# These only say what is logged or cached, and where.
_HARMLESS = re.compile(
    r"CACHE_DIR|KERNEL_CACHE|_DEBUG$|VERBOSE|DUMP|DISPLAY|_LOG|TEMP_FILES|VISIBLE|ORDINAL|_DEVICES$"
    r"|KMP_DUPLICATE_LIB_OK|KMP_INIT_AT_FORK"  # importing threadpoolctl or scikit-learn sets these
    r"|POCL_BINARY_SPECIALIZE_WG"  # what a saved binary holds besides
)
# Dask sets all of these, in its workers and in any process that starts a local cluster.
_DASK_MARK = ("MALLOC_TRIM_THRESHOLD_", "65536")
_SET_BY_DASK = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def current_variables(pattern: str) -> dict[str, str]:
    """Returns the variables whose names match `pattern`, without those that are harmless or that Dask set."""
    ignored = _SET_BY_DASK if os.environ.get(_DASK_MARK[0]) == _DASK_MARK[1] else {}
    return {name: os.environ[name] for name in _names(pattern) if ignored.get(name) != os.environ[name]}


def with_variables(device: Device, pattern: str) -> Device:
    """Returns the device with the matching variables recorded. They join its `driver`, and so its key."""
    variables = current_variables(pattern)
    shown = " ".join(f"{name}={without_paths(value)}" for name, value in variables.items())
    return replace(device, driver=f"{device.driver}; {shown}", variables=tuple(variables.items())) if shown else device


def restore_variables(device: Device, pattern: str) -> None:
    """Sets this process's matching variables to those that the device was found under."""
    for name in _names(pattern):
        del os.environ[name]
    os.environ.update(device.variables)


def use_one_nvidia_channel() -> None:
    """NVIDIA's driver sets up eight of each kind for a context, one process at a time. One queue needs one."""
    for variable in ("CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_DEVICE_MAX_COPY_CONNECTIONS"):
        os.environ.setdefault(variable, "1")


def _names(pattern: str) -> list[str]:
    return sorted(name for name in os.environ if re.fullmatch(pattern, name) and not _HARMLESS.search(name))
