"""Small models written in ONNX's text syntax, and a conversion that checks what holds for every model."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
import typer
from onnx import helper, numpy_helper
from typer.testing import CliRunner

from workbench import precision
from workbench.present.commands.precision import precision as command


def _build(text, *, opset=18, ir_version=9, **constants):
    imports = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    model = onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: {imports}> {text}")
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def _graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _assert_no_redundant_cast(model):
    graphs = list(_graphs(onnx.shape_inference.infer_shapes(model).graph))
    nodes = [node for graph in graphs for node in graph.node]
    types = {
        info.name: info.type.tensor_type.elem_type
        for graph in graphs
        for info in (*graph.input, *graph.value_info, *graph.output)
    }
    read = {name for node in nodes for name in node.input} | {o.name for graph in graphs for o in graph.output}
    casts = [
        (node.input[0], helper.get_node_attr_value(node, "to"), node.output[0])
        for node in nodes
        if node.op_type == "Cast"
    ]
    assert len({(source, to) for source, to, _ in casts}) == len(casts), "the same cast twice"
    source_of = {result: source for source, _, result in casts}
    for source, to, result in casts:
        assert result in read, "an unused cast"
        assert types.get(source) != to, "a cast to the same type"
        assert types.get(source_of.get(source)) != to, "a cast there and back"


def _in_onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)[0]


@dataclass
class Converted:
    source: onnx.ModelProto
    model: onnx.ModelProto
    inputs: dict
    exact: np.ndarray  # the first output of the f32 model, by ONNX Runtime
    in_runtime: np.ndarray
    options: dict

    @property
    def error(self):
        """In true f16 arithmetic; inf if a result is lost."""
        rounded = next(iter(precision.evaluate(self.model, self.inputs).values()))
        gaps = np.abs(rounded.astype(np.float64) - self.exact)
        return np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max()

    @property
    def stored(self):
        return {t.name: helper.tensor_dtype_to_np_dtype(t.data_type).name for t in self.model.graph.initializer}

    @property
    def f32_nodes(self):
        frame = precision.report(self.source, **self.options)
        return set(frame.node[(frame.precision == "f32") & ~frame.op.isin(["Input", "Output", "Initializer"])])

    def count(self, op):
        return sum(node.op_type == op for graph in _graphs(self.model.graph) for node in graph.node)


def _convert(source, inputs, **options):
    inputs = {
        name: array.astype(np.float32) if (array := np.asarray(value)).dtype == np.float64 else array
        for name, value in inputs.items()
    }
    before = source.SerializeToString()
    model = precision.to_fp16(source, **options)
    assert source.SerializeToString() == before
    onnx.checker.check_model(model, full_check=True)
    assert list(model.graph.output) == list(source.graph.output)
    assert source.ir_version < 4 or list(model.graph.input) == list(source.graph.input)
    _assert_no_redundant_cast(model)
    exact = _in_onnx_runtime(source, inputs)
    assert np.isfinite(exact).all()
    return Converted(source, model, inputs, exact, _in_onnx_runtime(model, inputs), options)


@pytest.fixture(scope="session")
def build():
    return _build


@pytest.fixture(scope="session")
def convert():
    return _convert


@pytest.fixture(scope="session")
def run():
    app = typer.Typer()
    app.command()(command)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
