"""What a learnt dispatch rule loses on unseen shapes, beside a fixed configuration and hand-written rules.

    python benchmarks/dispatch.py softmax --device gpu

The same command resumes from its store.
"""

import argparse
import itertools
from functools import partial

import workbench as wb
from workbench.operators.fully_connected import kernels as fully_connected_kernels
from workbench.operators.fully_connected.upstream import upstream_layout
from workbench.operators.softmax import kernels as softmax_kernels
from workbench.operators.softmax.spaces import upstream_config


def softmax(device: wb.Device) -> tuple[list[dict], dict]:
    elements = 1 << (24 if device.kind == "gpu" else 19)
    lengths = (77, 128, 197, 384, 1000, 2048, 4096, 12000, 32000)
    shapes = [{"rows": max(1, size // cols), "cols": cols} for cols in lengths for size in (elements // 32, elements)]
    if device.language == "c":  # Upstream's rule is for a work-group size.
        return shapes, {}
    return shapes, {"upstream": lambda cols: upstream_config(device, cols)}


def fully_connected(device: wb.Device) -> tuple[list[dict], dict]:
    def upstream(k: int, n: int) -> dict:
        """Its choice of layout. The other parameters take our defaults."""
        return {"LAYOUT": upstream_layout(k, n, device.compute_units)}

    scale = 4 if device.kind == "gpu" else 1
    layers = [(1024, 1024), (1024, 3584), (3584, 1024)]
    shapes = [{"m": m, "k": scale * k, "n": scale * n} for (k, n), m in itertools.product(layers, (1, 2, 4, 16, 32))]
    return shapes, {"upstream": upstream}


def main() -> None:
    studies = {"softmax": (softmax, softmax_kernels), "fully_connected": (fully_connected, fully_connected_kernels)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operator", choices=studies)
    parser.add_argument("--device")
    parser.add_argument("--budget", type=int, default=16)
    parser.add_argument("--store", default="results")
    given = parser.parse_args()
    device = wb.find_device(given.device)
    study, kernels = studies[given.operator]
    shapes, baselines = study(device)
    make_kernel = partial(kernels.make_kernel, device)
    sweep = wb.sweep(make_kernel, shapes, device=device, budget=given.budget, store=given.store)
    dispatch = sweep.dispatch(baselines=baselines | {"our default": lambda: {}})
    print(f"{given.operator} on {device.name}\n{dispatch}")


if __name__ == "__main__":
    main()
