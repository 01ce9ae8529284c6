"""Sources in parts, and the macros that reach them."""

import numpy as np
import pytest

import workbench as wb
from workbench.kernel.defines import own_definitions, split_defines


def value_of(device, code, **options):
    """What the macro VALUE comes to in a source that starts with `code`."""
    opencl = device.language == "opencl"
    entry = f"{'__kernel void k(__global' if opencl else 'void k('} int *y) {{ y[0] = VALUE; }}"
    parts = [*(code if isinstance(code, list) else [wb.Source.from_text(code, device.language)])]
    parts.append(wb.Source.from_text(entry, device.language))
    args = {"y": wb.Out(shape=1, dtype=np.int32)}
    kernel = wb.Kernel(parts, "k", args=args, global_size=1 if opencl else None, **options)
    return wb.execute(kernel, device=device)["y"][0]


@pytest.mark.parametrize(
    ("code", "options", "value"),
    [
        ("#define VALUE 4 /* a\n comment */", {"space": wb.Space(VALUE=[7])}, 7),
        ("/* a\n comment */ #define A \\\n 4\n#define VALUE (A + __LINE__)", {"defines": {"A": 7}}, 8),
        ("#undef VALUE\n#define VALUE 4", {"flags": "-D VALUE=7"}, 7),
        ("#if VALUE > 5\n#undef VALUE\n#define VALUE 5\n#endif", {"defines": {"VALUE": 7}}, 5),
        ("#define F(x) x\n#define VALUE F(3)", {"defines": {"F(a)": "(a * \\\n 2)"}}, 6),
        ("", {"flags": '-DVALUE="(1 + 2)"'}, 3),
    ],
)
def test_macros_reach_the_source_and_replace_its_own(code, options, value, each_backend):
    assert value_of(each_backend, code, **options) == value


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("#ifndef A\n#define A 1\n#endif", []),
        ("#if !defined(A)\n#if B\n#define A 1\n#else\n#define A 2\n#endif\n#endif", []),
        ("#ifndef GUARD\n#define GUARD\n#undef A\n#define A 1\n#endif", ["A"]),
        ("#ifdef A\n#undef A\n#define A 1\n#endif", ["A"]),
        ("#if B\n#define A 1\n#else\n#define A 2\n#endif", ["A", "A"]),
        ("#if B\n#undef A\n#define A 2\n#endif", []),
    ],
)
def test_which_definitions_a_parameter_replaces(code, names):
    assert [name for name, _ in own_definitions(code.split("\n"))] == names


def test_several_flags_in_one_item_are_told_from_a_value_with_spaces():
    assert split_defines(["-DA=1 -DB -cl-mad-enable", "-DC=(2 - 1)"]) == (
        (("A", "1"), ("B", "1"), ("C", "(2 - 1)")),
        ("-cl-mad-enable",),
    )


def test_parts_come_in_order_with_their_own_headers_and_line_numbers(write, each_backend):
    write("one/near.h", "#define A 3\n")
    first = write("one/first.opencl", '#include "near.h"\n#define B (A + 1)')
    assert value_of(each_backend, [first, write("two/second.h", "enum { VALUE = B };")]) == 4
    with pytest.raises(wb.WorkbenchError, match=r"second\.h:2:"):
        value_of(each_backend, [first, write("two/second.h", "#define VALUE 1\nnonsense here;")])


def test_parts_are_read_again_for_a_revision(write):
    source = wb.Source.joined([wb.Source.from_text("int text;", "c"), write("a.c", "int now;")])
    before = source.read_again(lambda file: b"int then;" if file.name == "a.c" else None)
    assert ("int text;" in before.text, "int then;" in before.text, source.file.name) == (True, True, "a.c")


@pytest.mark.parametrize(("parts", "words"), [([], "must end in"), (["missing.cl"], "Part 1 .* is not a file")])
def test_missing_parts_are_refused(parts, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.Kernel(parts, "k", args={})


def test_pyopencls_headers_are_found():
    code = "#include <pyopencl-complex.h>\n#define VALUE cfloat_new(3, 4).imag"
    assert value_of(wb.find_device("cpu"), code) == 4
