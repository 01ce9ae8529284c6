import json
import math
import runpy
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import workbench as wb
from workbench.dispatch.launches import launches_at, launches_of
from workbench.dispatch.tracing import Symbol
from workbench.kernel.planning import Planner

SOURCE = """
    __kernel void rows(__global float *y, __local float *a, __local float *b) { y[0] = 1; }
    __kernel void finish(__global float *y) { y[0] = 1; }
"""
SYMBOLS = {key: Symbol(("shape", key), int) for key in "mn"}
SHAPES = [{"m": 3, "n": 100}, {"m": 5, "n": 1001}]
NEW_SHAPES = [{"m": m, "n": n} for m in (0, 1, 77) for n in (1, 15, 513, 70_001)]


def two_launches(m, n):
    return wb.Kernel(
        wb.Source.from_text(SOURCE, "opencl"),
        name="two",
        args={
            "y": wb.Out(np.ones(1, np.float32)),
            "a": wb.Local(lambda WG: 4 * WG),
            "b": lambda WG: wb.Local(4 * min(n, 2 * WG)),
        },
        launches=[
            wb.Launch("rows", global_size=lambda WPT: (math.ceil(n / WPT), m), local_size=lambda WG: (WG, 1)),
            wb.Launch("finish", ["y"], global_size=m, when=n > 512),
        ],
        space=wb.Space(WG=[8, 16], WPT=[3]).where(lambda WG: (n > 500) == (WG == 16)),
    )


def planned(variant):
    """What the workbench itself launches."""
    plan = Planner().job(variant).plan
    return [
        {
            "entry": call.entry,
            "global_size": call.global_size,
            "local_size": call.local_size,
            "local_bytes": {plan.slots[each].name: plan.slots[each].nbytes for each in call.slots[1:]},
        }
        for call in plan.calls
    ]


def printed_by_c(compiler, body):
    program = f'#include <stdio.h>\n#include "rule.h"\nint main(void) {{ {body} return 0; }}\n'
    strict = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-", "-I.", "-o", "rule"]
    subprocess.run([*compiler, *strict], input=program, encoding="utf-8", check=True)
    return subprocess.run(["./rule"], capture_output=True, check=True, text=True).stdout.splitlines()


def test_exports_launch_what_the_workbench_would_at_new_shapes(program):
    dispatch = wb.sweep(two_launches, SHAPES, device="cpu").dispatch()
    wanted = [planned(dispatch.variant(**shape)) for shape in NEW_SHAPES]
    assert {len(each) for each in wanted} == {0, 1, 2}
    function = runpy.run_path(str(dispatch.export("rule.py")))["two_launches"]
    assert [function(**shape) for shape in NEW_SHAPES] == wanted

    def line(launch):
        fields = (launch["global_size"], launch["local_size"] or (), launch["local_bytes"].values())
        return " ".join(map(str, [launch["entry"], *(each for field in fields for each in [*field, 0, 0][:2])]))

    body = "two_launch l[TWO_MAX_LAUNCHES]; int i, k;" + "".join(
        f"k = two_launches(two_dispatch(DEVICE {m}, {n}), {m}, {n}, l); for (i = 0; i < k; i++) "
        'printf("%s %zu %zu %zu %zu %zu %zu\\n", l[i].entry, l[i].global_size[0], l[i].global_size[1], '
        "l[i].local_size[0], l[i].local_size[1], l[i].local_bytes[0], l[i].local_bytes[1]);\n"
        for m, n in map(dict.values, NEW_SHAPES)
    )
    lines = [line(launch) for launches in wanted for launch in launches]
    dispatch.export("rule.h")
    assert printed_by_c(["cc", "-std=c99", "-xc"], body.replace("DEVICE", "")) == lines
    # By way of JSON, as from another machine.
    wb.export_dispatch({"first": dispatch, "second": dispatch.export("rule.json")}, "rule.h")
    assert printed_by_c([program("c++"), "-std=c++11", "-xc++"], body.replace("DEVICE", '"second",')) == lines


def test_sizes_that_cannot_be_traced_are_given_only_at_swept_shapes():
    def make(m, n):
        kernel = two_launches(m, n)
        return kernel.replace(entry="rows", global_size=np.zeros((m, n)).size, local_size=lambda WG: WG)

    launches = launches_of(make, SYMBOLS, [(shape, make(**shape)) for shape in SHAPES], {"WG": 8, "WPT": 3})
    (launch,) = launches_at(launches, SHAPES[0])
    assert (launch.global_size, launch.local_size, launch.local_bytes) == ((304,), (8,), (("a", 32), ("b", 64)))
    assert launches_at(launches, {"m": 4, "n": 100}) is None


@pytest.fixture
def rules(scripted):
    """Rules for three devices, which pick WG 1, 2 and 3."""

    def learnt(best, device):
        sweep = wb.sweep(lambda n: scripted(wb.Space(WG=[best]), lambda **_: n), [{"n": 1}, {"n": 2}], store=None)
        dispatch = sweep.by_device["Make-believe"].dispatch()
        return replace(dispatch, rule=replace(dispatch.rule, device=device))

    return [learnt(1, "GPU A100 (Vendor)"), learnt(2, 'GPU "A10" */ (Vendor (R))'), learnt(3, "Adreno(TM) 740 (Q)")]


def test_one_export_chooses_by_device_name_with_a_fallback(rules, write):
    picks = {"GPU A100": 1, ' GPU "A10" */  ': 2, "GPU A100 (Vendor)": 1, "Adreno(TM) 740": 3, "GPU A1000": 3, "": 3}
    export = partial(wb.export_dispatch, rules, fallback="Adreno(TM) 740")
    export("rule.h")
    body = "".join(f'printf("%d\\n", (int)copy_dispatch({each}, 5)->WG);' for each in [*map(json.dumps, picks), "NULL"])
    assert list(map(int, printed_by_c(["cc", "-std=c99", "-xc"], body))) == [*picks.values(), 3]
    function = runpy.run_path(str(export("rule.py")))["copy_dispatch"]
    assert {name: function(name, 5)["WG"] for name in picks} == picks
    document = json.loads(export("rule.json").read_text())
    assert document["rules"][document["devices"]["GPU A100"]]["configs"] == [{"WG": 1}]

    other = replace(rules[1], rule=replace(rules[1].rule, shape_types={"m": int}))
    hostile = json.loads(rules[0].export("one.json").read_text()) | {"guards": [["); system(", 1, 2]]}
    write("one.json", json.dumps(hostile))
    for given, options, message in [
        (rules, {"fallback": "GPU"}, "none of the devices"),
        ([rules[0], rules[0]], {}, "Two of the rules are for"),
        ([rules[0], other], {}, r"copy\(int n\) and copy\(int m\)"),
        ([], {}, "must be a list or a dict"),
        (["rule.json"], {}, "not one device's rule"),
        (["one.json"], {}, "is not a formula"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.export_dispatch(given, "other.h", **options)
