"""ONNX Runtime and OpenVINO on the CPU as baselines, both given the same small ONNX model."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.comparing.function import Function
from workbench.kernel.device import Device

OPSET = 18
_IR_VERSION = 10

Arrays = Mapping[str, np.ndarray]


def onnx_model(nodes: Sequence[Any], inputs: Arrays, output: np.dtype, *, weights: Arrays | None = None) -> Any:
    """Builds an ONNX model with static shapes and one output.

    Args:
        nodes: The graph's nodes in order, from `onnx.helper.make_node`. The last one gives the output.
        inputs: An array for each input, by name. Only its type and shape are used.
        output: The output's type.
        weights: Constant arrays by name, which a runtime may pack ahead of the timing.
    """
    from onnx import helper, numpy_helper

    def declared(name: str, dtype: np.dtype, shape: tuple[int, ...] | None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        nodes,
        "baseline",
        [declared(name, array.dtype, array.shape) for name, array in inputs.items()],
        [declared(nodes[-1].output[0], output, None)],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    domains = {"": OPSET} | {node.domain: 1 for node in nodes if node.domain}
    opsets = [helper.make_opsetid(domain, version) for domain, version in domains.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def onnx_runtime_baseline(
    model: Any,
    inputs: Arrays,
    threads: int,
    *,
    expect: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Function:
    """Makes a baseline that runs a model in ONNX Runtime on the CPU.

    Inputs and output are bound beforehand, so that a call copies and allocates nothing.

    Args:
        model: An ONNX model with one output.
        inputs: Its input arrays, by name.
        threads: Threads for each operator.
        expect: The right answer, where it differs from the kernel's.
        rtol: Replaces the kernel's relative tolerance.
        atol: Replaces the kernel's absolute tolerance.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    output = np.empty_like(session.run(None, dict(inputs))[0])
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, onnxruntime.OrtValue.ortvalue_from_numpy(output))

    def call() -> np.ndarray:
        session.run_with_iobinding(binding)
        return output

    return Function(call, name="ONNX Runtime", expect=expect, rtol=rtol, atol=atol)


def import_openvino() -> Any:
    """Imports and returns the module `openvino`, with its telemetry turned off."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    import openvino

    return openvino


def openvino_baseline(
    model: Any,
    inputs: Arrays,
    threads: int,
    *,
    settings: Mapping[str, Any] | None = None,
    expect: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Function:
    """Makes a baseline that runs a model in OpenVINO on the CPU.

    It computes in f32. By default OpenVINO would use bf16, or round activations to int8, on some CPUs.

    Args:
        model: An ONNX model or an `openvino.Model`, with one output.
        inputs: Its input arrays, by name.
        threads: Threads for inference.
        settings: Properties for `compile_model`, which override the ones set here.
        expect: The right answer, where it differs from the kernel's.
        rtol: Replaces the kernel's relative tolerance.
        atol: Replaces the kernel's absolute tolerance.
    """
    openvino = import_openvino()
    core = openvino.Core()
    if not isinstance(model, openvino.Model):
        model = core.read_model(model.SerializeToString())
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }
    request = core.compile_model(model, "CPU", config | dict(settings or {})).create_infer_request()
    for name, array in inputs.items():
        request.get_tensor(name).data[...] = array

    def call() -> np.ndarray:
        # The plain infer() spends tens of microseconds in Python on inputs and outputs.
        openvino._pyopenvino.InferRequest.infer(request, {}, True, False)
        return output

    request.infer()
    output = request.get_output_tensor(0).data
    return Function(call, name="OpenVINO", expect=expect, rtol=rtol, atol=atol)


def onnx_baselines(
    make_model: Callable[[], Any],
    inputs: Arrays,
    device: Device,
    *,
    expect: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> dict[str, Callable[[], Function]]:
    """Returns ONNX Runtime and OpenVINO as an operator's `Baselines`.

    Args:
        make_model: Returns the ONNX model. It is called only when a baseline is made, so `onnx` may be missing.
        inputs: The model's input arrays, by name.
        device: The CPU. Both runtimes get a thread for each of its cores.
        expect: The right answer, where it differs from the kernel's.
        rtol: Replaces the kernel's relative tolerance.
        atol: Replaces the kernel's absolute tolerance.
    """
    return {
        "ONNX Runtime": lambda: onnx_runtime_baseline(
            make_model(), inputs, device.compute_units, expect=expect, rtol=rtol, atol=atol
        ),
        "OpenVINO": lambda: openvino_baseline(
            make_model(), inputs, device.compute_units, expect=expect, rtol=rtol, atol=atol
        ),
    }
