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
    *("cassert", "cfloat", "climits", "cstddef", "cstdint", "cstdlib"),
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


def _from_libcudacxx(name: str) -> str:
    """NVIDIA's own C++ library has the header, in the namespace cuda::std."""
    return f"#include <cuda/std/{name}>\nnamespace cuda::std {{}}\nnamespace std {{ using namespace ::cuda::std; }}\n"


_HEADERS = {
    # NVRTC declares printf, assert, memcpy, size_t and the maths functions by itself.
    **dict.fromkeys(["stdio.h", "stdlib.h", "string.h", "stddef.h", "assert.h", "cstdio"], ""),
    "math.h": "".join(f"#define {name} {value}\n" for name, value in _MATHS.items()),
    "stdint.h": _from_libcudacxx("cstdint"),
    "float.h": _from_libcudacxx("cfloat"),
    "limits.h": _from_libcudacxx("climits"),
    # It defines INFINITY again, which is warning 47.
    "cmath": f"#include <math.h>\n#pragma nv_diag_suppress 47\n{_from_libcudacxx('cmath')}",
    **{name: _from_libcudacxx(name) for name in _IN_LIBCUDACXX},
}


def write_host_headers(folder: Path) -> None:
    for name, text in _HEADERS.items():
        (folder / name).write_text(f"#pragma once\n{text}")
