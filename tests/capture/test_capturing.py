"""Applications are unharmed, and what is captured replays to what they got."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xxhash

import workbench as wb

WORKBENCH = [sys.executable, "-m", "workbench"]


def assert_all_replay(capture, **where):
    rows = capture.replay(**where)
    assert len(rows) and not rows.query("status != 'ok' or message != ''")[["kernel", "message"]].values.tolist()


def check_every_kind_of_argument(command, capfd):
    alone = subprocess.run(command, capture_output=True, text=True, check=True)
    capture = wb.capture(command)
    assert (capture.exit_status, *capfd.readouterr()) == (0, alone.stdout, alone.stderr)
    shutil.rmtree("headers")

    frame = capture.frame
    launches = frame.groupby("kernel")["launches"].agg(["sum", "size"])
    assert launches.loc[["threaded", "chained", "gated"]].values.tolist() == [[200, 4], [2, 2], [1, 1]]
    assert len(launches) == 14 and frame["share"].sum() == pytest.approx(1) and (frame["total_ms"] > 0).all()
    sizes = frame.set_index("kernel")[["global_size", "local_size", "global_offset"]]
    assert sizes.loc[["offset", "typed"]].values.tolist() == [[(8, 6), (4, 2), (3, 5)], [(1024,), None, None]]
    assert_all_replay(capture)

    for name, got in np.load("got.npz").items():
        kernel = capture.kernel(name)
        (result,) = (each for each in kernel.args.values() if isinstance(getattr(each, "content", each), wb.InOut))
        assert getattr(result, "content", result).expect.tobytes() == got.tobytes(), name
    typed = capture.kernel("typed").args
    assert (typed["in"].dtype, typed["big"], typed["none"]) == (np.float32, 1 << 41, None)
    assert capture.kernel("overlap").args["y"] == wb.Alias("x", 1024)
    assert capture.kernel("structs").args["y"].expect["at"]["s0"][:3].tolist() == [0, 1, 2]
    return capture


def test_every_kind_of_argument(each_opencl, application, capfd):
    capture = check_every_kind_of_argument(application("arguments", device=each_opencl), capfd)
    assert capture.device() == each_opencl
    for file in capture.folder.glob("data/*"):
        assert xxhash.xxh64_hexdigest(file.read_bytes()) == file.name
    if each_opencl != wb.find_device("cpu"):
        assert_all_replay(wb.Capture(shutil.move("captured", "elsewhere")), device="cpu")


def test_every_kind_of_argument_on_a_gpu(gpu, application, capfd):
    check_every_kind_of_argument(application("arguments", device=gpu), capfd)


def check_opencv(application, device):
    pytest.importorskip("cv2")
    command, variables = application("opencv")[:2], {"OPENCV_OPENCL_DEVICE": device}
    subprocess.run(command, env=os.environ | variables, check=True)  # fills its cache of binaries
    capture = wb.capture(command, env=variables)
    assert capture.exit_status == 0 and {"RGB2Gray", "resizeLN"} <= set(capture.frame["kernel"])
    assert_all_replay(capture)


def test_opencv(application):
    check_opencv(application, ":CPU:")


def test_opencv_on_a_gpu(gpu, application, write, monkeypatch):
    # Some containers name their drivers only in OCL_ICD_FILENAMES, which Debian's loader doesn't read.
    registered = [file.read_text().strip() for file in Path("/etc/OpenCL/vendors").glob("*.icd")]
    for number, library in enumerate([*os.environ.get("OCL_ICD_FILENAMES", "").split(":"), *registered]):
        if library:
            monkeypatch.setenv("OCL_ICD_VENDORS", f"{write(f'vendors/{number}.icd', library).parent}/")
    check_opencv(lambda name: application(name, device=gpu), ":GPU:")


def test_clblast(application, program):
    if "libclblast.so.1" not in subprocess.check_output([program("/sbin/ldconfig"), "-p"], text=True):
        program("libclblast1")
    capture = wb.capture(application("clblast"))
    assert capture.exit_status == 0 and set(capture.frame["kernel"]) == {"Xgemv", "Xdot", "XdotEpilogue"}
    assert capture.kernel("Xgemv").args["ygm"].expect.dtype == np.float32  # its type is a typedef
    assert_all_replay(capture)


def test_openvino_takes_the_cpu_for_a_gpu_and_gets_right_answers(application):
    if "Intel" not in wb.find_device("cpu").driver:
        pytest.skip("its GPU plugin needs Intel's sub-groups")
    capture = wb.capture(application("network"), as_gpu=True)
    assert capture.exit_status == 0
    assert capture.kernel("softmax_gpu_bf*").default == {"LOCAL_X": 16, "LOCAL_Y": 1, "LOCAL_Z": 1}
    assert capture.frame["kernel"].str.startswith("fully_connected_gpu_bf_tiled").any()
    assert_all_replay(capture)


def test_as_gpu_answers_every_way_of_asking_for_a_gpu(capfd):
    script = """import pyopencl as cl
