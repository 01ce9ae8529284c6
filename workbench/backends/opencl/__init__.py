"""OpenCL kernels, on GPUs and CPUs."""
