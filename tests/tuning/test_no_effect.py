from types import SimpleNamespace

import numpy as np

import workbench as wb
from workbench.tuning.no_effect import parameters_without_effect
from workbench.tuning.tasks import TaskMaker

BODY = """
    // COMMENTED is named only here.
    #define JOIN(a, b) a##b
    #define NEVER_USED (IN_MACRO + 1)
    #if 0
        y[i] = DEAD;
    #endif
    #ifdef ONLY_DEFINED
        y[i] = 2 * x[i] + 0 * JOIN(PAS, TED);
    #endif
    #if SWITCH
        y[i] += 0 * CONDITIONAL;
    #endif
"""


def test_the_preprocessor_decides_which_parameters_have_no_effect(twice, each_backend):
    idle = ("COMMENTED", "IN_MACRO", "DEAD", "ONLY_DEFINED", "MISSPELT")
    space = wb.Space(**{name: [0, 1] for name in (*idle, "PASTED", "SWITCH", "CONDITIONAL")}, FIXED=1)
    kernel = twice(BODY, language=each_backend.language, space=space)
    options = {"device": each_backend, "budget": 2, "start": [space[0], space[0] | {"SWITCH": 1}]}
    run = wb.tune(kernel, **options)
    assert run.no_effect == idle
    assert "DEAD has no effect" in repr(run)


def test_a_resumed_run_reports_them_too(scripted, requests):
    kernel = scripted(wb.Space(SLOWER=[1, 2], UNUSED=[0, 1]), lambda SLOWER, **_: SLOWER)
    assert wb.tune(kernel).no_effect == ("UNUSED",)
    requests.clear()
    assert (wb.tune(kernel).no_effect, requests) == (("UNUSED",), [])


def test_a_parameter_that_reaches_only_sizes_data_or_another_define_has_an_effect(twice):
    space = wb.Space(WG=[8, 16], SCALE=[1, 2], VIA=[0, 1], IGNORED=[0, 1])
    kernel = twice(
        "y[i] = 2 * x[i] + 0 * OTHER;",
        language="opencl",
        space=space,
        local_size=lambda WG, IGNORED: WG,
        defines={"OTHER": lambda VIA: VIA},
    )
    x = kernel.args["x"]
    scaled = {"x": lambda SCALE: SCALE * x, "y": wb.Out(lambda SCALE: np.float32(2 * SCALE) * x)}
    assert wb.tune(kernel.replace(args=kernel.args | scaled), device="cpu", budget=1).no_effect == ("IGNORED",)


def test_a_misspelt_parameter_is_found_among_many_builds_of_a_source_that_pastes(fake):
    source = wb.Source.from_text("## pastes\ndef k(y):\n y[0] = 1\n return 1 + TILE", "fake")
    space = wb.Space(TILE=range(20), TIEL=[0, 1])
    kernel = wb.Kernel(source, "k", args={"y": wb.Out(np.int32([1]))}, space=space)
    tasks, built = TaskMaker(kernel, fake, "warm", 1, ""), []
    queue = SimpleNamespace(on_one_device=lambda _, jobs: built.extend(jobs) or True)
    assert (parameters_without_effect(kernel, list(space), tasks, queue), len(built)) == (("TIEL",), 1)


def test_a_parameter_that_is_only_quoted_has_an_effect(twice):
    preamble = "#define QUOTE(a) #a\n#define TEXT(a) QUOTE(a)\n#define LENGTH sizeof TEXT(WORD)"
    kernel = twice("y[i] = 2 * x[i] + (LENGTH > 9);", preamble=preamble, space=wb.Space(WORD=["a", "bc"]))
    assert wb.tune(kernel).no_effect == ()
