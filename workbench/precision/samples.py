"""Checks sample inputs against a model's declared inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, ValueInfoProto, helper

from workbench.kernel.errors import WorkbenchError

Sample = Mapping[str, ArrayLike]  # one array for each input, by name
Samples = Sample | Sequence[Sample]


def checked_samples(graph: GraphProto, inputs: Samples) -> list[dict[str, Any]]:
    """Returns one sample or several as a list, each in the types that the model declares."""
    samples = inputs if isinstance(inputs, list | tuple) and inputs else [inputs]
    return [checked_sample(graph, sample) for sample in samples]


def checked_sample(graph: GraphProto, sample: object) -> dict[str, Any]:
    if not isinstance(sample, Mapping):
        raise WorkbenchError("A sample must be a dictionary from each input's name to an array.")
    declared = {info.name: info for info in graph.input}
    required = declared.keys() - {tensor.name for tensor in graph.initializer}
    if not required <= sample.keys() <= declared.keys():
        raise WorkbenchError(f"The model's inputs are {sorted(required)}, but the sample has {list(sample)}.")
    return {name: _as_declared(info, sample[name]) for name, info in declared.items() if name in sample}


def _as_declared(info: ValueInfoProto, sample: ArrayLike) -> Any:
    type_ = info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type
    if not type_.HasField("tensor_type") or (sample is None and info.type.HasField("optional_type")):
        return sample
    tensor = type_.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    try:
        array = np.asarray(sample)
    except ValueError as error:
        raise WorkbenchError(f"The sample for input {info.name!r} is not an array: {error}") from error
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise WorkbenchError(f"Input {info.name!r} is {dtype}, but its sample is {array.dtype}.")
    shape = [dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in tensor.shape.dim]
    if len(shape) != array.ndim or any(
        isinstance(size, int) and size != given for size, given in zip(shape, array.shape, strict=True)
    ):
        raise WorkbenchError(f"Input {info.name!r} has shape {shape}, but its sample has {list(array.shape)}.")
    if dtype.kind in "iu" and (array.astype(dtype) != array).any():
        raise WorkbenchError(f"Input {info.name!r} is {dtype}, which can't hold the values of its sample.")
    return array.astype(dtype, order="C", copy=False)
