"""Stand-ins for the C and C++ headers that kernels written for nvcc include, and that NVRTC lacks."""

from pathlib import Path

# nvcc gives every source these.
PRELUDE = """\
#define INFINITY __builtin_bit_cast(float, 0x7F800000)
#define NAN __builtin_bit_cast(float, 0x7FC00000)
typedef unsigned short ushort;
typedef unsigned int uint;
"""

_IN_LIBCUDACXX = (
    *("array", "limits", "type_traits", "utility"),
    *("cassert", "climits", "cstddef", "cstdint", "cstdlib"),
)
_MATHS = {
    "M_PI": "3.14159265358979323846",
    "M_PI_2": "1.57079632679489661923",
    "M_2_SQRTPI": "1.12837916709551257390",
    "M_E": "2.7182818284590452354",
    "M_LN2": "0.69314718055994530942",
    "M_LOG2E": "1.4426950408889634074",
    "M_SQRT2": "1.41421356237309504880",
    "M_SQRT1_2": "0.70710678118654752440",
}
_FLOAT_LIMITS = {
    "FLT_MAX": "3.40282346638528859812e+38F",
    "FLT_MIN": "1.17549435082228750797e-38F",
    "FLT_EPSILON": "1.1920928955078125e-7F",
    "DBL_MAX": "1.79769313486231570815e+308",
    "DBL_MIN": "2.22507385850720138309e-308",
    "DBL_EPSILON": "2.22044604925031308085e-16",
}


def _macros(values: dict[str, str]) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in values.items())


def _from_libcudacxx(name: str) -> str:
    """NVIDIA's own C++ library has the header, in the namespace cuda::std."""
    return f"#include <cuda/std/{name}>\nnamespace cuda::std {{}}\nnamespace std {{ using namespace ::cuda::std; }}\n"


_HEADERS = {
    # NVRTC declares printf, assert, memcpy, size_t and the maths functions by itself.
    **dict.fromkeys(["stdio.h", "stdlib.h", "string.h", "stddef.h", "assert.h", "cstdio"], ""),
    "math.h": _macros(_MATHS),
    "stdint.h": _from_libcudacxx("cstdint"),
    # CUDA 13.0's own lacks the macros.
    **dict.fromkeys(["float.h", "cfloat"], _from_libcudacxx("cfloat") + _macros(_FLOAT_LIMITS)),
    "limits.h": _from_libcudacxx("climits"),
    # It defines INFINITY again, which is warning 47.
    "cmath": f"#include <math.h>\n#pragma nv_diag_suppress 47\n{_from_libcudacxx('cmath')}",
    **{name: _from_libcudacxx(name) for name in _IN_LIBCUDACXX},
}


def write_host_headers(folder: Path) -> None:
    for name, text in _HEADERS.items():
        (folder / name).write_text(f"#pragma once\n{text}")
