"""A kernel is the program that its compiler would build from the files, as they were when it was made."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

ENTRY = {"c": "void f(int *y) { *y = VALUE; }\n", "cl": "__kernel void f(__global int *y) { *y = VALUE; }\n"}
each_suffix = pytest.mark.parametrize("suffix", ENTRY)


def make(source, **options):
    sizes = {"global_size": 1} if str(getattr(source, "name", source)).endswith(".cl") else {}
    return wb.Kernel(source, "f", args={"y": wb.Out(shape=1, dtype=np.int32)}, **sizes, **options)


def value(kernel):
    return wb.execute(kernel, device="native" if kernel.source.language == "c" else "cpu")["y"][0]


@each_suffix
@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("-include inc/v.h", ""),
        ("-Iinc -imacros v.h", ""),
        ("-Wp,-include,inc/v.h", ""),
        ("@flags", "#include <v.h>"),
        ("-iquote inc", '#include "v.h"'),
        ("-idirafter inc", "#include <v.h>"),
        ("-I inc", '#if __has_include("v.h") && !__has_include("absent.h")\n#include "v.h"\n#endif'),
        ("", '#include "{folder}/inc/v.h"'),
    ],
)
def test_a_header_is_in_the_key_and_the_snapshot(write, tmp_path, suffix, flags, line):
    write("flags", "-isystem inc")
    file = write(f"src/k.{suffix}", f"{line.format(folder=tmp_path)}\n{ENTRY[suffix]}")
    kernels = []
    for number in (2, 3):
        write("inc/v.h", f"#define VALUE {number}\n")
        kernels.append(make(file, flags=flags))
    write("inc/v.h", "#error edited later\n")
    assert kernels[0].source.digest != kernels[1].source.digest
    assert value(kernels[0].with_shape({"n": 1})) == 2


@pytest.mark.parametrize("variable", ["CPATH", "C_INCLUDE_PATH"])
def test_include_paths_from_the_environment(write, monkeypatch, variable):
    monkeypatch.setenv(variable, str(write("inc/v.h", "#define VALUE 2\n").parent))
    kernel = make(write("k.c", f"#include <v.h>\n{ENTRY['c']}"))
    write("inc/v.h", "#define VALUE 3\n")
    assert make("k.c").source.digest != kernel.source.digest
    assert value(kernel) == 2


@each_suffix
def test_search_order_include_next_and_a_file_that_includes_itself(write, suffix):
    write("system/v.h", "#define BASE 10\n")
    write("user/v.h", "#include_next <v.h>\n#define VALUE (BASE + SECOND)\n")
    write("twice.h", '#ifndef FIRST\n#define FIRST\n#include "twice.h"\n#else\n#define SECOND 5\n#endif\n')
    file = write(f"k.{suffix}", f'#include <v.h>\n#include "twice.h"\n{ENTRY[suffix]}')
    assert value(make(file, flags="-isystem system -Iuser")) == 15


@each_suffix
def test_bytes_that_are_not_utf8_stay_as_they_are(suffix):
    file = Path(f"k.{suffix}")
    file.write_bytes(('#define VALUE sizeof("é1")\n' + ENTRY[suffix]).encode("latin-1"))
    assert value(make(file)) == 3


def test_c_follows_an_include_of_a_macro(write):
    for number in (1, 2):
        write(f"impl/{number}.h", f"#define VALUE {number * 7}\n")
    write("k.c", f"#define S(x) #x\n#define NAME(n) S(impl/n.h)\n#include NAME(N)\n{ENTRY['c']}")
    kernel = make("k.c", space=wb.Space(N=[1, 2]))
    shutil.rmtree("impl")
    assert [wb.execute(kernel.variant(N=n))["y"][0] for n in (1, 2)] == [7, 14]
    assert make("k.c").source.digest != kernel.source.digest


def test_a_source_takes_include_dirs_and_replace_swaps_header_flags(write):
    write("a/v.h", "#define VALUE 1\n"), write("b/v.h", "#define VALUE 2\n")
    source = wb.Source.from_text(f'#include "v.h"\n{ENTRY["c"]}', "c")
    assert value(make(source, include_dirs=["a"])) == 1
    forced = make(write("k.c", ENTRY["c"]), flags="-include a/v.h")
    assert value(forced.replace(flags="-include b/v.h")) == 2
    assert value(forced.with_source(write("other.c", ENTRY["c"]))) == 1
    assert make("k.c", flags=None).flags == ()


def test_a_library_that_the_flags_name_is_in_the_key(write):
    digests = set()
    for content in ("one", "two"):
        write("lib/libmine.a", content)
        digests.add(make(write("k.c", ENTRY["c"]), flags="-L lib -lmine").source.digest)
    assert len(digests) == 2
