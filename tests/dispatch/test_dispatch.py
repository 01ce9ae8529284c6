import json
import math
import runpy
import subprocess

import numpy as np
import pytest

import workbench as wb
from workbench.dispatch.conditions import Conditions
from workbench.dispatch.formulas import evaluate
from workbench.dispatch.tree import fit_tree, leaves
from workbench.dispatch.validation import held_out_slowdowns

ODD_TEXT = 'a"b\\??/*/ é'
SIZES = [16, 32, 64, 128, 4096, 8192, 16384, 32768]


def picks_of_exports(dispatch, shapes, name="copy"):
    """For each shape, the parameter WG from the C header, from the Python function and from the JSON."""
    dispatch.export("rule.h")
    # A question mark could start a trigraph.
    lists = (json.dumps(list(shape.values()), ensure_ascii=False)[1:-1].replace("?", r"\?") for shape in shapes)
    calls = "".join(f'c = {name}_dispatch({each}); printf("%d ", c ? (int)c->WG : 0);' for each in lists)
    program = f'#include <stdio.h>\n#include "rule.h"\nint main(void) {{ const {name}_config *c; {calls} }}\n'
    strict = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-xc", "-", "-I.", "-o", "rule"]
    subprocess.run(strict, input=program, encoding="utf-8", check=True)
    from_c = map(int, subprocess.run(["./rule"], capture_output=True, check=True).stdout.split())

    function = runpy.run_path(str(dispatch.export("rule.py")))[f"{name}_dispatch"]

    def from_python(shape):
        try:
            return function(*shape.values())["WG"]
        except ValueError:
            return 0

    rule = json.loads(dispatch.export("rule.json").read_text())

    def from_json(shape):
        node = rule["tree"]
        while isinstance(node, dict):
            node = node["then" if evaluate(node["if"], shape) else "else"]
        legal = (each for each in (node, *rule["fallbacks"]) if evaluate(rule["guards"][each], shape))
        return next((rule["configs"][each]["WG"] for each in legal), 0)

    return [{in_c, from_python(shape), from_json(shape)} for in_c, shape in zip(from_c, shapes, strict=True)]


def two_regimes(n):
    return lambda WG, **_: 1 + abs(math.log2(WG / (4 if n < 1000 else 16)))


