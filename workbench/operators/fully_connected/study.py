"""The fully-connected study: what the 64-wide layout gains, what OpenVINO's rule loses, and when int8 pays.

The notebook has a copy of each step, for the user to edit. All times are taken with cold caches.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.building import require_fit, require_sizes
from workbench.operators.catalog import Step, run_steps
from workbench.operators.fully_connected import validation
from workbench.operators.fully_connected.layer import layer_of
from workbench.operators.fully_connected.layouts import LAYOUTS, OSV16, OSV32, OSV64, WORDS
from workbench.operators.fully_connected.problems import checked_kernel, narrowed, seeded_rows, seeded_weights
from workbench.operators.fully_connected.shortlists import shortlist
from workbench.operators.fully_connected.upstream import FEWEST_QUANTIZED_ROWS, upstream_config
from workbench.operators.fully_connected.weights import Int4Weights

# K, N and the weights' group size. 128 doesn't divide 576.
SHAPES = {
    "Qwen2-7B down": (18944, 3584, 128),
    "Llama-2-7B up": (4096, 11008, 128),
    "Llama-3-8B up": (4096, 14336, 128),
    "Qwen2-7B up": (3584, 18944, 128),
    "Qwen2-7B vocabulary": (3584, 152064, 128),
    "SmolLM2 down": (1536, 576, 64),
    "SmolLM2 up": (576, 1536, 64),
    "SmolLM2 vocabulary": (576, 49152, 64),
}
_PROMPT_ROWS = 256
# A CPU would take minutes over the larger products.
_MOST_CPU_PRODUCTS = 1 << 30


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """Returns `layouts`, `dispatch` and `quantization`, in each of which a row is a paired comparison."""
    names = [name for name in SHAPES if device.is_gpu or name != "Llama-3-8B up"]
    quantized, rows = ("Qwen2-7B up", [1, 16, 64, 256, 1024]) if device.is_gpu else ("Llama-2-7B up", [1, 8, 64])
    effort = {"candidates": 3, "limit_s": 0.1} if device.is_gpu else {"candidates": 2, "limit_s": 0.3}
    if quick:
        names, quantized, rows = ["SmolLM2 down", "SmolLM2 up"], "SmolLM2 up", [8, _PROMPT_ROWS]
        effort = {"candidates": 1, "limit_s": 0.02}
    steps: list[Step] = []
    for name in names:
        shape = dict(zip(("k", "n", "group_size"), SHAPES[name], strict=True)) | effort | {"case": name, "store": store}
        # Of a prompt, only the last row reaches the vocabulary.
        for m in (1,) if quick or name.endswith("vocabulary") else (1, _PROMPT_ROWS):
            if is_affordable(device, m, *SHAPES[name][:2]):
                steps += [("layouts", layout_gain, shape | {"m": m}), ("dispatch", rule_loss, shape | {"m": m})]
        steps += [("quantization", int8_gain, shape | {"m": m}) for m in rows if name == quantized]
    return run_steps(device, steps)


def is_affordable(device: wb.Device | None, m: int, k: int, n: int) -> bool:
    """Says whether the device can time a product of this size in seconds."""
    return bool(device and device.is_gpu) or m * k * n <= _MOST_CPU_PRODUCTS


def layer_kernel(
    device: wb.Device, m: int, k: int, n: int, group_size: int, dynamic_group: int | None = None
) -> tuple[wb.Kernel, tuple[wb.Config, ...]]:
    """Returns a layer's kernel, with seeded data in every layout, and the tiles worth timing, likeliest first.

    Without `dynamic_group`, the activations are quantized where OpenVINO would do so.
    """
    require_sizes(validation.MAX_SIZE, m=m, k=k, n=n)
    validation.checked_group_size(group_size, k)
    require_fit(device, weights=n * k // 2, x=4 * m * k, y=4 * m * n)
    if dynamic_group is None:
        dynamic_group = group_size if m >= FEWEST_QUANTIZED_ROWS else 0
    return _layer_kernel(device, m, k, n, group_size, validation.checked_dynamic_group(dynamic_group, group_size))


@lru_cache(maxsize=1)
def _layer_kernel(
    device: wb.Device, m: int, k: int, n: int, group_size: int, dynamic_group: int
) -> tuple[wb.Kernel, tuple[wb.Config, ...]]:
    relaid = _weights_by_layout(n, k, group_size)
    x = seeded_rows(m, k, "float16" if device.is_gpu else "float32")
    layer = layer_of(x, relaid(OSV64), dynamic_group, list(LAYOUTS))
    return checked_kernel(x, relaid(OSV64), layer, device, relaid), shortlist(device, layer)


@lru_cache(maxsize=1)
def _weights_by_layout(n: int, k: int, group_size: int) -> Callable[[str], Int4Weights]:
    return cache(seeded_weights(n, k, group_size, OSV64).with_layout)


def layout_gain(
    device: wb.Device,
    pool: wb.DevicePool,
    m: int,
    k: int,
    n: int,
    group_size: int,
    layouts: Sequence[str] = (OSV16, OSV32, WORDS),
    candidates: int = 2,
    limit_s: float = 0.3,
    case: str = "",
    store: wb.FilePath | None = None,
) -> Iterator[pd.DataFrame]:
    """Tunes each layout over the same candidate tiles, and compares its best with the 64-wide layout's best."""
    kernel, tiles = layer_kernel(device, m, k, n, group_size)
    where: dict[str, Any] = {"device": device, "client": pool, "timing": "cold"}
    grid = narrowed(kernel, tiles[:candidates], [OSV64, *layouts])
    pool.prebuild([kernel.variant(**config) for config in grid.space], device)

    def best(layout: str) -> wb.Variant:
        return kernel.variant(**wb.tune(grid.where(lambda LAYOUT: layout == LAYOUT), store=store, **where).best)

    wide = best(OSV64)
    for layout in layouts:
        result = wb.compare(best(layout), wide, limit_s=limit_s, family_size=len(layouts), **where)
        yield result.frame.assign(case=case, over=layout, **kernel.shape)


