"""The limits of NVIDIA's Hopper, which OpenCL doesn't report."""

CAPABILITY = (9, 0)

# What a compute unit holds, and the most registers that one work-item can have.
REGISTERS, LOCAL_BYTES = 65536, 228 << 10
MOST_ITEM_REGISTERS = 255
# Of a work-group's local memory, the driver keeps 1 KiB, and aligning the rest can take 1 KiB more.
RESERVED_LOCAL_BYTES = 2 << 10

# The copy engine reads a matrix's shape from a tensor map. Its rows must be a multiple of ROW_ALIGNMENT bytes long.
TENSOR_MAP_BYTES, ROW_ALIGNMENT = 128, 16
RENDEZVOUS_BYTES = 128  # as in shared/rendezvous.h


def local_bytes(resident: int = 1) -> int:
    """The local memory that each of `resident` work-groups on a compute unit may declare, in code for sm_90a."""
    return LOCAL_BYTES // resident - RESERVED_LOCAL_BYTES
