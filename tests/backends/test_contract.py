"""What every back end must do. One kernel is written in each language, and `--gpu` runs it on the card."""

from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb

N = 1003
X = np.random.default_rng(0).random(N, np.float32) + 1
QUICK = {"limit_s": 0.05}

# Each runs BODY for every i below n. A fault comes from an address, never from a loop, so that nothing hangs.
FUNCTIONS = {
    "opencl": "__kernel void {name}({parameters}) {{ int i = get_global_id(0); if (i < n) {{ {body} }} }}\n",
    "cuda": """__global__ void {name}({parameters}) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) {{ {body} }} }}\n""",
    "c": "void {name}({parameters}) {{ for (int i = 0; i < n; i++) {{ {body} }} }}\n",
}
DEVICES = [
    pytest.param(("native", "c"), id="c"),
    pytest.param(("cpu", "opencl"), id="opencl"),
    pytest.param(("gpu", "opencl"), id="opencl-gpu", marks=pytest.mark.gpu),
    pytest.param(("gpu", "cuda"), id="cuda", marks=pytest.mark.gpu),
]


@pytest.fixture(scope="module", params=DEVICES)
def backend(request):
    kind, language = request.param
    sizes = {} if language == "c" else {"global_size": N, "local_size": 32}

    def function(body, parameters="GLOBAL float *y, GLOBAL float *x", name="twice"):
        return FUNCTIONS[language].format(name=name, parameters=f"{parameters}, int n", body=body)

    def source(text):
        return wb.Source.from_text(f"#define GLOBAL {'__global' * (language == 'opencl')}\n{text}", language)

    def kernel(text, args=None, **options):
        args = (args or {"y": wb.Out(2 * X), "x": X}) | {"n": np.int32(N)}
        return wb.Kernel(source(text), "twice", args=args, **sizes, **options)

    with wb.DevicePool() as pool:
        on = {"device": kind, "client": pool}
        yield SimpleNamespace(kind=kind, sizes=sizes, function=function, source=source, kernel=kernel, on=on)


def test_each_fault_is_a_row_and_the_run_goes_on(backend):
    faults = {
        "y[i] = 2 * x[i];": ("ok", ""),
        "y[i] = 2 * x[i] + (i == 700);": ("wrong", "y[700]"),
        "if (i != 5) y[i] = 2 * x[i];": ("wrong", "y[5] was never written"),
        "y[i] = 2 * x[i]; if (!i) y[n] = 1;": ("wrong", "past the end of 'y'"),
        "y[i] = 2 * x[i]; if (!i) y[-1] = 1;": ("wrong", "before the start of 'y'"),
        "y[i] = 2 * x[i]; if (i == 9) x[i] = 0;": ("wrong", "The input 'x' was changed"),
        "y[i] = 2 * x[i] + 0 * x[n];": ("wrong", "nan"),
        "y[i + ((long)n << 32)] = 1;": ("crashed", ""),
        "y[i] = nonsense;": ("build_error", "nonsense"),
        "#error unsupported: not this one": ("unsupported", "not this one"),
        "y[i] = x[i] + x[i];": ("ok", ""),
    }
    body = "".join(f"\n#if CASE == {case}\n{line}\n#endif\n" for case, line in enumerate(faults))
    kernel = backend.kernel(backend.function(body), space=wb.Space(CASE=range(len(faults))))
    run = wb.tune(kernel, **backend.on)
    assert run.frame["status"].tolist() == [status for status, _ in faults.values()]
    assert all(words in message for (_, words), message in zip(faults.values(), run.frame["message"], strict=True))
    assert run.best["CASE"] in (0, len(faults) - 1) and run.time_ms > 0
    assert wb.tune(kernel, **backend.on).frame["cached"][run.frame["status"] != "crashed"].all()


def test_a_kernel_that_is_right_only_on_the_given_input_is_wrong(backend):
    args = {"y": wb.Out(shape=N, dtype=np.float32), "x": X}
    text = backend.function(f"y[i] = 2 * (CHEAT && i == 500 ? {X[500]!s}f : x[i]);")
    kernel = backend.kernel(text, args, reference=lambda x: 2 * x, space=wb.Space(CHEAT=[0, 1]))
    assert wb.tune(kernel, **backend.on).frame["status"].tolist() == ["ok", "wrong"]


def test_every_kind_of_argument(backend):
    scale = np.array((3, 0.5), np.dtype([("times", np.int32), ("plus", np.float64)], align=True))[()]
    whole = np.random.default_rng(1).random(N + 256, np.float32)
    args = {
        "y": wb.InOut(X, X + 3 * whole[256:] + 0.5),
        "x": whole,
        "tail": wb.Alias("x", 1024),
        "no": None,
        "s": scale,
    }
    parameters = "GLOBAL float *y, GLOBAL const float *x, GLOBAL const float *tail, GLOBAL int *no, Scale s"
    function = backend.function("y[i] += s.times * tail[i] + (no ? 9 : (float)s.plus);", parameters)
    kernel = backend.kernel(f"typedef struct {{ int times; double plus; }} Scale;\n{function}", args)
    assert wb.tune(kernel, **backend.on).frame["status"].tolist() == ["ok"]


@pytest.mark.parametrize("args", [{"y": wb.Out(2 * X)}, {"y": wb.Out(2 * X), "x": np.float32(1)}], ids=["few", "type"])
def test_arguments_that_do_not_fit_are_refused(backend, args):
    with pytest.raises(wb.WorkbenchError, match="arg"):
        wb.tune(backend.kernel(backend.function("y[i] = 2 * x[i];"), args), **backend.on)


def test_several_launches_share_scratch(backend):
    text = backend.function("y[i] = 4 * x[i];", name="up") + backend.function("y[i] = x[i] / 2;", name="down")
    kernel = wb.Kernel(
        backend.source(text),
        args={"y": wb.Out(2 * X), "x": X, "between": wb.Scratch(4 * N), "n": np.int32(N)},
        launches=[
            wb.Launch("up", ["between", "x", "n"], when=lambda BOTH: BOTH, **backend.sizes),
            wb.Launch("down", ["y", "between", "n"], **backend.sizes),
        ],
        space=wb.Space(BOTH=[True, False]),
    )
    assert wb.tune(kernel, **backend.on).frame["status"].tolist() == ["ok", "wrong"]


@pytest.mark.parametrize("timing", ["warm", "cold"])
def test_comparing(backend, timing):
    kernel = backend.kernel(backend.function("y[i] = 2 * x[i];"))
    result = wb.compare(kernel, kernel, timing=timing, **backend.on, **QUICK)
    assert result.checked and min(result.a_samples_ms) > 0
    assert result.clock == ("host" if backend.kind == "native" else "device")
    assert wb.compare(kernel, wb.Function(lambda x: 2 * x), **backend.on, **QUICK).clock == "host"


def test_executing_and_inspecting(backend):
    variant = backend.kernel(backend.function("y[i] = 2 * x[i];")).variant().on(backend.kind)
    assert np.array_equal(wb.execute(variant)["y"], 2 * X)
    assert "twice" in variant.inspect().code
