"""Null pointers, aliases, vectors, structs and narrow floats."""

import ml_dtypes
import numpy as np
import pytest
from pyopencl import cltypes

import workbench as wb

X = np.random.default_rng(0).random(256, np.float32) + 1
PAIR = np.dtype([("tag", "i1"), ("scale", "f4"), ("bias", "f4", 2)], align=True)
PAIR_IN_C = "typedef struct { char tag; float scale; float bias[2]; } Pair;"


@pytest.fixture(params=["opencl", "c", "c++"])
def language(request):
    return request.param


def kernel_of(language, parameters, body, args, preamble=PAIR_IN_C, **options):
    """A kernel of one work-item. `G` in front of a pointer is its address space."""
    if language == "opencl":
        options["global_size"] = 1
    opening = "#define G __global\n__kernel" if language == "opencl" else "#define G\n"
    source = wb.Source.from_text(f"{preamble}\n{opening} void k({parameters}) {{ {body} }}", language)
    return wb.Kernel(source, "k", args=args, **options)


def message(kernel, device=None):
    return wb.tune(kernel, device=device or ("cpu" if kernel.source.language == "opencl" else None)).frame["message"][0]


def test_null_pointers_and_aliases_reach_the_kernel(language):
    args = {"y": wb.Out(np.int32([1, 1, 0, 128])), "none": None, "x": X, "same": X, "equal": X.copy()}
    kernel = kernel_of(
        language,
        "G int *y, G float *none, G float *x, G float *same, G float *equal, G float *half_way",
        "y[0] = !none; y[1] = x == same; y[2] = x == equal; y[3] = half_way - x;",
        args | {"half_way": wb.Alias("same", offset=512)},
    )
    assert message(kernel) == ""


def test_an_output_given_twice_is_one_buffer_under_both_names():
    y = wb.Out(shape=2, dtype=np.int32)
    outputs = wb.execute(kernel_of("c", "int *a, int *b", "a[0] = 3; b[1] = 4;", {"a": y, "b": y}))
    assert {name: each.tolist() for name, each in outputs.items()} == {"a": [3, 4], "b": [3, 4]}


@pytest.mark.parametrize("offset", [0, 8, 6])
def test_a_function_gets_the_same_bytes_of_an_alias_as_the_kernel(offset):
    args = {"y": wb.Out(X.view(np.uint8)[offset:][:4]), "x": X, "part": wb.Alias("x", offset)}
    kernel = kernel_of("c", "char *y, float *x, char *part", "for (int i = 0; i < 4; i++) y[i] = part[i];", args)
    assert wb.compare(wb.Function(lambda part: part.view(np.uint8)[:4]), kernel, limit_s=0.01).checked


def test_the_reference_sees_an_alias_change_with_its_input():
    kernel = kernel_of(
        "c",
        "float *y, float *x, float *tail",
        "for (int i = 0; i < 200; i++) y[i] = x[i] * tail[i];",
        {"y": wb.Out(), "x": X, "tail": wb.Alias("x", 56 * 4)},
        reference=lambda x, tail: x[:200] * tail,
    )
    assert wb.tune(kernel).frame[["status", "cross_checked"]].to_numpy().tolist() == [["ok", True]]


