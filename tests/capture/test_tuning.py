"""A captured launch as a kernel: tuning it, editing it, and applying the result."""

import dataclasses
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.capture import tuning
from workbench.capture.changes import read_changes, save_change
from workbench.kernel.planning import Planner
from workbench.measuring.statistics import Ratio


def edited(capture, name, old, new):
    assert old in capture.source(name)
    return capture.kernel(name).with_source(wb.Source.from_text(capture.source(name).replace(old, new), "opencl"))


def statuses(kernel, **where):
    return wb.tune(kernel, store=None, **where).frame.set_index("LOCAL_X")["status"].to_dict()


def test_its_space_is_the_legal_sizes_in_one_build(groups):
    kernel = groups.kernel("re*")
    assert kernel.default == {"LOCAL_X": 8} and kernel.space.values == {"LOCAL_X": (0, 1, 2, 4, 8, 16, 32, 64)}
    pasting = edited(groups, "relu", "#define UNROLL", "#define JOIN(a, b) a##b\n#define UNROLL")
    assert len({Planner().job(pasting.variant(**each)).build.key for each in kernel.space}) == 1
    assert set(statuses(kernel.where(lambda LOCAL_X: LOCAL_X in (0, 8, 64))).values()) == {"ok"}


def check_kernels_that_depend_on_their_group(capture):
    found = statuses(capture.kernel("group_sums").where(lambda LOCAL_X: 4 <= LOCAL_X <= 16), device=capture.device())
    assert found == {4: "wrong", 8: "ok", 16: "wrong"}
    assert list(capture.kernel("first_of_group").space) == [{"LOCAL_X": 8}], "on its input of ones, all sizes agree"
    assert capture.kernel("fixed_tile").space.values == {"LOCAL_X": (1, 2, 4, 8)}


def test_the_explorer_and_the_figures_take_it(groups):
    run = wb.tune(groups.kernel("relu"), budget=2)
    assert len(wb.load()) == 2 and wb.explore(run).export("rows.csv").exists()
    assert groups.frame["kernel"].iloc[0] in wb.figures.kernel_times(groups.frame).get_suptitle()


def test_a_kernel_that_depends_on_its_group_never_wins(groups):
    check_kernels_that_depend_on_their_group(groups)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("relu", "k < UNROLL", "x[get_global_id(0)] > 0 && k < 1"),  # the zeros that it skips were there already
        ("small", "1e-9f", "2e-9f"),  # the rest of its buffer holds far larger numbers
        ("warmed_up", "2 * x", "3 * x"),  # its first launch was on zeros
    ],
)
def test_the_applications_data_hides_no_wrong_edit(groups, name, old, new):
    with pytest.raises(wb.WorkbenchError, match="wrong"):
        groups.keep(edited(groups, name, old, new))
    assert groups.changes.empty


def test_macros_of_the_source_and_of_the_options_become_parameters(groups):
    kernel = groups.kernel("relu").replace(space=wb.Space(UNROLL=[0, 2], SCALE=[1, 2]))
    frame = wb.tune(kernel, store=None).frame
    assert frame.query("status == 'ok'")[["UNROLL", "SCALE"]].values.tolist() == [[2, 1]]
    assert len(groups.kernel("relu", parameters={"UNROLL": [1, 2]}).space) == 16
    with pytest.raises(wb.WorkbenchError, match="have the macro 'UNROL'"):
        groups.kernel("relu", parameters={"UNROL": [1, 2]})


def check_applying(capture, command, capfd):
    alone = subprocess.check_output(command, text=True)
    talking = edited(
        capture, "relu", "for (int k", 'if (!get_global_id(0)) printf("%d\\n", (int)get_local_size(0)); for (int k'
    )
    capture.keep(talking.variant(LOCAL_X=32), limit_s=0.01)
    capture.keep(capture.kernel("fixed_tile").variant(LOCAL_X=2), limit_s=0.01)
    capfd.readouterr()
    applied = capture.apply(command)
    assert sorted(capfd.readouterr().out.split()) == sorted(["32"] * 3 + alone.split())
    assert applied.frame.set_index("kernel")["launches"].to_dict() == {"relu": 3, "fixed_tile": 1}

    other_scalar = capture.apply([*command, "0.5"]).frame.set_index("kernel")
    assert len(capfd.readouterr().out.split()) == 1
    assert other_scalar.loc["relu", ["launches", "note"]].tolist() == [0, "The application didn't make this launch."]


