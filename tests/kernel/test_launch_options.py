"""Global offsets, non-uniform work-groups, and which parameters reach the source."""

import numpy as np
import pytest

import workbench as wb
from workbench.kernel.planning import Planner


def test_a_global_offset_moves_the_ids_and_changes_the_key(twice):
    x = np.arange(64, dtype=np.float32)
    kernel = twice(language="opencl", n=64, x=x, y=wb.InOut(0 * x, 2 * x * (x >= 48)), global_size=16, global_offset=48)
    assert np.array_equal(wb.execute(kernel)["y"], 2 * x * (x >= 48))
    keys = [Planner().job(kernel.replace(global_offset=each).variant()).plan.key for each in (48, 32, 0, None)]
    assert len(set(keys)) == 3 and keys[2] == keys[3]
    with pytest.raises(wb.WorkbenchError, match="other dimensions"):
        wb.execute(kernel.replace(global_offset=(1, 2)))
    with pytest.raises(wb.WorkbenchError, match="Only OpenCL"):
        twice(global_offset=1)


def test_the_global_size_is_rounded_up_unless_it_is_told_not_to_be(twice):
    kernels = (twice(language="opencl", n=17, round_up=each) for each in (True, False))
    assert [Planner().job(each.variant()).plan.calls[0].global_size for each in kernels] == [(32,), (17,)]


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"space": wb.Space(K=2)}, 2),
        ({"defines": {"K": 2}}, 2),
        ({"defines": {"K": None}}, 5),
        ({"space": wb.Space(K=2), "launch_only": ["K"]}, 5),
    ],
)
def test_a_parameter_or_a_define_replaces_a_flag(twice, options, factor):
    kernel = twice("y[i] = K * x[i] + L;", x=np.ones(4, np.float32), n=4, flags="-D K=5 -DL=0", **options)
    assert wb.execute(kernel)["y"].tolist() == [factor] * 4
