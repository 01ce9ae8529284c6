"""Runs a model with every f16 result really rounded to f16.

ONNX Runtime's CPU provider computes most f16 nodes in f32 and drops the casts between them, which hides the
very faults we look for. onnx.reference doesn't.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, ValueInfoProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import op_conv, op_gemm, op_loop, op_matmul

from workbench.kernel.errors import WorkbenchError

Samples = Mapping[str, ArrayLike]


def _summed_in_f32(name: str, operator: type) -> type:
    """NumPy sums f16 products in f32 and rounds once, as matrix units do. This is the same through BLAS."""

    def run(self: Any, *operands: np.ndarray | None, **attributes: Any) -> tuple[np.ndarray]:
        dtype = np.asarray(operands[0]).dtype
        if dtype == np.float16:
            operands = tuple(None if operand is None else operand.astype(np.float32) for operand in operands)
        return (operator._run(self, *operands, **attributes)[0].astype(dtype, copy=False),)  # type: ignore[attr-defined]

    return type(name, (operator,), {"_run": run, "op_domain": ""})


class Loop(op_loop.Loop):
    """onnx.reference makes no iteration at all when the optional condition is left out."""

    op_domain = ""

    def _run(self, trips: Any, condition: Any = None, *carried: Any, **attributes: Any) -> Any:  # type: ignore[override]
        return super()._run(trips, np.array(True) if condition is None else condition, *carried, **attributes)


_OPERATORS = [
    _summed_in_f32("MatMul", op_matmul.MatMul),
    _summed_in_f32("Gemm", op_gemm.Gemm_7),
    _summed_in_f32("Conv", op_conv.Conv),
    Loop,
]


def evaluate(model: ModelProto, inputs: Samples) -> dict[str, np.ndarray]:
    """Runs a model in true f16 arithmetic, and returns its outputs by name."""
    values = trace(model, inputs)
    return {info.name: values[info.name] for info in model.graph.output}


def trace(model: ModelProto, inputs: Samples) -> dict[str, Any]:
    """Every value that a run makes, by name. For a loop's body, those of the last iteration."""
    feeds = _checked(model, inputs)
    values: dict[str, Any] = {}

    class Recorder(ReferenceEvaluator):  # bodies are run by an instance of the same class
        def run(self, output_names: Any, feed_inputs: Any, *args: Any, **options: Any) -> Any:
            made: Any = super().run(output_names, feed_inputs, *args, **{**options, "intermediate": True})
            if not self.attributes_ and self.onnx_graph_ is not None:
                values.update(made)
            return [made[name] for name in output_names or self.output_names]

    try:
        with np.errstate(all="ignore"):  # overflow is what is being measured
            Recorder(model, new_ops=_OPERATORS).run(None, feeds)
    except Exception as error:  # operators raise whatever NumPy does
        cause = str(error.__cause__ or error).partition("\n")[0][:300]
        raise WorkbenchError(f"onnx.reference can't run the model on these inputs: {cause}") from error
    return values


def _checked(model: ModelProto, inputs: Samples) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise WorkbenchError("Sample inputs must be a dictionary from each input's name to an array.")
    declared = {info.name: info for info in model.graph.input}
    required = declared.keys() - {tensor.name for tensor in model.graph.initializer}
    if not required <= inputs.keys() <= declared.keys():
        raise WorkbenchError(f"The model's inputs are {sorted(required)}, but the samples are {sorted(inputs)}.")
    return {name: _as_declared(declared[name], sample) for name, sample in inputs.items()}


def _as_declared(info: ValueInfoProto, sample: ArrayLike) -> Any:
    if not info.type.HasField("tensor_type"):
        return sample
    tensor = info.type.tensor_type
    array, dtype = np.asarray(sample), helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise WorkbenchError(f"Input {info.name!r} is {dtype}, but its sample is {array.dtype}.")
    shape = [dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in tensor.shape.dim]
    if len(shape) != array.ndim or any(
        isinstance(size, int) and size != given for size, given in zip(shape, array.shape, strict=True)
    ):
        raise WorkbenchError(f"Input {info.name!r} has shape {shape}, but its sample has {list(array.shape)}.")
    return array.astype(dtype, copy=False)
