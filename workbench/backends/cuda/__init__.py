"""CUDA kernels, compiled by NVRTC and launched through NVIDIA's driver."""
