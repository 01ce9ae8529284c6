"""The scatter in NumPy."""

import math

import numpy as np

from workbench.operators.scatter.request import Request

_UFUNCS = {"sum": np.add, "mean": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def flat_targets(indices: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """Returns, for each index in row-major order, the number of the data's element that it names."""
    pitches = [math.prod(shape[later:]) for later in range(1, len(shape) + 1)]
    coordinates = np.indices(indices.shape, sparse=True)
    targets = np.multiply(indices, pitches[axis], dtype=np.int64)
    targets[indices < 0] += shape[axis] * pitches[axis]
    targets += sum(coordinates[other] * pitches[other] for other in range(len(shape)) if other != axis)
    return targets.reshape(-1)


@np.errstate(all="ignore")
def scattered(data: np.ndarray, indices: np.ndarray, updates: np.ndarray, request: Request) -> np.ndarray:
    """Computes the expected output. Floats are reduced in float64."""
    targets, updates = flat_targets(indices, data.shape, request.axis), updates.reshape(-1)
    y = data.astype(request.dtype, order="C").reshape(-1)
    if request.reduction == "none":
        y[targets] = updates  # of repeated targets, NumPy keeps the last
        return y.reshape(data.shape)

    is_mean, floats = request.reduction == "mean", request.dtype.kind == "f"
    wide = np.float64 if floats else object if is_mean and request.dtype.itemsize == 8 else np.int64
    totals = y.astype(wide)
    if not request.use_init_val:
        totals[targets] = {"sum": 0, "mean": 0, "prod": 1}.get(request.reduction, updates)
    _UFUNCS[request.reduction].at(totals, targets, updates.astype(wide))
    if is_mean:
        counts = np.maximum(np.bincount(targets, minlength=y.size) + request.use_init_val, 1).astype(wide)
        totals = totals / counts if floats else totals // counts
    return totals.astype(request.dtype).reshape(data.shape)
