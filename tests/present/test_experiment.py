import threading

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell

import workbench as wb


def comparison(device, label):
    facts = {"speedup": 1.5, "speedup_low": 1.4, "speedup_high": 1.6, "verdict": "faster"}
    return pd.DataFrame([{"b": label, "device": device, **facts}])


def test_results_join_the_recorded_ones_as_they_come_and_stop_keeps_them():
    first_is_shown, may_go_on = threading.Event(), threading.Event()

    def measure(device, n, sizes):
        for size in sizes:
            yield comparison(device.name, f"{n}/{size}")
            first_is_shown.set()
            may_go_on.wait()

    recorded = comparison("A GPU", "old").assign(origin="recorded: A GPU")
    inputs = {"n": 5, "sizes": {1: True, 2: False, 3: True, 4: True}}
    panel = wb.experiment(measure, wb.figures.speedups, recorded, inputs=inputs, answer=wb.figures.answer)
    panel.fields["n"].widget.value = 7
    panel.measure_button.click()
    assert first_is_shown.wait(60)
    assert (list(panel.frame["b"]), len(panel.figure.axes)) == (["7/1", "old"], 2)
    panel.stop_button.click()
    may_go_on.set()
    panel.wait()
    assert list(panel.frame["b"]) == ["7/1", "7/3", "old"]
    assert "Stopped. 2 new results are kept" in panel.status.value
    assert "1.40x to 1.60x" in panel.answer.value
    assert not panel.measure_button.disabled


def test_a_search_fills_the_figure_in_and_can_be_stopped(twice):
    shown = []

    def draw(rows):
        shown.append(len(rows))
        panel.stop()
        return wb.figures.heat_map(rows, "UNUSED")

    kernel = twice(space=wb.Space(UNUSED=range(9)))
    panel = wb.experiment(lambda on_trial: wb.tune(kernel, on_trial=on_trial).frame, draw, inputs={})
    panel.start()
    panel.wait()
    assert (shown, list(panel.frame["best"])) == ([1, 1], [True])


def test_an_interrupted_run_says_what_was_kept_without_a_traceback(twice, capsys):
    def interrupt(_row):
        raise KeyboardInterrupt

    shell = InteractiveShell(user_ns={"wb": wb, "kernel": twice(space=wb.Space(UNUSED=[1, 2])), "stop": interrupt})
    shell.run_cell("wb.sweep(lambda n: kernel, [{'n': 1}], on_trial=stop)")
    assert capsys.readouterr().out == "Stopped: 1 of 2 configurations are in 'results', and the same call resumes.\n"


@pytest.mark.parametrize(
    ("measure", "ticked", "said"),
    [
        (lambda sizes: 1 / 0, True, "ZeroDivisionError"),
        (lambda sizes: 3, True, "must return or yield frames"),
        (lambda sizes: pd.DataFrame({"a": [1]}), True, "need a column"),
        (lambda sizes: [], False, "Tick at least one of the sizes"),
    ],
)
def test_a_failure_is_shown_in_the_panel(measure, ticked, said):
    panel = wb.experiment(measure, wb.figures.speedups, inputs={"sizes": {1: ticked}})
    panel.start()
    panel.wait()
    assert said in panel.status.value
    assert not panel.measure_button.disabled


def test_a_search_at_a_new_shape_is_shown_beside_the_recorded_one_and_replaces_its_own_repeat(trials):
    recorded = trials().assign(origin="recorded: GPU A")
    panel = wb.experiment(
        lambda n: trials(n=n), lambda rows: wb.figures.heat_map(rows, "WG"), recorded, inputs={"n": 5}, lists={"n": "n"}
    )
    for _ in range(2):
        panel.start()
        panel.wait()
    assert len(panel.frame) == 2 * len(recorded)
    assert [axes.get_title("left") for axes in panel.figure.axes] == ["live: GPU A\nn=5", "recorded: GPU A\nn=1000"]
