"""C kernels, compiled for this CPU or for emulated Arm."""
