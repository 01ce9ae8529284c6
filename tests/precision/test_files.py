"""Files, external data, bad input and the command."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from workbench import WorkbenchError, precision


@pytest.fixture
def model(build, rng):
    return build(
        """g (float[N,256] x) => (float[N,256] y) {
            h = MatMul(x, w) b = Add(h, bias) y = Gather<axis=1>(b, order) u = Gather<axis=1>(b, many) }""",
        w=rng.normal(0, 0.05, (256, 256)),
        bias=rng.random(256),
        order=rng.permutation(256),
        many=rng.integers(0, 256, 2000, dtype=np.int32),
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def save(model, path, *, external):
    copy = onnx.load_from_string(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path


@pytest.mark.parametrize("external", [False, True])
def test_a_file_converts_as_the_model_in_memory_does(model, tmp_path, rng, external):
    source, target = save(model, tmp_path / "in.onnx", external=external), tmp_path / "out é.onnx"
    before = contents(tmp_path)
    for _ in range(2):  # the second time replaces the data file, and doesn't add to it
        precision.convert_file(source, target)
    written = {name: data for name, data in contents(tmp_path).items() if before.get(name) != data}
    assert written.keys() == ({"out é.onnx", "out é.onnx.data"} if external else {"out é.onnx"})
    assert sum(map(len, written.values())) < 0.55 * sum(map(len, before.values()))
    onnx.checker.check_model(target, full_check=True)
    x = {"x": rng.random((3, 256), dtype=np.float32)}
    in_memory, by_path, from_file = (
        onnxruntime.InferenceSession(version).run(None, x)[0]
        for version in (*(precision.to_fp16(it).SerializeToString() for it in (model, source)), target)
    )
    np.testing.assert_array_equal(from_file, in_memory)
    np.testing.assert_array_equal(by_path, in_memory)
    np.testing.assert_allclose(from_file, precision.evaluate(model, x)["y"], atol=4e-3)


DAMAGE = {
    "text": (lambda model, data: model.write_text("name,value\na,1\n"), "not an? (valid )?ONNX model"),
    "empty": (lambda model, data: model.write_bytes(b""), "not a valid ONNX model"),
    "cut short": (lambda model, data: model.write_bytes(model.read_bytes()[:200]), "cut short"),
    "missing": (lambda model, data: model.unlink(), "No such file"),
    "no data": (lambda model, data: data.unlink(), "external data file is missing.*weights.bin"),
    "data cut short": (lambda model, data: data.write_bytes(data.read_bytes()[:-8]), "'many' can't be read"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_is_refused_and_leaves_the_old_output(model, tmp_path, damage):
    spoil, message = DAMAGE[damage]
    spoil(save(model, tmp_path / "in.onnx", external=True), tmp_path / "weights.bin")
    (tmp_path / "out.onnx").write_text("an earlier result")
    before = contents(tmp_path)
    with pytest.raises(WorkbenchError, match=message):
        precision.convert_file(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert contents(tmp_path) == before


def test_a_file_cut_at_any_byte_is_refused(build, tmp_path):
    model = build("g (float[2] x) => (float[2] y) { y = Mul(x, c) }", c=2.0)
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in range(len(data)):
        (tmp_path / "in.onnx").write_bytes(data[:length])
        with pytest.raises(WorkbenchError):
            precision.to_fp16(tmp_path / "in.onnx")


@pytest.mark.parametrize(
    ("target", "message"),
    [("in.onnx", "overwrite"), ("weights.bin", "overwrite"), ("", "folder"), ("no/out.onnx", "Can't write")],
)
def test_bad_targets(model, tmp_path, target, message):
    source = save(model, tmp_path / "in.onnx", external=True)
    before = contents(tmp_path)
    with pytest.raises(WorkbenchError, match=message):
        precision.convert_file(source, tmp_path / target)
    assert contents(tmp_path) == before


def test_bad_requests(model, build, tmp_path):
    unloaded = onnx.load(save(model, tmp_path / "in.onnx", external=True), load_external_data=False)
    with pytest.raises(WorkbenchError, match="Pass the model's path"):
        precision.to_fp16(unloaded)
    with pytest.raises(WorkbenchError, match="safe, all, upstream"):
        precision.to_fp16(model, policy="fast")
    with pytest.raises(WorkbenchError, match="not GraphProto"):
        precision.to_fp16(model.graph)
    with pytest.raises(WorkbenchError, match="opset 6"):
        precision.to_fp16(build("g (float[2] x) => (float[2] y) { y = Neg(x) }", opset=6))


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("opset", [17, 18])
def test_a_function_keeps_its_weights_whatever_its_opset(build, rng, tmp_path, opset, external):
    model = build(
        f"""g (float[2,64] x) => (float[2,64] y) {{ y = local.Outer(x) }}
        <domain: "local", opset_import: ["local" : 1]> Outer (a) => (b) {{ h = local.Layer(a) b = local.Layer(h) }}
        <domain: "local", opset_import: ["" : {opset}]> Layer (a) => (b) {{ b = MatMul(a, w) }}"""
    )
    x, w = rng.random((2, 64), dtype=np.float32), rng.normal(0, 0.1, (64, 64)).astype(np.float32)
    model.functions[1].node.insert(
        0, onnx.helper.make_node("Constant", [], ["w"], value=onnx.numpy_helper.from_array(w))
    )
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=external, convert_attribute=True)
    precision.convert_file(tmp_path / "in.onnx", tmp_path / "out.onnx")
    result = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"x": x})[0]
    np.testing.assert_allclose(result, x @ w @ w, atol=3e-3)


def drop_weights(model):
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[:-2]


def drop_operator(model):
    model.graph.node[-1].domain = "local"


@pytest.mark.parametrize(("spoil", "message"), [(drop_weights, "incomplete"), (drop_operator, "can't load")])
def test_a_result_that_is_damaged_never_appears(model, tmp_path, monkeypatch, spoil, message):
    source, write = save(model, tmp_path / "in.onnx", external=False), onnx.save
    monkeypatch.setattr(onnx, "save", lambda half, *rest, **options: spoil(half) or write(half, *rest, **options))
    with pytest.raises(WorkbenchError, match=message):
        precision.convert_file(source, tmp_path / "out.onnx")
    assert contents(tmp_path).keys() == {"in.onnx"}


def test_a_model_that_onnx_runtime_never_could_load_is_written_with_a_warning(build, tmp_path):
    onnx.save(build("g (float[2] x) => (float[2] y) { y = local.Mystery(x) }"), tmp_path / "in.onnx")
    with pytest.warns(UserWarning, match="loads neither.*Mystery"):
        precision.convert_file(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").exists()


def test_the_command_measures_and_reports(tmp_path, run):
    model = precision.ltx_video_model()
    model.graph.node[1].name = "=1+1"
    onnx.save(model, tmp_path / "in.onnx")
    np.savez(tmp_path / "x.npz", **precision.ltx_video_inputs(32))
    files = (tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--inputs", tmp_path / "x.npz")

    assert "Output embedding: largest error 0.000244" in run(*files).output
    assert onnx.load(tmp_path / "out.onnx") == precision.to_fp16(model)
    lost = run(*files, "--policy", "all", "--keep", "Cos", "--report", tmp_path / "r.csv")
    assert "First node off by more than 5%: sin (Sin, f16)" in lost.output
    table = pd.read_csv(tmp_path / "r.csv").set_index("op")
    assert table.node["Mul"] == "'=1+1"
    assert table.reason["Cos"] == "named in keep"


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("--inputs", "in.onnx", "numpy.savez"),
        ("--report", "in.onnx", ".csv"),
        ("--report", "no/r.csv", "folder"),
    ],
)
def test_the_command_checks_its_other_files_first(model, tmp_path, run, option, name, message):
    source = save(model, tmp_path / "in.onnx", external=False)
    before = contents(tmp_path)
    with pytest.raises(WorkbenchError, match=message):
        run(source, "-o", tmp_path / "out.onnx", option, tmp_path / name)
    assert contents(tmp_path) == before


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['onnx'] = None; from workbench import *; print(1); precision.to_fp16"
    failure = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert failure.stdout == "1\n"
    assert "WorkbenchError: Converting models needs the onnx extra" in failure.stderr
