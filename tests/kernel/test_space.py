import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.space import Space

RULES = [
    lambda A, B: A * B <= 12,
    lambda C: C != 2,
    lambda C, A: (A + C) % 3,
    lambda D, B: D >= B,
    lambda **config: sum(config.values()) % 2,
]


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.integers(-2, 6), min_size=1, max_size=4, unique=True), min_size=4, max_size=4),
    st.lists(st.sampled_from(RULES), max_size=3),
)
def test_it_lists_what_filtering_the_whole_grid_would(lists, rules):
    space = Space(**dict(zip("ABCD", lists, strict=True)))
    for rule in rules:
        space = space.where(rule)
    grid = [dict(zip("ABCD", point, strict=True)) for point in itertools.product(*lists)]
    legal = [config for config in grid if all(rule.holds(config) for rule in space.constraints)]
    assert [config for config in grid if config in space] == legal
    if legal:
        assert list(space) == legal
        assert [space.index(config) for config in legal] == list(range(len(legal)))
    else:
        with pytest.raises(WorkbenchError, match="empty"):
            len(space)


def test_no_parameters_make_one_configuration():
    assert list(Space()) == [{}]


def test_values_become_plain_and_a_lone_value_is_a_list_of_one():
    space = Space(A=np.array([1, 2]), T="float4", S={"b", "a"}, F=iter([np.True_]))
    assert space.values == {"A": (1, 2), "T": ("float4",), "S": ("a", "b"), "F": (True,)}
    assert [type(value) for value in space[0].values()] == [int, str, str, bool]


def test_require_gives_the_listed_values_in_order():
    config = Space(A=[1, 2], B=[False, True]).require({"B": 1, "A": np.float64(2)})
    assert repr(config) == "{'A': 2, 'B': True}"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"A": []}, "no values"),
        ({"A": [1, 2, 1]}, "1 twice"),
        ({"A": [None]}, "can't be None"),
        ({"A": [math.nan]}, "can't be nan"),
        ({"A": ["x\n#define B"]}, "one line"),
        ({"A-B": [1]}, "C name"),
        ({"A": itertools.count()}, "limit"),
    ],
)
def test_odd_values_are_refused(values, cause):
    with pytest.raises(WorkbenchError, match=cause):
        Space(**values)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"A": 1, "B": 1, "C": 1}, "'C' is not a parameter"),
        ({"A": 1}, "no value for B"),
        ({"A": 1, "B": [1]}, r"B=\[1\] is not in"),
        ({"A": 2, "B": 2}, r"`A \* B < 4`"),
    ],
)
def test_require_names_the_fault(config, cause):
    with pytest.raises(WorkbenchError, match=cause):
        Space(A=[1, 2], B=[1, 2]).where(lambda A, B: A * B < 4).require(config)


def test_an_empty_space_names_the_constraint_that_emptied_it():
    with pytest.raises(WorkbenchError, match="`A > 7`"):
        len(Space(A=[1, 2]).where(lambda A: A > 1).where(lambda A: A > 7).where(lambda A: A > 0))


def test_one_constraint_may_guard_another():
    divides = Space(A=[0, 2], B=[2, 3], C=[0, 1]).where(lambda A, B: B % A == 0)
    assert len(divides.where(lambda A, B, C: A > 0)) == 2
    with pytest.raises(WorkbenchError, match=r"B % A == 0.*'A': 0.*ZeroDivisionError"):
        len(divides)


def test_constraints_prune_a_grid_too_large_to_visit():
    space = Space(**{f"P{number}": range(100) for number in range(12)})
    with pytest.raises(WorkbenchError, match="too large"):
        len(space)
    for number in range(11):
        space = space.where(eval(f"lambda P{number}, P{number + 1}: P{number} + 1 == P{number + 1}"))
    assert [config["P0"] for config in space] == list(range(89))


def test_a_constraint_is_called_once_for_each_combination_that_it_names():
    calls = []
    space = Space(B=range(50), A=[1, 2, 3]).where(lambda B: B > 0).where(lambda A, B: True)
    len(space.where(lambda A: calls.append(A) or True))
    assert calls == [1, 2, 3]


def test_a_space_of_given_configurations_is_not_limited_by_its_grid():
    configs = [{f"P{column}": row + column for column in range(10)} for row in range(300)]
    space = Space.from_columns({name: [config[name] for config in configs * 2] for name in configs[0]})
    assert list(space) == configs
    assert configs[0] | {"P0": 1} not in space
    assert len(space.where(lambda P0: P0 < 7)) == 7