def test_a_change_applies_only_to_the_launch_that_it_was_checked_on(groups, application, capfd):
    check_applying(groups, application("groups"), capfd)
    changes = {each.entry: each for each in read_changes(groups.folder)}
    shutil.rmtree(groups.folder / "changes")
    save_change(groups.folder, dataclasses.replace(changes["relu"], driver="another 1.0"))
    save_change(groups.folder, dataclasses.replace(changes["fixed_tile"], local_size=(1 << 20,)))
    applied = groups.apply(application("groups"))
    notes = applied.frame.set_index("kernel")["note"]
    assert "another device or driver" in notes["relu"] and "refused" in notes["fixed_tile"]
    assert applied.exit_status == 0 and len(capfd.readouterr().out.split()) == 1


def test_tuning_and_applying_on_a_gpu(gpu, application, capfd):
    capture = wb.capture(application("groups", device=gpu))
    check_kernels_that_depend_on_their_group(capture)
    check_applying(capture, application("groups", device=gpu), capfd)


def test_a_change_is_withheld_once_a_header_differs(application, write):
    script = """
        import numpy as np
        from common import buffer, kernels, queue, read
        y = buffer(np.arange(64, dtype=np.float32))
        source = '#include "f.h"\\nkernel void f(global float *y) { y[get_global_id(0)] *= F; }'
        kernels(source, "-I.")["f"](queue, (64,), (8,), y)
        raise SystemExit(int(read(y)[1]))
    """
    python, common, device = application("common")
    command, variables = [python, write("app.py", script), device], {"PYTHONPATH": str(Path(common).parent)}
    write("f.h", "#define F 2")
    capture = wb.capture(command, env=variables)
    capture.keep(edited(capture, "f", "*= F", "*= 1.0f * F"), limit_s=0.01)
    write("f.h", "#define F 3")
    applied = capture.apply(command, env=variables)
    assert applied.exit_status == 3 and "f.h has changed" in applied.frame["note"].item()
    applied = wb.capture(command, env=variables).apply(command, env=variables)
    assert applied.exit_status == 3 and "headers have changed" in applied.frame["note"].item()


def test_only_what_the_application_can_take_is_kept(groups):
    kernel = groups.kernel("relu")
    with pytest.raises(wb.WorkbenchError, match="'floor' is not the captured one"):
        groups.keep(kernel.replace(args=kernel.args | {"floor": np.float32(-0.0)}))
    with pytest.raises(wb.WorkbenchError, match="not from this capture"):
        groups.keep(kernel.replace(shape={}))
    with pytest.raises(wb.WorkbenchError, match=r"No captured kernel matches 'rel'.*relu"):
        groups.kernel("rel")


@pytest.mark.parametrize("speedup", [2.0, 1.0])
def test_the_commands_keep_only_a_faster_winner(speedup, groups, application, command, write, monkeypatch):
    def scripted(*sides, **options):
        real = wb.compare(*sides, **options | {"limit_s": 0.01})
        return dataclasses.replace(real, ratio=Ratio(speedup, speedup - 0.01, speedup + 0.01))

    monkeypatch.setattr(tuning, "compare", scripted)
    source = write("mine.cl", groups.source("relu").replace("* SCALE", ""))
    words = ["--kernel", "relu", "--source", source, "--define", "UNROLL=2,0", "--budget", 2]
    status, printed = command("tune", "captured", *words)
    assert status == 0 and ("Kept 1 of 1" if speedup > 1 else "Nothing was kept") in printed, printed
    assert [each.endswith("UNROLL=2, edited source") for each in groups.changes["change"]] == [True] * (speedup > 1)
    if speedup > 1:
        status, printed = command("apply", "captured", "--pairs", 6, "--", *application("groups"))
        assert status == 0 and "1 of 1 changes were applied, to 3 launches" in printed
        assert printed.count("6 pairs of runs") == 2 and "Kernel time is" in printed and "Wall time is" in printed
