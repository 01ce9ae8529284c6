"""What 4-bit weights and int8 activations cost on a real layer."""

import difflib
import itertools
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which most checkpoints use)
import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open

import workbench as wb
from workbench.operators.fully_connected.function import fully_connected
from workbench.operators.fully_connected.layouts import for_each_chunk
from workbench.operators.fully_connected.problems import seeded_rows
from workbench.operators.fully_connected.validation import DYNAMIC_GROUPS
from workbench.operators.fully_connected.weights import Int4Weights

_FLOAT_TYPES = ("BF16", "F16", "F32", "F64")
_GROUP_SIZES = (32, 64, 128)
_ROWS = 16
# Language models have a few features that are far larger than the rest, and those set a group's scale.
_OUTLIER_SPACING, _OUTLIER_FACTOR = 100, 30


def read_layer(file: wb.FilePath, layer: str | None = None) -> tuple[str, np.ndarray]:
    """A matrix's name and its [N, K] values, from a safetensors file. If unnamed, the middle one of its matrices."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise wb.WorkbenchError(f"'{path}' is not a file. Give the path of one .safetensors file.")
    try:
        with safe_open(path, framework="numpy") as tensors:
            parts = {name: tensors.get_slice(name) for name in tensors.offset_keys()}
            name = _chosen(layer, {name: (part.get_dtype(), part.get_shape()) for name, part in parts.items()}, path)
            return name, tensors.get_tensor(name)
    except (SafetensorError, OSError) as error:
        raise wb.WorkbenchError(
            f"Can't read '{path}' as safetensors: {error}. Is the download whole, and not a Git LFS pointer?"
        ) from None


def _chosen(layer: str | None, tensors: dict[str, tuple[str, list[int]]], path: Path) -> str:
    matrices = [name for name, (dtype, shape) in tensors.items() if dtype in _FLOAT_TYPES and len(shape) == 2]
    if not matrices:
        raise wb.WorkbenchError(f"'{path}' holds no matrix of {', '.join(_FLOAT_TYPES)}.")
    if layer is None:
        return matrices[len(matrices) // 2]
    name = layer if layer in tensors else f"{layer}.weight"
    if name not in tensors:
        nearest = ", ".join(difflib.get_close_matches(name, matrices, cutoff=0))
        raise wb.WorkbenchError(f"'{path.name}' has no tensor '{layer}'. The nearest matrices are {nearest}.")
    if name not in matrices:
        dtype, shape = tensors[name]
        raise wb.WorkbenchError(f"'{name}' is {dtype} {shape}; it must be a matrix of {', '.join(_FLOAT_TYPES)}.")
    return name


def layer_accuracy(
    file: wb.FilePath, layer: str | None = None, *, device: "str | wb.Device | None" = None
) -> pd.DataFrame:
    """Quantizes a layer to u4 at each group size that divides K, and runs it on seeded activations.

    Errors are root-mean-square, relative to the output. `error` is against the file's own weights in float64;
    `activation_error` is against the 4-bit weights with float activations.
    """
    name, w = read_layer(file, layer)
    found, (n, k) = wb.find_device(device), w.shape
    x = seeded_rows(2 * _ROWS, k, np.float32)
    x[_ROWS:, ::_OUTLIER_SPACING] *= _OUTLIER_FACTOR
    kinds = {"normal": slice(0, _ROWS), "with outliers": slice(_ROWS, None)}
    exact = np.empty((len(x), n))
    facts = {"layer": name, "k": k, "n": n, "device": found.name, "origin": f"live: {found.name}"}
    rows: list[dict[str, object]] = []
    for size in dict.fromkeys([*(size for size in _GROUP_SIZES if k and k % size == 0), k]):
        weights = Int4Weights.quantize(w, size)
        if not rows:
            for_each_chunk(n, k, lambda part: np.copyto(exact[:, part], x @ w[part].astype(np.float64).T))
        groups = [group for group in DYNAMIC_GROUPS if size % (group or size) == 0]
        results = {group: fully_connected(x, weights, None, group, device=found, store=None) for group in groups}
        for (group, y), (kind, part) in itertools.product(results.items(), kinds.items()):
            errors = {"error": _error(y[part], exact[part]), "activation_error": _error(y[part], results[0][part])}
            rows.append(facts | {"group_size": size, "dynamic_group": group, "activations": kind} | errors)
    return pd.DataFrame(rows)


def _error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual.astype(np.float64) - expected) / (np.linalg.norm(expected) or 1))
