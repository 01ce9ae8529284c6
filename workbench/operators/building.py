"""What the operators' kernels have in common: their sources, types, instruction sets and thread counts."""

from functools import cache, partial

import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)
import numpy as np
from numpy.typing import DTypeLike

import workbench as wb

_SHORT_NAMES = {"f16": "float16", "f32": "float32", "f64": "float64", "i8": "int8", "u8": "uint8"}
_SHORT_NAMES |= {"bf16": "bfloat16", "i32": "int32", "i64": "int64"}

# Widest first, with the CPU flags that isa.h asks for.
_INSTRUCTION_SETS = {
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "avx2": {"avx2", "fma", "f16c"},
    "sve": {"sve"},
    "neon": {"asimd"},
    "plain": set(),
}
EVERY_ISA = tuple(_INSTRUCTION_SETS)

# A build with its sizes compiled in is worth its wait only at a shape that was tuned.
call = partial(wb.call_tuned, at_new_shapes={"STATIC": False})


@cache
def bundled_source(stem: str, language: str) -> wb.Source:
    """Reads a bundled kernel's source. It is cached, since an operator makes a kernel for each shape."""
    if language not in ("opencl", "c"):
        raise wb.WorkbenchError(f'{stem} is written in OpenCL and C. For this card in OpenCL, use the device "gpu".')
    return wb.Source.read(wb.BUNDLED_KERNELS / (f"cpu/{stem}.c" if language == "c" else f"{stem}.cl"))


def supported_type(dtype: DTypeLike, choices: tuple[str, ...], operator: str) -> np.dtype:
    """Returns `dtype` if it is among `choices`, or raises. It may also be written f16, f32, i8 and so on."""
    try:
        name = np.dtype(_SHORT_NAMES.get(dtype, dtype) if isinstance(dtype, str) else dtype).name
    except TypeError:
        name = str(dtype)
    if name not in choices:
        raise wb.WorkbenchError(f"{operator} takes {' or '.join(choices)}, not {name}. Convert with astype().")
    return np.dtype(name)


def require_sizes(limit: int = 2**31 - 1, /, **sizes: object) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or not 1 <= size <= limit:
            raise wb.WorkbenchError(f"{name} is {size!r}; it must be a whole number from 1 to {limit:,}.")


def require_fit(device: wb.Device, **nbytes: int) -> None:
    for name, count in nbytes.items():
        if count > device.max_buffer_bytes:
            limit = f"this device's limit of {device.max_buffer_bytes:,}"
            raise wb.WorkbenchError(f"{name} would take {count:,} bytes, past {limit}.")


def instruction_sets(device: wb.Device, *, among: tuple[str, ...] = ("avx512", "avx2", "neon", "plain")) -> list[str]:
    """Lists the values of ISA that the device supports, widest first."""
    return [name for name, flags in _INSTRUCTION_SETS.items() if name in among and flags <= device.features]


def thread_counts(device: wb.Device) -> list[int]:
    """Lists the values of THREADS: all cores; half of them, in case pairs share their arithmetic units; and one."""
    return list(dict.fromkeys([device.compute_units, max(1, device.compute_units // 2), 1]))


def struct_argument(words: np.ndarray, device: wb.Device) -> np.ndarray | np.void:
    """Packs a struct's fields as one argument: a pointer in C, and a value in OpenCL, where a GPU reads it faster."""
    return words if device.language == "c" else words.view(f"V{words.nbytes}")[0]
