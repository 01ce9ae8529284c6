import numpy as np
import pytest

import workbench as wb

COPY = """
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
__kernel void mirror(__write_only image{type}_t y, __read_only image{type}_t x) {{
    int i = get_global_id(0), j = get_global_id(1), k = get_global_id(2), m = get_global_size(0) - 1 - i;
    {guard} write_image{suffix}(y, {to}, read_image{suffix}(x, {source}));
}}
"""
PLACES = {1: "{}", 2: "(int2)({}, j)", 3: "(int4)({}, j, k, 0)"}
SIZES = {"1d": (7,), "1d_buffer": (37,), "1d_array": (3, 7), "2d": (5, 7), "2d_array": (2, 5, 7), "3d": (3, 5, 7)}


def mirror(type="2d", dtype=np.float32, channels=4, normalized=False, guard="", sizes=None, **replaced):
    """Mirrors an image from left to right."""
    sizes = sizes or SIZES[type]
    x = np.random.default_rng(0).uniform(1, 100, (*sizes, channels)).astype(dtype)
    suffix = "f" if normalized else {"f": "f", "i": "i", "u": "ui"}[x.dtype.kind]
    to, source = map(PLACES[len(sizes)].format, "im")
    code = COPY.format(type=type, suffix=suffix, to=to, source=source, guard=guard)
    images = {"y": wb.Out(np.flip(x, -2)), "x": x}
    args = {name: wb.Image(each, type, normalized=normalized) for name, each in images.items()} | replaced
    return wb.Kernel(wb.Source.from_text(code, "opencl"), "mirror", args=args, global_size=sizes[::-1])


def row(kernel, device="cpu"):
    return wb.tune(kernel, device=device).frame.iloc[0]


def assert_every_kind_passes(device):
    formats = [(np.float16, False), (np.int32, False), (np.uint8, False), (np.uint8, True), (np.int16, True)]
    kernels = [*map(mirror, SIZES), mirror(channels=1), *(mirror("2d", t, normalized=n) for t, n in formats)]
    assert [row(kernel, device)["message"] for kernel in kernels] == [""] * len(kernels)


def test_every_type_and_kind_of_channel_passes(each_opencl):
    assert_every_kind_passes(each_opencl)


def test_every_type_and_kind_of_channel_passes_on_a_gpu(gpu):
    assert_every_kind_passes(gpu)


def test_a_pixel_that_is_never_written_is_found(each_opencl):
    found = row(mirror(guard="if (i < 6)"), each_opencl)
    assert found["status"] == "wrong"
    assert "y[0, 6, 0] was never written" in found["message"]


def test_an_image_updated_in_place_is_restored_before_each_launch(each_opencl):
    code = """__kernel void k(__read_only image2d_t x, __write_only image2d_t y) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(y, at, 2 * read_imagef(x, at));
    }"""
    image = wb.Image(wb.InOut(np.random.default_rng(0).random((5, 7, 4), np.float32)))
    source = wb.Source.from_text(code, "opencl")
    kernel = wb.Kernel(source, "k", args={"x": image, "y": image}, reference=lambda x: 2 * x, global_size=(7, 5))
    assert row(kernel, each_opencl)["message"] == ""


def test_execute_returns_an_image_and_keeps_a_constant_one():
    x = np.arange(140, dtype=np.float32).reshape(5, 7, 4)
    kernel = mirror(x=wb.Image(wb.Constant(x)))
    for _ in range(2):
        assert np.array_equal(wb.execute(kernel, device="cpu")["y"], x[:, ::-1])


def test_the_store_tells_samplers_and_layouts_apart():
    code = """__kernel void k(__global float *y, __read_only image2d_t x, sampler_t s) {
        y[0] = read_imagef(x, s, (int2)(9, 0)).x;
    }"""

    def outcome(addressing, shape):
        x = wb.Image(np.arange(16, dtype=np.float32).reshape(shape))
        args = {"y": wb.Out(np.float32([12])), "x": x, "s": wb.Sampler(addressing=addressing)}
        return row(wb.Kernel(wb.Source.from_text(code, "opencl"), "k", args=args, global_size=1))[["status", "cached"]]

    cases = [
        ("clamp_to_edge", (1, 4, 4)),
        ("clamp", (1, 4, 4)),
        ("clamp_to_edge", (2, 2, 4)),
        ("clamp_to_edge", (1, 4, 4)),
    ]
    assert [tuple(outcome(*case)) for case in cases] == [
        ("ok", False),
        ("wrong", False),
        ("wrong", False),
        ("ok", True),
    ]


@pytest.mark.parametrize(
    ("options", "words"), [({"channels": 3}, "CL_RGB, CL_FLOAT"), ({"sizes": (1, 1 << 20)}, "width of the image 'y'")]
)
def test_what_the_device_lacks_is_unsupported_by_name(options, words, each_opencl):
    found = row(mirror(**options), each_opencl)
    assert found["status"] == "unsupported"
    assert words in found["message"]


@pytest.mark.parametrize(
    ("replaced", "advice"),
    [
        ({"x": np.ones((5, 7, 4), np.float32)}, r"Pass wb.Image\(array\)"),
        ({"y": wb.Image(np.ones((5, 7, 4), np.float32))}, r"Pass wb.Image\(wb.Out\(expect\)\)"),
        ({"x": wb.Image(np.ones((2, 5, 7, 4), np.float32), "3d")}, r"a 3d image.*Pass wb.Image\(array\)"),
        ({"x": wb.Image(np.ones((5, 7, 4)))}, "holds float64"),
        ({"x": wb.Image(np.ones((5, 7, 8), np.float32))}, r"needs \[height, width, channels\]"),
        ({"x": wb.Image([1, 2])}, "must hold an array"),
    ],
)
def test_a_mismatched_image_is_refused_with_advice(replaced, advice):
    with pytest.raises(wb.WorkbenchError, match=advice):
        wb.tune(mirror(**replaced), device="cpu")
