"""LTX-Video's rotary embedding as an ONNX graph: the case that OpenVINO's rule was written for."""

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

_FREQUENCIES = 341
_AXES = 3  # frame, row and column


def ltx_video_frequencies() -> np.ndarray:
    """Returns the frequencies, from pi/2 to 15,708. At the top, f16 values are 8 apart."""
    return (np.pi / 2 * 10000 ** np.linspace(0, 1, _FREQUENCIES)).astype(np.float32)


def ltx_video_model() -> ModelProto:
    """Returns LTX-Video's rotary embedding as an f32 model, a small example of angles that f16 can't hold.

    It computes the sine and cosine of `f * (2 * grid - 1)`, for a `grid` of [batch, tokens, 3] in [0, 1].
    """
    frequencies = ltx_video_frequencies()
    constants = {
        "last_axis": np.array([-1]),
        "twice_f": 2 * frequencies,
        "minus_f": -frequencies,
        "flat_shape": np.array([0, 0, _AXES * _FREQUENCIES]),
    }
    nodes = [
        helper.make_node("Unsqueeze", ["grid", "last_axis"], ["column"], "unsqueeze"),
        helper.make_node("Mul", ["column", "twice_f"], ["scaled"], "multiply"),
        helper.make_node("Add", ["scaled", "minus_f"], ["centred"], "add"),
        helper.make_node("Transpose", ["centred"], ["by_frequency"], "transpose", perm=[0, 1, 3, 2]),
        helper.make_node("Reshape", ["by_frequency", "flat_shape"], ["angle"], "reshape"),
        helper.make_node("Sin", ["angle"], ["sine"], "sin"),
        helper.make_node("Cos", ["angle"], ["cosine"], "cos"),
        helper.make_node("Concat", ["sine", "cosine"], ["embedding"], "concat", axis=-1),
    ]
    width = 2 * _AXES * _FREQUENCIES
    graph = helper.make_graph(
        nodes,
        "ltx_video_rotary_embedding",
        [helper.make_tensor_value_info("grid", TensorProto.FLOAT, ["batch", "tokens", _AXES])],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["batch", "tokens", width])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])


def ltx_video_inputs(tokens: int = 256, *, seed: int = 0) -> dict[str, np.ndarray]:
    """Returns a random sample for `ltx_video_model`.

    Args:
        tokens: The number of positions in the grid.
        seed: For the random coordinates.
    """
    return {"grid": np.random.default_rng(seed).random((1, tokens, _AXES), dtype=np.float32)}
