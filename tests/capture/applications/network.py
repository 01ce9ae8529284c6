"""A dense layer and a softmax on OpenVINO's GPU plugin, which accepts only GPUs."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import openvino as ov
import openvino.opset13 as ops

random = np.random.default_rng(0)
x, weights = random.standard_normal((24, 64), np.float32), random.standard_normal((64, 197), np.float32) / 8
given = ops.parameter(x.shape, np.float32)
model = ov.Model([ops.softmax(ops.matmul(given, ops.constant(weights), False, False), 1)], [given])
y = ov.Core().compile_model(model, "GPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0]
assert np.allclose(
    y, np.exp(x @ weights) / np.exp(x @ weights).sum(axis=1, keepdims=True), rtol=1e-3
)  # it has native_exp
print(y[0, :3])
