"""Measures the range of each constant, including those that the model computes from other constants."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from .graph import Graph, Node
from .weights import SMALL_ELEMENTS, Weights

F16_LARGEST = float(np.finfo(np.float16).max)
# Below this f16 loses digits, some devices flush to zero, and the reciprocal soon overflows.
F16_SMALLEST = float(np.finfo(np.float16).smallest_normal)

_CHUNK_ELEMENTS = 1 << 16  # temporaries stay in the cache, and add nothing to the peak of memory
_NUMBERS = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64}
_FOLDS: dict[str, Callable[..., np.ndarray]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power},
    **{"Neg": np.negative, "Sqrt": np.sqrt, "Exp": np.exp, "Reciprocal": np.reciprocal},
    **{"Cast": np.asarray, "Identity": np.asarray},
}


@dataclass(frozen=True, slots=True)
class Extent:
    """A constant's range. `largest` and `smallest` are magnitudes, and leave out zeros and infinities."""

    largest: float = 0.0
    smallest: float = np.inf
    lowest: float = np.inf  # the least element, with its sign; zeros and infinities count here

    @property
    def signed(self) -> bool:
        return self.lowest < 0

    @property
    def too_large(self) -> bool:
        return self.largest > F16_LARGEST

    @property
    def too_small(self) -> bool:
        """Whether every element is below f16's range. A few tiny elements among trained weights do no harm."""
        return 0 < self.largest < F16_SMALLEST


def extent_of(array: np.ndarray) -> Extent:
    flat = array.reshape(-1)
    largest, smallest, lowest = 0.0, np.inf, np.inf
    for start in range(0, flat.size, _CHUNK_ELEMENTS):
        chunk = flat[start : start + _CHUNK_ELEMENTS]
        sizes = np.abs(chunk if chunk.dtype.kind == "f" else chunk.astype(np.float64))
        if not 0 < sizes.min() <= sizes.max() < np.inf:
            sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        largest = max(largest, float(sizes.max(initial=0)))
        smallest = min(smallest, float(sizes.min(initial=np.inf)))
        lowest = min(lowest, float(chunk.min()))
    return Extent(largest, smallest, lowest)


def measure_constants(graph: Graph, weights: Weights) -> dict[Node, Extent]:
    extents: dict[Node, Extent] = {}
    small: dict[Node, np.ndarray] = {}
    for node in graph.nodes:
        producers = [value.producer for value in node.inputs]
        if node.tensor is not None and node.tensor.data_type in _NUMBERS:
            array = weights.array(node.tensor)
        elif node.op in _FOLDS and node.outputs[0].real and all(producer in small for producer in producers):
            with np.errstate(all="ignore"):
                array = np.asarray(_FOLDS[node.op](*(small[producer] for producer in producers)))
        else:
            if node.op == "Cast" and producers[0] in extents:
                extents[node] = extents[producers[0]]
            continue
        extents[node] = extent_of(array)
        if array.size <= SMALL_ELEMENTS:
            small[node] = array.astype(np.float64)
        del array
    return extents
