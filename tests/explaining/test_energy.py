"""Energy and clocks, on a mock of Linux's files. The fake kernels themselves move its counters."""

import os
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.backends import meters
from workbench.kernel.errors import WorkbenchError

RANGE_UJ = 700_000
# The counter shows its total only at every fifth launch, as NVML's moves in steps.
KERNEL = f"""
import os, time

def burn(y, joules, time_ms):
    MACHINE["uj"], MACHINE["launches"] = MACHINE.get("uj", 0) + round(joules * 1e6), MACHINE.get("launches", 0) + 1
    if MACHINE["launches"] % 5 == 0:
        with open("draft", "w") as file:
            file.write(str(MACHINE["uj"] % {RANGE_UJ}))
        os.replace("draft", "sys/class/powercap/intel-rapl:0/energy_uj")
    if os.path.exists("hot"):
        for core in os.sched_getaffinity(0):
            with open(f"sys/devices/system/cpu/cpu{{core}}/thermal_throttle/core_throttle_count", "w") as file:
                file.write(str(MACHINE["launches"]))
    time.sleep(0.0005)
    y[0] = 1
    return time_ms
"""
# For each value of P, the joules and the milliseconds. 3 loses on both.
COSTS = {1: (0.0010, 40), 2: (0.0020, 20), 3: (0.0030, 50), 4: (0.0004, 80)}


@pytest.fixture
def sysfs(write, monkeypatch, tmp_path):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:0:1": "dram", "intel-rapl:1": "psys"}
    for zone, name in zones.items():
        for file, value in {"name": name, "energy_uj": 0, "max_energy_range_uj": RANGE_UJ}.items():
            write(f"sys/class/powercap/{zone}/{file}", f"{value}\n")
    for core in os.sched_getaffinity(0):
        write(f"sys/devices/system/cpu/cpu{core}/cpufreq/scaling_cur_freq", "2400000\n")
        write(f"sys/devices/system/cpu/cpu{core}/thermal_throttle/core_throttle_count", "0\n")
    # Workers read the mock too.
    redirect = f"import pathlib, workbench.backends.meters as m; m.SYSFS = pathlib.Path({str(tmp_path / 'sys')!r})"
    monkeypatch.setenv("PYTHONPATH", str(write("site/sitecustomize.py", redirect).parent), prepend=os.pathsep)
    monkeypatch.setattr(meters, "SYSFS", tmp_path / "sys")
    return tmp_path / "sys"


@pytest.fixture
def kernel(fake):
    args = {
        "y": wb.Out(np.ones(1, np.float32)),
        "joules": lambda P: np.float64(COSTS[P][0]),
        "time_ms": lambda P: np.float64(COSTS[P][1]),
    }
    return wb.Kernel(wb.Source.from_text(KERNEL, "fake"), "burn", args=args, space=wb.Space(P=list(COSTS)))


def test_rapl_sums_packages_and_their_memory_across_a_wrap(sysfs):
    def read_after(**readings):
        for zone, value in readings.items():
            (sysfs / f"class/powercap/intel-rapl{zone.replace('_', ':')}/energy_uj").write_text(str(value))
        return meter.joules()

    meter = meters.HostMeter()
    assert read_after(_0=RANGE_UJ - 100) == 0
    assert read_after(_0=50, _0_0=9000, _0_1=7, _1=9000) == pytest.approx(157e-6)
    (sysfs / "class/powercap/intel-rapl:0/energy_uj").unlink()
    with pytest.raises(WorkbenchError, match="only root"):
        meter.joules()


def test_energy_as_the_objective_and_its_front_with_time(sysfs, kernel):
    run = wb.tune(kernel, objective="energy_j")
    assert run.best == {"P": 4} and " J " in repr(run)
    assert run.frame["energy_j"].tolist() == pytest.approx([joules for joules, _ in COSTS.values()], rel=0.25)
    assert run.pareto("time_ms", "energy_j")["P"].tolist() == [2, 1, 4]
    assert wb.pareto(wb.load(), "time_ms", "energy_j")["P"].tolist() == [2, 1, 4]
    assert "energy_j" in wb.load(run.export("run.json"))


def test_energy_is_measured_only_when_asked_for_and_then_once(sysfs, kernel, requests):
    plain = wb.tune(kernel)
    assert "energy" not in requests and "energy_j" not in plain.frame
    with pytest.raises(WorkbenchError, match="energy=True"):
        plain.pareto("time_ms", "energy_j")
    first, again = (wb.tune(kernel, energy=True) for _ in range(2))
    assert requests.count("energy") == requests.count("screen") == len(COSTS)
    assert first.best == {"P": 2} and first.frame["energy_j"].equals(again.frame["energy_j"])
    assert (first.frame["power_w"] > 0).all() and len(wb.load()) == len(COSTS)


def test_clocks_are_stored_with_a_confirmation_and_throttling_is_said(sysfs, kernel):
    cool = wb.tune(kernel, store=None)
    assert cool.frame.query("best")[["clock_mhz", "throttled"]].to_numpy().tolist() == [[2400, False]]
    assert "throttled" not in repr(cool)
    Path("hot").touch()
    assert "throttled (temperature) during the confirmation, down to 2,400 MHz" in repr(wb.tune(kernel))
    assert wb.load().query("throttled and best")[["P", "throttle_reasons"]].to_numpy().tolist() == [[2, "temperature"]]


def test_without_a_working_counter_nothing_stands_in(sysfs, kernel, scripted, requests):
    with pytest.raises(WorkbenchError, match="needs timing="):
        wb.tune(kernel, energy=True, timing="cold")
    still = wb.profile(scripted(wb.Space(), lambda: 10), device="fake")
    assert "energy_j" not in still and "stood still" in still.absent["energy"]
    for zone in sysfs.glob("class/powercap/*/name"):
        zone.unlink()
    requests.clear()
    with pytest.raises(WorkbenchError, match=r"Can't measure energy on Make-believe\. This machine has no RAPL"):
        wb.tune(kernel, objective=lambda energy_j, time_ms: energy_j * time_ms)
    assert "screen" not in requests
