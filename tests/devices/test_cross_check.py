"""Derived inputs, agreement, `reference=` and `verify=`. The fake back end's kernels are Python, and build at once."""

import textwrap

import numpy as np
import pytest

import workbench as wb

RANDOM = np.random.default_rng(0)
X = RANDOM.random(1000, np.float32)
UNCHECKED = wb.Out(shape=X.shape, dtype=X.dtype)


@pytest.fixture
def make(fake):
    """Makes a kernel from the body of a function of its arguments. A smaller A is faster."""

    def kernel(body, count=2, reference=None, **args):
        text = f"kept = {{}}\ndef k({', '.join(args)}):\n{textwrap.indent(textwrap.dedent(body), ' ')}\n return 1 + A"
        space = wb.Space(A=range(count))
        return wb.Kernel(wb.Source.from_text(text, "fake"), "k", args=args, space=space, reference=reference)

    return kernel


def statuses(kernel):
    return wb.tune(kernel).frame["status"].tolist()


def test_a_reference_gives_the_outputs_their_values_shapes_and_types(make):
    body = "y[:] = x * scale + (A == 0); total[0] = x.sum(); w += x"
    args = {"y": wb.Out(), "total": wb.Out(shape=1, dtype="f4"), "w": wb.InOut(X), "x": X, "scale": np.float32(3)}
    run = wb.tune(make(body, reference=lambda x, w, scale: {"y": x * scale, "total": x.sum(), "w": w + x}, **args))
    assert run.frame[["status", "checked", "cross_checked"]].values.tolist() == [
        ["wrong", True, False],
        ["ok", True, True],
    ]


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (lambda z: z, "asks for 'z'"),
        (lambda x: {"out": x}, "a dict of the outputs: y"),
        (lambda x: None, "must return the output"),
        (lambda x: x[5:], r"its reference has \(995,\)"),
        (lambda x: x @ x[1:], "reference= failed: ValueError"),
        (lambda x: x * np.nan, "proves nothing: all of 'y' is NaN"),
        (X, "must be a function"),
    ],
)
def test_a_bad_reference_is_refused(make, reference, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.tune(make("y[:] = x", reference=reference, y=UNCHECKED, x=X))


@pytest.mark.parametrize(("y", "cause"), [(wb.InOut(X, X), "stay as it is"), (wb.Out(X, atol=1), "pass all zeros")])
def test_a_check_that_doing_nothing_would_pass_is_refused(make, y, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.tune(make("pass", y=y))


def test_a_reference_finds_what_weak_inputs_hide(make):
    ones = np.ones(100, np.float32)
    assert statuses(make("y[:] = x[::-1] if A else x", reference=lambda x: x[::-1], y=wb.Out(), x=ones)) == [
        "wrong",
        "ok",
    ]
    only_mutant = make("y[0] = x[:-1].max()", 1, reference=lambda x: x.max(), y=wb.Out(), x=X)
    assert "ignores the last element of x, which the reference reads" in wb.tune(only_mutant).frame["message"][0]


@pytest.mark.parametrize(
    "cheat",
    [
        "y[:] = kept.setdefault(0, np.sin(x))",
        "y[:] = kept.setdefault((x.ctypes.data, x[0], x[-1]), np.sin(x))",
        "if not 0 <= y[5] <= 1 or y[5] == y[6]: y[:] = np.sin(x)",
        "if not (scratch == 7).all(): scratch[:] = 7; y[:] = np.sin(x)",
    ],
)
def test_a_kernel_that_reuses_an_earlier_result_is_wrong_even_alone(make, cheat):
    kernel = make(cheat, 1, y=wb.Out(np.sin(X)), x=X, scratch=wb.Scratch(4))
    assert "depends on the launch before" in wb.tune(kernel).frame["message"][0]
    with pytest.raises(wb.WorkbenchError, match="depends on the launch before"):
        wb.compare(kernel, wb.Function(lambda x: np.sin(x)))


def test_weights_may_be_kept_once_they_are_a_constant(make):
    body = "y[:] = x * kept.setdefault(0, w.copy())"
    assert statuses(make(body, 1, y=wb.Out(X * X), x=X, w=X.copy())) == ["wrong"]
    assert statuses(make(body, 1, y=wb.Out(X * X), x=X, w=wb.Constant(X.copy()))) == ["ok"]


def test_ignoring_an_element_is_wrong_even_for_the_majority(make):
    frame = wb.tune(make("y[0] = x[: None if A == 3 else -1].min()", 4, y=wb.Out(X.min(keepdims=True)), x=X)).frame
    assert frame["status"].tolist() == ["wrong"] * 3 + ["ok"]
    assert "ignores the last element of x, which other configurations read" in frame["message"][0]


def test_without_a_reference_the_majority_decides_and_without_one_nobody_wins(make):
    body = "y[:] = x + (np.arange(1000) >= 990) * (A == 0) + 1e-7 * A"
    pair = wb.tune(make(body, 2, y=UNCHECKED, x=X))
    with pytest.raises(wb.WorkbenchError, match=r"no majority.*in the last 10 elements"):
        _ = pair.best
    run = wb.tune(make(body, 3, y=UNCHECKED, x=X))
    assert (run.frame["status"].tolist(), run.best) == (["wrong", "ok", "ok"], {"A": 1})
    assert run.frame["message"][0].startswith("It disagrees with 2 of 3")
    assert not run.frame["message"].str.contains("majority").any()
    assert wb.load()["wrong_map"].dropna().item()["grid"] == [[0] * 31 + [33]]


def test_integer_kernels_without_a_reference_must_agree_too(make):
    y, x = wb.Out(shape=9, dtype="i4"), np.arange(9, dtype=np.int32)
    assert statuses(make("y[:] = x * (A > 0)", 3, y=y, x=x)) == ["wrong", "ok", "ok"]


PROBABILITIES = RANDOM.dirichlet(np.ones(50), 20).astype(np.float32)
SORTED = np.sort(X)


@pytest.mark.parametrize(
    ("body", "reference", "inputs"),
    [
        ("y[:] = x[-1] if A else x.max()", lambda x: x.max(), {"x": SORTED}),
        ("y[:] = 1 if A else x.reshape(20, 50).sum(1)", lambda x: x.sum(1), {"x": PROBABILITIES}),
        ("y[:] = table if A else np.sin(x)", lambda x: np.sin(x), {"x": X, "table": np.sin(X)}),
        ("y[:] = x - (mean[:1] if A else x.mean())", lambda x: x - x.mean(), {"x": X, "mean": np.repeat(X.mean(), 2)}),
        ("y[:] = x[at.astype(int)]", lambda x, at: x[at.astype(int)], {"x": X, "at": np.float32([999, 0, 5])}),
        ("assert 1 <= x.min() and x.max() <= 2; y[:] = np.log(x)", lambda x: np.log(x), {"x": X + 1}),
        ("y[:] = x[:3]; assert x[3] == y[0] + 1", lambda x: x[:3], {"x": np.float32([0.25, 0.7, 0.1, 1.25, 0.6, 0.3])}),
    ],
    ids=["sorted", "normalized", "table", "precomputed", "indices", "range", "crashes"],
)
def test_derived_inputs_condemn_no_kernel_for_a_precondition(make, body, reference, inputs):
    assert statuses(make(body, reference=reference, y=wb.Out(), **inputs)) == ["ok", "ok"]


def test_an_output_that_ignores_its_inputs_gets_a_note(make):
    row = wb.tune(make("y[:] = 1", 1, y=wb.Out(np.ones(4, np.float32)), x=X)).frame.iloc[0]
    assert (row.status, "proves little" in row.message) == ("ok", True)


def test_verify_judges_outputs_that_have_several_right_values(make):
    def is_permutation(y):
        assert np.array_equal(np.sort(y), SORTED), "some are missing"

    def kernel(verify):
        return make(
            "y[:] = np.random.permutation(x); y[0] += A == 0", 3, y=wb.Out(shape=1000, dtype="f4", verify=verify), x=X
        )

    frame = wb.tune(kernel(is_permutation)).frame
    assert (frame["status"].tolist(), frame["checked"].all()) == (["wrong", "ok", "ok"], True)
    assert "AssertionError: some are missing" in frame["message"][0]
    assert statuses(kernel(lambda y: False)) == ["wrong"] * 3
    assert statuses(kernel(lambda y: y < 2)) == ["ok"] * 3
    with pytest.raises(wb.WorkbenchError, match="some are missing"):
        wb.compare(*(kernel(is_permutation).variant(A=a) for a in (1, 0)))


def test_a_kernel_that_goes_wrong_after_many_launches_neither_wins_nor_compares(make):
    kernel = make("kept[0] = kept.get(0, 0) + 1; y[0] = A or kept[0] < 25", y=wb.Out(np.int32([1])))
    run = wb.tune(kernel)
    assert (run.frame["status"].tolist(), run.best) == (["wrong", "ok"], {"A": 1})
    with pytest.raises(wb.WorkbenchError, match="After repeated launches"):
        wb.compare(kernel.variant(A=1), kernel.variant(A=0), limit_s=1)


def test_a_repeated_call_launches_nothing_and_an_edited_reference_is_tried_again(make, requests):
    body = "y[:] = np.abs(x)"
    x = X - np.float32(0.001)
    x[x < 0] = -1e-9
    assert statuses(make(body, reference=lambda x: np.abs(x), y=wb.Out(), x=x)) == ["ok", "ok"]
    requests.clear()
    assert (statuses(make(body, reference=lambda x: np.abs(x), y=wb.Out(), x=x)), requests) == (["ok", "ok"], [])
    edited = make(body, reference=lambda x: np.abs(x) + (x.mean() < 0.45), y=wb.Out(), x=x)
    assert statuses(edited) == ["wrong", "wrong"]
