"""NVIDIA's tools and limits, which OpenCL and CUDA kernels share."""