def test_from_a_sweep_to_exports_that_keep_the_constraints(scripted):
    def make(n):
        space = wb.Space(WG=[2, 4, 16], TEXT=ODD_TEXT).where(lambda WG: -(-n // 2) % WG == 0 or n / WG > 5000)
        return scripted(space, two_regimes(n))

    sweep = wb.sweep(make, [{"n": n} for n in SIZES])
    dispatch = sweep.dispatch(baselines={"upstream": lambda: {"WG": 2}, "illegal": lambda n: {"WG": n}})
    assert dispatch.text.startswith("if n <= 720:\n    WG=4")
    assert dispatch.loss == 0
    assert dispatch.losses["loss"]["fixed"] > 0.3
    assert dispatch.losses["loss"]["upstream"] == pytest.approx(math.sqrt(2 * 4) - 1)
    assert dispatch.losses["failures"]["illegal"] == len(SIZES)
    assert "tree 0.0%" in wb.figures.losses(dispatch.frame).get_suptitle()

    expected = {24: 4, 12: 2, 2047: 16, 2056: 4, 2052: 2, 100_001: 16, 2050: 0}
    assert picks_of_exports(dispatch, [{"n": n} for n in expected]) == [{each} for each in expected.values()]
    assert dispatch.pick(n=2056) == {"WG": 4, "TEXT": ODD_TEXT}
    with pytest.raises(wb.WorkbenchError, match="None of the tuned"):
        dispatch.pick(n=2050)
    assert runpy.run_path("rule.py")["copy_dispatch"](24)["TEXT"] == ODD_TEXT


def test_names_and_text_in_shapes_stay_inert(scripted):
    def make(**shape):
        kernel = scripted(wb.Space(WG=[4, 16], int=[0.5]), two_regimes(1 if shape["long"] == ODD_TEXT else 9999))
        kernel.name = "k */ #error"
        return kernel

    shapes = [{"long": text, "a b": size} for text in (ODD_TEXT, "f16") for size in (1, 2)]
    dispatch = wb.sweep(make, shapes).dispatch()
    assert picks_of_exports(dispatch, shapes, name="k_____error") == [{4}, {4}, {16}, {16}]


def test_a_constraint_that_cannot_be_traced_blocks_exports_until_it_is_stated(scripted):
    def make(n):
        return scripted(wb.Space(WG=[size for size in (1, 4, 16) if n % size == 0]), two_regimes(n))

    sweep = wb.sweep(make, [{"n": n} for n in SIZES[2:6]])
    dispatch = sweep.dispatch()
    assert dispatch.pick(n=5001) == {"WG": 1}
    with pytest.raises(wb.WorkbenchError, match=r"lacks WG=.*legal="):
        dispatch.export("rule.h")
    stated = sweep.dispatch(legal=lambda n, WG: n % WG == 0)
    assert picks_of_exports(stated, [{"n": 5001}, {"n": 5008}]) == [{1}, {16}]


def test_a_configuration_that_is_wrong_at_any_shape_is_never_picked(scripted):
    def make(n):
        return scripted(wb.Space(WG=[4, 16]), lambda WG: 1 / WG, error=lambda WG: n % WG != 0)

    dispatch = wb.sweep(make, [{"n": 16}, {"n": 32}, {"n": 100}]).dispatch()
    assert dispatch.pick(n=20) == dispatch.pick(n=16) == {"WG": 4}


def test_operators_use_a_tree_between_tuned_shapes_and_the_default_far_from_them(scripted):
    def make(n, dtype="f32"):
        return scripted(wb.Space(WG=[2, 4, 16]), two_regimes(n), default={"WG": 2}, shape={"n": n, "dtype": dtype})

    wb.sweep(make, [{"n": 64}, {"n": 8192}])
    unseen = [(100,), (5000,), (1 << 20,), (100, "f16")]
    assert [wb.tuned_variant(make(*shape)).config["WG"] for shape in unseen] == [4, 16, 2, 2]


def test_a_kernel_without_a_shape_gets_the_winner_for_its_own_arguments(scripted):
    def make(n):
        kernel = scripted(wb.Space(WG=[2, 4, 16]), two_regimes(n))
        kernel.defines["N"] = n
        return kernel

    wb.sweep(make, [{"n": 64}, {"n": 8192}])
    assert [wb.tuned_variant(make(n)).config["WG"] for n in (64, 8192)] == [4, 16]


def test_a_winner_that_a_later_final_beats_is_not_used(scripted, write):
    kernel = scripted(wb.Space(WG=[1, 2]), lambda WG: 1.1 - WG / 20)
    wb.tune(kernel.where(lambda WG: WG == 1))
    write("busy", "")
    assert wb.tune(kernel).best == wb.tuned_variant(kernel).config == {"WG": 2}


def test_one_shape_is_too_few(scripted):
    with pytest.raises(wb.WorkbenchError, match="two or more shapes"):
        wb.sweep(lambda n: scripted(wb.Space(), lambda: 1), [{"n": 1}]).dispatch()


def test_the_held_out_loss_does_not_reward_memorizing():
    shapes = [{"n": 1 << power} for power in range(8)]
    slowdowns = np.array([[1.0, 2.0]] * 7 + [[2.0, 1.0]])
    assert fit_tree(shapes, slowdowns).choices(shapes[-1])[0] == 1
    by_tree, _ = held_out_slowdowns(shapes, slowdowns, np.ones((8, 2), bool), max_leaves=8, seed=0)
    assert list(by_tree) == [1.0] * 7 + [2.0]


def test_a_regime_in_the_middle_is_found():
    winners = [0, 0, 0, 1, 1, 0, 0, 0]
    shapes = [{"n": 1 << power} for power in range(8)]
    tree = fit_tree(shapes, 2 - np.eye(2)[winners])
    assert [tree.choices(shape)[0] for shape in shapes] == winners


def test_noise_grows_no_branches_and_a_product_is_found():
    shapes = [{"rows": 1 << rows, "cols": 1 << cols} for rows in range(6) for cols in range(6)]
    noise = np.random.default_rng(0).uniform(1, 1.01, (36, 2))
    assert len(leaves(fit_tree(shapes, noise).root)) == 1
    large = np.array([[shape["rows"] * shape["cols"] > 32] for shape in shapes])
    tree = fit_tree(shapes, noise * np.where(large, [2, 1], [1, 2]))
    assert tree.root.test == ("<=", ("*", ("shape", "rows"), ("shape", "cols")), 45)


def spaces_at(n):
    half = n // 2

    def helper(WG):
        return min(n, 64) >= WG

    rules = {
        "exact": lambda WG: n % WG == 0 and not n & 3,
        "default": lambda WG, n=n: 10 < n - WG <= 90 or abs(n - 200) < WG,
        "helper": lambda WG: helper(WG) and n >> 1 != WG << 1,
        "divisor": lambda WG: 96 % (n - WG) == 0,
        "derived": lambda WG: n > 50 * WG or half % WG == 0,
        "opaque": lambda WG: math.log2(n) > WG,
    }
    return {name: wb.Space(WG=[1, 4, 7]).where(rule) for name, rule in rules.items()}


@pytest.mark.parametrize("name", spaces_at(1))
def test_guards_match_the_constraints_or_err_towards_false(name):
    guards = Conditions([{"n": 64}, {"n": 100}], [spaces_at(64)[name], spaces_at(100)[name]], None)
    for config in wb.Space(WG=[1, 4, 7]):
        guard = guards.of(config)
        allowed = {n for n in range(1, 400) if evaluate(guard, {"n": n})}
        legal = {n for n in range(1, 400) if config in spaces_at(n)[name]}
        if name == "derived":
            assert set(range(351, 400)) <= allowed <= legal
        else:
            assert allowed == (set() if name == "opaque" else legal)