@pytest.mark.parametrize(
    ("alias", "words"),
    [(wb.Alias("z"), "names 'z'"), (wb.Alias("a"), "names 'a'"), (wb.Alias("y", 1024), "has only 1,024 bytes")],
)
def test_an_alias_of_nothing_is_refused(alias, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.tune(kernel_of("c", "float *y, float *a", "", {"y": wb.Out(X), "a": alias}))


def test_a_misaligned_alias_says_what_the_device_needs():
    kernel = kernel_of("opencl", "G float *y, G float *a", "", {"y": wb.Out(X), "a": wb.Alias("y", 4)})
    assert "needs a multiple of" in message(kernel)


def test_vectors_pass_by_value_and_one_of_another_type_is_refused(each_opencl):
    def kernel(size):
        args = {"y": wb.Out(np.float32([18])), "size": size, "point": cltypes.make_float3(1, 2, 6)}
        return kernel_of("opencl", "G float *y, int2 size, float3 point", "y[0] = size.y * point.z;", args)

    assert message(kernel(cltypes.make_int2(2, 3)), each_opencl) == ""
    for wrong in (cltypes.make_float2(2, 3), cltypes.make_int4(2, 3, 4, 5), np.int32(3)):
        with pytest.raises(wb.WorkbenchError, match=r"Pass pyopencl.cltypes.make_int2"):
            message(kernel(wrong), each_opencl)


def by_value(language, dtype=PAIR):
    pair = np.array((3, 0.5, (7, 9)), dtype)[()]
    args = {"y": wb.Out(np.float32([10.5, 7])), "p": pair, "q": pair}
    return kernel_of(
        language, "G float *y, const Pair p, Pair q", "y[0] = p.tag * p.scale + q.bias[1]; y[1] = 7;", args
    )


def assert_structs_pass_by_value(language, device):
    assert message(by_value(language), device) == ""
    with pytest.raises(wb.WorkbenchError, match="another size"):
        message(by_value(language, np.dtype([(name, PAIR[name]) for name in PAIR.names])), device)


def test_structs_pass_by_value_and_their_size_is_checked(each_device):
    assert_structs_pass_by_value(each_device.language, each_device)


def test_structs_pass_by_value_on_a_gpu(gpu):
    assert_structs_pass_by_value("opencl", gpu)


@pytest.mark.parametrize(("language", "compiler"), [("c", "gcc"), ("c++", "gcc"), ("c++", None)])
def test_structs_pass_by_value_with_each_compiler(language, compiler, program, monkeypatch):
    if compiler:
        monkeypatch.setenv("CC", program(compiler))
    assert_structs_pass_by_value(language, "native")


def test_structs_pass_by_value_on_arm(program):
    program("qemu-aarch64")
    assert message(by_value("c"), "qemu-neon") == ""


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_struct_is_not_taken_for_a_pointer_of_its_size(language):
    args = {"y": wb.Out(X), "p": np.array((1, 2), "i4,i4")[()]}
    with pytest.raises(wb.WorkbenchError, match="don't fit"):
        wb.tune(kernel_of(language, "float *y, Handle p", "", args, "typedef float *Handle;"))


@pytest.mark.parametrize(
    ("last", "words"),
    [("y[i].bias[1] = x[i] / 3;", ""), ("", "y[0] was never written"), ("y[i].bias[1] = x[i] / 3.01f;", "y[0] is")],
)
def test_a_struct_output_is_checked_field_by_field_without_its_padding(last, words, each_backend):
    def reference(x):
        return np.array([(5, each, (1, each / 3)) for each in x.astype(float)], PAIR)

    body = f"for (int i = 0; i < 256; i++) {{ y[i].tag = 5; y[i].scale = x[i]; y[i].bias[0] = 1; {last} }}"
    args = {"y": wb.Out(), "x": X}
    found = message(kernel_of(each_backend.language, "G Pair *y, G float *x", body, args, reference=reference))
    assert found.startswith(words) and bool(found) == bool(words)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_narrow_floats_are_checked_as_numbers(dtype):
    x = X.astype(dtype)
    args = {"y": wb.Out(x.copy()), "x": x}
    body = "for (int i = 0; i < 256; i++) y[i] = x[i] + (i == 9) * ULPS;"
    bits = "short" if x.itemsize == 2 else "char"
    kernel = kernel_of("c", f"{bits} *y, {bits} *x", body, args, space=wb.Space(ULPS=[0, 1, 6]))
    assert wb.tune(kernel).frame.sort_values("ULPS")["status"].tolist() == ["ok", "ok", "wrong"]