def rule_loss(
    device: wb.Device,
    pool: wb.DevicePool,
    m: int,
    k: int,
    n: int,
    group_size: int,
    candidates: int = 2,
    limit_s: float = 0.3,
    case: str = "",
    store: wb.FilePath | None = None,
) -> pd.DataFrame:
    """Compares the layout that OpenVINO's rule chooses, at its best tile, with the best of all layouts."""
    kernel, tiles = layer_kernel(device, m, k, n, group_size)
    where: dict[str, Any] = {"device": device, "client": pool, "timing": "cold"}
    runs = {each: wb.tune(narrowed(kernel, tiles[:candidates], [each]), store=store, **where) for each in LAYOUTS}
    rule = upstream_config({layout: run.best for layout, run in runs.items()}, m, k, n, device)
    tuned = min(runs.values(), key=lambda run: run.time_ms).best
    result = wb.compare(kernel.variant(**rule), kernel.variant(**tuned), limit_s=limit_s, **where)
    return result.frame.assign(case=case, rule_layout=rule["LAYOUT"], tuned_layout=tuned["LAYOUT"], **kernel.shape)


def int8_gain(
    device: wb.Device,
    pool: wb.DevicePool,
    m: int,
    k: int,
    n: int,
    group_size: int,
    candidates: int = 2,
    limit_s: float = 0.3,
    case: str = "",
    store: wb.FilePath | None = None,
) -> Iterator[pd.DataFrame]:
    """Compares float activations with int8 ones in groups of each size, on the 64-wide layout."""
    where: dict[str, Any] = {"device": device, "client": pool, "timing": "cold"}

    def best(dynamic_group: int) -> tuple[wb.Variant, float]:
        kernel, tiles = layer_kernel(device, m, k, n, group_size, dynamic_group)
        run = wb.tune(narrowed(kernel, tiles[:candidates], [OSV64]), store=store, **where)
        return kernel.variant(**run.best), run.frame.query("best")["rms_error"].item()

    (floats, float_error), groups = best(0), [size for size in (32, 64, 128) if size <= group_size]
    for int8, error in map(best, groups):
        result = wb.compare(floats, int8, limit_s=limit_s, family_size=len(groups), **where)
        yield result.frame.assign(case=case, rms_error=error, float_rms_error=float_error, **int8.kernel.shape)
