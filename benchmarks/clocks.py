"""What an empty kernel reads on each of an NVIDIA card's clocks: OpenCL's events, CUDA's, and PyTorch's.

python benchmarks/clocks.py
"""

import numpy as np
import torch

import workbench as wb

# PyTorch has no empty kernel, so every side sets one element.
ARGS = {"y": wb.Out(np.ones(1, np.float32))}
TEXTS = {
    "cuda": "__global__ void one(float *y) { *y = 1; }",
    "opencl": "__kernel void one(__global float *y) { *y = 1; }",
}


def main() -> None:
    cuda, opencl = (
        wb.Kernel(wb.Source.from_text(text, language), "one", args=ARGS, global_size=1, local_size=1)
        for language, text in TEXTS.items()
    )
    tensor = torch.zeros(1, device="cuda")
    for name, other in {"OpenCL": opencl, "PyTorch": wb.Function(lambda: tensor.fill_(1))}.items():
        result = wb.compare(cuda, other, device="gpu", limit_s=1)
        cuda_us, other_us = (1000 * np.median(each) for each in (result.a_samples_ms, result.b_samples_ms))
        print(f"{result.device}, {result.clock} clocks: CUDA {cuda_us:.2f} us, {name} {other_us:.2f} us")


if __name__ == "__main__":
    main()