(device,) = cl.get_platforms()[0].get_devices(cl.device_type.GPU)
print(device.type == cl.device_type.GPU, cl.Context(dev_type=cl.device_type.GPU).devices == [device])"""
    assert wb.capture([sys.executable, "-c", script], as_gpu=True).exit_status == 0
    assert capfd.readouterr().out == "True True\n"


def test_binaries_linking_and_unified_memory(application, capfd):
    command = application("sources")

    def reasons(capture):
        assert capfd.readouterr().out == "[17. 18.]\n" and (capture.frame["total_ms"] > 0).all()
        return capture.frame.set_index("kernel")["reason"]

    subprocess.run(command, capture_output=True, check=True)
    stranger = reasons(capture := wb.capture(command))
    assert "binary with no source" in stranger["cached"] and "unified memory" in stranger["unified"]
    with pytest.raises(wb.WorkbenchError, match="cached can't be replayed"):
        capture.kernel("cached")
    assert_all_replay(capture, launch="linked")
    assert not reasons(wb.capture(command, from_source=True))["cached"]

    Path("cached.bin").unlink()
    assert not reasons(wb.capture(command, out="filling"))["cached"]
    capture = wb.capture(command, out="later")
    assert not reasons(capture)["cached"]
    assert_all_replay(capture, launch="cached")


@pytest.mark.parametrize(("how", "status", "launches"), [("status", 7, 3), ("crash", 139, 3), ("children", 0, 9)])
def test_the_output_and_the_status_are_the_applications(how, status, launches, application):
    done = subprocess.run([*WORKBENCH, "capture", *application("endings", how)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "8.0\n" * (launches // 3)), done.stderr
    assert "twice" in done.stderr and "holds the application's data" in done.stderr
    capture = wb.Capture("captured")
    assert capture.frame[["launches", "replayable"]].values.tolist() == [[launches, True]]
    assert len(list(capture.folder.glob("data/*"))) == 2 and capture.folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_capture_survives_when_all_is_stopped(stop, application, wait_for):
    process = subprocess.Popen(
        [*WORKBENCH, "capture", "--", *application("endings", "wait")],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )
    try:
        wait_for(Path("waiting").exists)
        with pytest.raises(wb.WorkbenchError, match="Another capture"):
            wb.capture(["true"])
    finally:
        os.killpg(process.pid, stop)
    assert process.wait() == (130 if stop == signal.SIGINT else -stop)
    assert wb.Capture("captured").frame["launches"].tolist() == [3]
    assert_all_replay(wb.Capture("captured"))


def test_past_the_cap_launches_are_only_timed(application):
    capture = wb.capture(application("endings", "large"), max_gb=0.005)
    rows = capture.frame.sort_values("global_size")
    assert rows["replayable"].tolist() == [True, True, True, False] and (rows["total_ms"] > 0).all()
    assert capture.nbytes < 5e6 and "reached its cap" in repr(capture)


def test_a_step_counter_does_not_make_it_grow_for_ever(application):
    rows = wb.capture(application("endings", "steps")).frame.query("kernel == 'step_by'")
    assert rows.groupby("replayable")["launches"].agg(["size", "sum"]).values.tolist() == [[1, 300], [2000, 2000]]


def test_a_pattern_narrows_it(application):
    capture = wb.capture(application("groups"), kernel="f*_*")
    assert set(capture.frame.query("replayable")["kernel"]) == {"first_of_group", "fixed_tile"}
    assert len(capture.frame) == 6 and "--kernel" in repr(capture)


def test_no_folder_is_lost_to_a_mistake(groups, write, command):
    with pytest.raises(wb.WorkbenchError, match="no such program"):
        wb.capture(["no-such-program"])
    with pytest.raises(wb.WorkbenchError, match="keeps its earlier capture"):
        wb.capture(["false"])
    assert command("capture", "sh", "-c", "exit 5")[0] == 5
    assert wb.Capture("captured").frame.equals(groups.frame)
    with pytest.raises(wb.WorkbenchError, match="exists and is not a capture"):
        wb.capture(["true"], out=write("mine/data/notes.txt", "").parents[1])
    assert "No OpenCL kernel was launched" in repr(wb.capture(["true"], out="nothing"))


def test_the_interposer_builds_with_the_systems_compiler_too(application, program, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", f"{program('gcc')} -Wall -Werror")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert wb.capture(application("endings", "end")).frame["replayable"].tolist() == [True]
