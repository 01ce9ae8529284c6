"""Instructions that only one generation of NVIDIA's GPUs has, such as Hopper's wgmma.

The OpenCL compiler targets the portable sm_90 and refuses them, but the driver loads PTX for sm_90a. So a kernel
holds them back as comments, `asm volatile("//sm_90a wgmma.fence.sync.aligned;")`, and they are let in afterwards.
A held directive that OpenCL C has no attribute for, such as `.minnctapersm`, moves to its kernel's heading.
"""

import re

_MARK = re.compile(rb"//(sm_\d+a) ")
_TARGET = re.compile(rb"^\.target sm_\d+", re.MULTILINE)
_DIRECTIVE = re.compile(rb"//sm_\d+a (\.(?:minnctapersm|maxnreg) .*\n)")
_BODY_START = re.compile(rb"^(?=\{$)", re.MULTILINE)


def released(ptx: bytes) -> bytes | None:
    """The PTX with its held instructions and the target that they name, or None if it holds none."""
    held = _MARK.search(ptx)
    if not held:
        return None
    ptx = b"".join(map(_with_directives_first, _BODY_START.split(ptx)))
    return _TARGET.sub(b".target " + held[1], _MARK.sub(b"", ptx))


def _with_directives_first(body: bytes) -> bytes:
    return b"".join(_DIRECTIVE.findall(body)) + _DIRECTIVE.sub(b"\n", body)
