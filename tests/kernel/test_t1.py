import gzip
import itertools
import json

import pytest

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.space import Space


@pytest.fixture
def t1(tmp_path):
    def write(values, conditions=()):
        section = {
            "TuningParameters": [{"Name": name, "Type": "int", "Values": text} for name, text in values.items()],
            "Conditions": [{"Expression": text} for text in conditions],
        }
        path = tmp_path / "problem.json"
        path.write_text(json.dumps({"ConfigurationSpace": section}))
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "[1, 2, 4] + list(range(32, 128+1, 32))",
        "[2**i for i in range(0, 6)]",
        "[i * j for i in (1, 3) for j in range(4, 9, 2) if i + j != 7]",
        " [-1, 0.5, True, 'float4']",
        "range(9, 0, -4)",
    ],
)
def test_values_mean_what_they_do_in_python(t1, text):
    assert Space.from_t1(t1({"x": text})).values["x"] == tuple(eval(text))


@pytest.mark.parametrize(
    "text",
    [
        "a / b == 1.5",
        "a // b == -1 or a % b == 2",
        "a != 0 and b % a == 0",
        "not (0 < a <= 6 / a < b)",
        "a in [1, b] or b not in range(2, 4)",
        "(a if a > b else b) == max(abs(a), 2)",
        "(b << 62) * 4 > 2 ** 64 and a & 1",
        "mode == 'x' or (a > 0) + (b > 1) == 2",
        "1 < 2",
    ],
)
def test_conditions_mean_what_they_do_in_python(t1, text):
    values = {"a": range(-3, 5), "b": range(1, 5), "mode": ["x", "y"]}
    grid = (dict(zip(values, point, strict=True)) for point in itertools.product(*values.values()))
    expected = [config for config in grid if eval(text, {}, config)]
    space = Space.from_t1(t1({name: repr(listed) for name, listed in values.items()}, [text]))
    assert list(space) == expected
    assert expected[-1] in space


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[open('made', 'w')]", "not allowed"),
        ("[().__class__]", "not allowed"),
        ("[(lambda: 1)()]", "not allowed"),
        ("['a' * 10**9]", "text"),
        ("[9**9**9]", "256 bits"),
        ("[1 << 10**9]", "256 bits"),
        ("range(10**15)", "100,000 items"),
        ("[i for i in range(9999) for j in range(9999)]", "100,000 items"),
        ("[0] * 10**9", "not a list"),
        ("[" + "1," * 6000 + "]", "10,000 characters"),
        ("[" + "-" * 5000 + "1]", "too deeply"),
        ("[1, 2", "never closed"),
    ],
    ids=lambda text: text[:20],
)
def test_code_and_oversized_expressions_are_refused(t1, text, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WorkbenchError, match=cause):
        Space.from_t1(t1({"x": text}))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("condition", "cause"),
    [("y > 1", "names 'y'"), ("x.real", "not allowed"), ("1 / x", "division by zero"), ("x > 9", "`x > 9`")],
)
def test_a_bad_condition_is_named(t1, condition, cause):
    with pytest.raises(WorkbenchError, match=cause):
        len(Space.from_t1(t1({"x": "[0, 1]"}, [condition])))


def test_it_reads_gzip_and_refuses_other_json(t1):
    path = t1({"x": "[1, 2]"})
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert len(Space.from_t1(path)) == 2
    path.write_text('{"results": []}')
    with pytest.raises(WorkbenchError, match="ConfigurationSpace"):
        Space.from_t1(path)
