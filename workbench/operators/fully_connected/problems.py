"""Fully-connected kernels with seeded data and a reference, to tune and compare."""

import copy
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import require_fit, require_sizes, supported_type
from workbench.operators.fully_connected import spaces, validation
from workbench.operators.fully_connected.kernels import TYPES, kernel_for, padded_rows
from workbench.operators.fully_connected.layer import Layer, layer_of
from workbench.operators.fully_connected.layouts import LAYOUTS, WORDS, find_layout
from workbench.operators.fully_connected.reference import reference
from workbench.operators.fully_connected.shortlists import shortlist
from workbench.operators.fully_connected.weights import Int4Weights

ANY_LAYOUT = "any"


def make_kernel(
    device: wb.Device,
    m: int = 1,
    k: int = 4096,
    n: int = 11008,
    dtype: DTypeLike = "float32",
    group_size: int = 128,
    dynamic_group: int = 0,
    layout: str = ANY_LAYOUT,
    everything: bool = False,
) -> wb.Kernel:
    """Makes a kernel with seeded data and its reference. The layout is tuned too, unless one is named.

    The space is a shortlist for this shape or, with `everything`, every legal configuration.
    """
    require_sizes(validation.MAX_SIZE, m=m, k=k, n=n)
    element = supported_type(dtype, TYPES, "fully_connected")
    validation.checked_dynamic_group(dynamic_group, validation.checked_group_size(group_size, k))
    require_fit(device, weights=n * k // 2, x=4 * m * k, y=4 * m * n)
    weights = seeded_weights(n, k, group_size, WORDS if layout == ANY_LAYOUT else layout)
    x = seeded_rows(m, k, element)
    layer = layer_of(x, weights, dynamic_group, list(LAYOUTS) if layout == ANY_LAYOUT else [layout])
    kernel = checked_kernel(x, weights, layer, device, cache(weights.with_layout))
    return kernel if everything else narrowed(kernel, shortlist(device, layer), layer.layouts)


def narrowed(kernel: wb.Kernel, configs: Sequence[wb.Config], layouts: Sequence[str]) -> wb.Kernel:
    """Returns the kernel over just these configurations, each in each layout."""
    other = copy.copy(kernel)
    other.space = spaces.space_of([config | {"LAYOUT": layout} for layout in layouts for config in configs])
    return other


def seeded_weights(n: int, k: int, group_size: int, layout: str = WORDS) -> Int4Weights:
    """Makes random u4 weights, with a zero point and a scale of either sign for each group."""
    rng, groups, shape = np.random.default_rng(0), (n, -(-k // group_size)), find_layout(layout).shape(n, k)
    packed = rng.integers(1 << 32, size=(*shape[:2], shape[2] // 4), dtype=np.uint32).view(np.uint8)
    scales = (rng.random(groups, np.float32) + 0.5) * rng.choice(np.array([-0.01, 0.01], np.float32), groups)
    return Int4Weights.from_packed(
        packed, (n, k), scales, rng.integers(16, size=groups, dtype=np.uint8), layout, group_size=group_size
    )


def seeded_rows(m: int, k: int, dtype: DTypeLike) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((m, k), np.float32).astype(dtype, copy=False)


def checked_kernel(
    x: np.ndarray, weights: Int4Weights, layer: Layer, device: wb.Device, relaid: Callable[[str], Int4Weights]
) -> wb.Kernel:
    """Makes a kernel that is checked against the same quantized arithmetic in float64.

    Its error columns are against unquantized activations. `relaid` returns the weights in a named layout.
    """
    bias = np.random.default_rng(2).standard_normal(layer.n, np.float32)
    expect, truth = reference(x, weights, bias, layer.dynamic_group)
    y = wb.Out(expect, dtype=x.dtype, truth=truth)
    return kernel_for(padded_rows(x, weights), weights, bias, y, layer, device, relaid=relaid)
