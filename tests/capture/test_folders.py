"""Captures that are damaged, or that someone has tampered with."""

import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.capture.options import is_safe, option_words
from workbench.capture.signatures import outline, parameters_of


def rewrite(capture, pattern, old, new):
    (file,) = capture.folder.glob(pattern)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("pattern", "old", "new", "complaint"),
    [
        ("capture.json", '"version": 1', '"version": 2', "version 2.*Upgrade"),
        ("capture.json", "kernel-workbench", "other", "not a capture"),
        ("processes/*.jsonl", '"before":[["', '"before":[["../../', "line 3.*hexadecimal"),
        ("processes/*.jsonl", '"nbytes":256', '"nbytes":99999999999999', "doesn't fit"),
        ("processes/*.jsonl", '"owner":1', '"owner":9', "memory that it doesn't have"),
        ("processes/*.jsonl", '"global_size":[64]', '"global_size":"__import__(1)"', "type must be list"),
        ("processes/*.jsonl", '"kernel":"relu"', '"kernel":"\\u001b[2J"', "control characters"),
        ("programs/*.cl", "UNROLL 1", "UNROLL 2", "edit a copy"),
        ("programs/*.json", '"-DSCALE=1"', '"-fplugin=x.so"', "never passed to a driver"),
    ],
)
def test_a_damaged_file_is_named(groups, pattern, old, new, complaint):
    rewrite(groups, pattern, old, new)
    with pytest.raises(wb.WorkbenchError, match=complaint):
        wb.Capture("captured").kernel("relu")


@pytest.mark.parametrize("damage", [lambda file: file.write_bytes(bytes(255) + b"x"), os.mkfifo, lambda file: None])
def test_damaged_data_is_never_replayed(groups, damage):
    for file in groups.folder.glob("data/*"):
        file.unlink()
        damage(file)
    assert len(wb.Capture("captured").frame) == 6
    with pytest.raises(wb.WorkbenchError, match=r"data/\w+' is damaged"):
        groups.kernel("relu")


def test_a_log_that_was_cut_anywhere_opens(groups):
    (log,), (times,) = (groups.folder.glob(f"processes/*.{kind}") for kind in ("jsonl", "times"))
    text, timed, counts = log.read_bytes(), times.read_bytes(), []
    for share in np.linspace(0, 1, 23):
        log.write_bytes(text[: int(share * len(text))])
        times.write_bytes(timed[: int(share * len(timed))])
        counts.append(wb.Capture("captured").frame["replayable"].sum())
        assert repr(wb.Capture("captured"))
    assert counts == sorted(counts) and (counts[0], counts[-1]) == (0, 6)


def test_any_wrong_value_gives_an_error_of_ours(groups):
    (log,) = groups.folder.glob("processes/*.jsonl")
    records = [json.loads(line) for line in log.read_text().splitlines()[:3]]
    places = [(each, key) for each in (*records, *records[1]["arguments"]) for key in each]
    for record, key in places:
        right = record[key]
        for record[key] in (None, -1, 0, 1 << 70, "", "zz", [], [[]], [0], {}):
            log.write_text("".join(json.dumps(each) + "\n" for each in records))
            try:
                repr(wb.Capture("captured"))
            except wb.WorkbenchError as error:
                assert "damaged" in str(error)
        record[key] = right


def test_a_capture_reads_no_file_outside_itself(groups, write):
    secret = write("secret.h", "#define PASSWORD hunter2")
    (program,) = groups.folder.glob("programs/*.cl")
    unit = {"source": f'#include "{secret}"\n{program.read_text()}', "options": "-DSCALE=1 @secret.h", "headers": {}}
    write(f"captured/builds/{program.stem}.json", json.dumps({"units": [unit], "working_folder": "."}))
    shutil.rmtree(program.parent)
    kernel = wb.Capture("captured").kernel("relu")
    assert "hunter2" not in kernel.source.text and kernel.flags == ("-DSCALE=1",)


def test_options_are_split_as_a_driver_does():
    words = option_words("""-D T=float -DS='+' -D "F(x)=x + 1" -I "my folder" -cl-std=CL2.0 -Xclang -load -s out""")
    assert list(filter(is_safe, words)) == ["-DT=float", "-DS='+'", "-DF(x)=x + 1", "-cl-std=CL2.0"]
    assert not is_safe("-DA=1 -cl-mad-enable -Xclang")


def test_signatures():
    types, kernels = outline("""
        typedef unsigned short word; typedef global const word *Words;
        typedef struct Node { char tag; float3 at; short pair[2][3], last; } Node;
        typedef struct __attribute__((packed)) { char a; int b; } Packed;
        constant int table[] = {1, 2};
        int lane(void) { return get_local_id(0); }
        __attribute__((reqd_work_group_size(8, 1, 1))) kernel void
        f(Words a, global struct Node *const b, global Packed *c, long int d, unsigned e, local half g[]) { lane(); }
        kernel void h() { local int x[4]; printf("barrier }"); }""")
    found = dict(parameters_of(kernels["f"], types))
    assert [(each.is_pointer, each.is_read_only) for each in found.values()][:2] == [(True, True), (True, False)]
    assert [str(found[name].dtype) for name in "acdeg"] == ["uint16", "None", "int64", "uint32", "float16"]
    node = found["b"].dtype
    assert ([node.fields[name][1] for name in node.names], node.itemsize) == ([0, 16, 32, 44], 48)
    assert [(each.knows_its_group, each.has_local_arrays) for each in kernels.values()] == [
        (True, False),
        (False, True),
    ]


_TOKENS = ["typedef ", "struct ", "kernel void f(", "__attribute__(", "float4 ", "x ", "9", *"(){}[];,*"]


@given(st.lists(st.lists(st.sampled_from(_TOKENS)).map("".join), min_size=20))
def test_no_text_breaks_the_reading_of_signatures(texts):
    for text in texts:
        types, kernels = outline(f"{text}; kernel void g(x a, {text}) {{}}")
        for kernel in kernels.values():
            assert all(isinstance(name, str) for name, _ in parameters_of(kernel, f"{types}\n{text}"))
