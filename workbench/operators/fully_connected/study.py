"""What does the 64-wide layout gain, what does upstream's rule lose, and when does quantization pay?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

import workbench as wb
from workbench.operators.fully_connected.layouts import LAYOUTS, OSV64
from workbench.operators.fully_connected.problems import checked_kernel, narrowed, seeded_rows, seeded_weights
from workbench.operators.fully_connected.shortlists import shortlist
from workbench.operators.fully_connected.spaces import layer_of
from workbench.operators.fully_connected.upstream import FEWEST_QUANTIZED_ROWS, upstream_config
from workbench.operators.fully_connected.validation import DYNAMIC_GROUPS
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
# A processor would take minutes over the larger products.
_MOST_PROCESSOR_PRODUCTS = 1 << 30

Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class _Plan:
    shapes: tuple[str, ...]
    quantized_shape: str
    quantized_rows: tuple[int, ...]
    candidates: int
    """Configurations that are timed for each layout: the same ones for all."""
    limit_s: float


_QUICK = _Plan(
    shapes=("SmolLM2 down", "SmolLM2 up"),
    quantized_shape="SmolLM2 up",
    quantized_rows=(8, _PROMPT_ROWS),
    candidates=1,
    limit_s=0.02,
)
_GPU = _Plan(
    shapes=tuple(SHAPES),
    quantized_shape="Qwen2-7B up",
    quantized_rows=(1, 16, 64, 256, 1024),
    candidates=3,
    limit_s=0.1,
)
_PROCESSOR = _Plan(
    shapes=tuple(name for name in SHAPES if name != "Llama-3-8B up"),
    quantized_shape="Llama-2-7B up",
    quantized_rows=(1, 8, 64),
    candidates=2,
    limit_s=0.3,
)


def study(device: wb.Device, *, quick: bool, store: wb.FilePath | None) -> dict[str, pd.DataFrame]:
    """Each row of `layouts`, `dispatch` and `quantization` is a paired comparison with cold caches."""
    plan = _QUICK if quick else _GPU if device.kind == "gpu" else _PROCESSOR
    tables: dict[str, list[Row]] = {"layouts": [], "dispatch": [], "quantization": []}
    with wb.DevicePool() as pool:
        for name in plan.shapes:
            k, n, group_size = SHAPES[name]
            bench = _Bench(name, cache(seeded_weights(n, k, group_size, OSV64).with_layout), device, plan, pool, store)
            # Of a prompt, only the last row reaches the vocabulary.
            for m in (1,) if quick or name.endswith("vocabulary") else (1, _PROMPT_ROWS):
                if device.kind == "gpu" or m * k * n <= _MOST_PROCESSOR_PRODUCTS:
                    layouts, dispatch = bench.layouts(m)
                    tables["layouts"] += layouts
                    tables["dispatch"].append(dispatch)
            if name == plan.quantized_shape:
                tables["quantization"] += (row for m in plan.quantized_rows for row in bench.quantization(m))
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}


@dataclass(frozen=True)
class _Bench:
    """The measurements on one layer."""

    name: str
    relaid: Callable[[str], Int4Weights]
    device: wb.Device
    plan: _Plan
    pool: wb.DevicePool
    store: wb.FilePath | None

    def layouts(self, m: int) -> tuple[list[Row], Row]:
        """The 64-wide layout beside each other one; and the best of all beside upstream's rule."""
        weights = self.relaid(OSV64)
        kernel, runs = self._tuned(m, weights.group_size if m >= FEWEST_QUANTIZED_ROWS else 0, list(LAYOUTS))
        best = {layout: run.best for layout, run in runs.items()}
        others = [layout for layout in best if layout != OSV64]
        wide = kernel.variant(**best[OSV64])
        gains = [self._compared(kernel.variant(**best[each]), wide, len(others)) | {"over": each} for each in others]
        n, k = weights.shape
        rule = upstream_config(best, m, k, n, self.device)
        tuned = min(runs.values(), key=lambda run: run.time_ms).best
        loss = self._compared(kernel.variant(**rule), kernel.variant(**tuned), 1)
        return gains, loss | {"rule_layout": rule["LAYOUT"], "tuned_layout": tuned["LAYOUT"]}

    def quantization(self, m: int) -> Iterator[Row]:
        """int8 activations at each group size beside float ones, on the 64-wide layout."""
        sides = {}
        for group in (group for group in DYNAMIC_GROUPS if group <= self.relaid(OSV64).group_size):
            kernel, runs = self._tuned(m, group, [OSV64])
            sides[group] = kernel.variant(**runs[OSV64].best), runs[OSV64].frame.query("best")["rms_error"].item()
        floats, float_error = sides.pop(0)
        for variant, error in sides.values():
            yield self._compared(floats, variant, len(sides)) | {"rms_error": error, "float_rms_error": float_error}

    def _tuned(self, m: int, dynamic_group: int, layouts: list[str]) -> tuple[wb.Kernel, dict[str, wb.Run]]:
        weights = self.relaid(OSV64)
        x = seeded_rows(m, weights.shape[1], "float16" if self.device.kind == "gpu" else "float32")
        layer = layer_of(x, weights, dynamic_group, layouts)
        kernel = checked_kernel(x, weights, layer, self.device, self.relaid)
        candidates = shortlist(self.device, layer)[: self.plan.candidates]
        every = narrowed(kernel, candidates, layouts).space
        self.pool.prebuild([kernel.variant(**config) for config in every], self.device)
        runs = {}
        for layout in layouts:
            among = narrowed(kernel, candidates, [layout])
            runs[layout] = wb.tune(
                among, device=self.device, timing="cold", store=self.store, client=self.pool, progress=False
            )
        return kernel, runs

    def _compared(self, a: wb.Variant, b: wb.Variant, together: int) -> Row:
        options: dict[str, Any] = {"device": self.device, "timing": "cold", "client": self.pool}
        row = wb.compare(a, b, limit_s=self.plan.limit_s, family_size=together, **options).frame.to_dict("records")[0]
        return {"case": self.name} | b.kernel.shape | row | {"a": wb.describe(a.config), "b": wb.describe(b.config)}
