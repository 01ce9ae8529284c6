import numpy as np
import pytest

import workbench as wb
from workbench.services.rig import Rig, Screening

SOURCE = "void copy(float *y, float value, double time_ms) { *y = value; }"


@pytest.fixture
def scripted(monkeypatch):
    """Makes a C kernel that is really built and checked, but whose time is `time_ms`, a function of parameters."""

    def sample(rig, job, *_, **__):
        return float(np.frombuffer(job.plan.slots[-1].scalar)[0])

    def screen(rig, job, *_):
        return Screening(rig.check(job).accuracy, (sample(rig, job),) * 3, "")

    monkeypatch.setattr(Rig, "sample", sample)
    monkeypatch.setattr(Rig, "screen", screen)

    def make(space, time_ms, *, error=lambda **_: 0, **options):
        args = {
            "y": wb.Out(np.ones(1, np.float32), atol=0.1),
            "value": lambda **config: np.float32(1 + error(**config)),
            "time_ms": lambda **config: np.float64(time_ms(**config)),
        }
        return wb.Kernel(wb.Source.from_text(SOURCE, "c"), "copy", args=args, space=space, **options)

    return make
