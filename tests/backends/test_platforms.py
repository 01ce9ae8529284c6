import os
import platform
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.backends import host
from workbench.cluster.host import _hardware
from workbench.devices import discovery


def c_kernel(code, **options):
    return wb.Kernel(wb.Source.from_text(code, "c"), "f", args={"y": wb.Out(shape=1, dtype=np.int32)}, **options)


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_cpu_quota(write, tmp_path, membership, files, quota):
    for name, text in files.items():
        write(f"mount/{name}", f"{text}\n")
    assert host.cpu_quota(write("cgroup", f"{membership}\n"), tmp_path / "mount") == quota


def test_threads_keep_within_the_quota(write, monkeypatch):
    limit = "from workbench.backends import host; host.cpu_quota = lambda: 1"
    monkeypatch.setenv("PYTHONPATH", str(write("site/sitecustomize.py", limit).parent), prepend=os.pathsep)
    monkeypatch.setattr(discovery, "_found", {})
    assert {device.compute_units for device in wb.devices() if device.kind in ("cpu", "native")} == {1}
    assert wb.execute(c_kernel('#include "workbench.h"\nvoid f(int *y) { *y = wb_cores(); }'))["y"][0] == 1


def test_another_system_gets_one_sentence(twice, monkeypatch):
    kernel = twice()
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.delattr(os, "sched_getaffinity")
    with pytest.raises(wb.WorkbenchError, match="needs Linux, not darwin"):
        wb.tune(kernel)


def test_optimization_flags_mean_what_they_mean_to_clang():
    code = """void f(int *y) { *y = 0;
        #ifdef __OPTIMIZE__
        *y += 1;
        #endif
        #ifdef __FAST_MATH__
        *y += 2;
        #endif
        #ifdef NDEBUG
        *y += 4;
        #endif
    }"""
    assert [wb.execute(c_kernel(code, flags=flags))["y"][0] for flags in ("-O0", "", "-Ofast")] == [0, 1, 3]
    loop = "void f(int *y) { for (int i = 1; i < y[0]; i++) y[i] *= 3; }"
    assert len({wb.inspect(c_kernel(loop, flags=flags)).code for flags in ("-O0", "-O1", "-O3")}) == 3


def test_march_replaces_the_native_cpu():
    march, macro = ("x86-64", "__AVX__") if platform.machine() == "x86_64" else ("armv8-a", "__ARM_FEATURE_DOTPROD")
    code = f"#ifdef {macro}\n#error still native\n#endif\nvoid f(int *y) {{ *y = 1; }}"
    assert wb.execute(c_kernel(code, flags=f"-march={march}"))["y"][0] == 1


def test_builds_do_not_grow_the_users_cache(twice, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    listings = []
    for flags in ("-O1", "-O2"):
        assert wb.tune(twice(flags=flags), store=None).frame["status"][0] == "ok"
        listings.append(set(tmp_path.glob("cache/zig/**/*")))
    assert listings[0] == listings[1]


def test_a_variable_that_changes_a_run_changes_the_key(monkeypatch):
    code = '#include <stdlib.h>\nvoid f(int *y) { *y = atoi(getenv("OMP_NUM_THREADS")); }'
    kernel = c_kernel(code).replace(args={"y": wb.Out(np.int32([3]))})
    device = wb.find_device("native")
    monkeypatch.setenv("OMP_TOOL_LIBRARIES", "/home/someone/tool.so")
    statuses = []
    for threads in "34":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        statuses.append(wb.tune(kernel, device=device).frame["status"][0])
    assert statuses == ["ok", "wrong"]
    assert "OMP_NUM_THREADS=3" in wb.load()["driver"][0]
    assert not any("someone" in file.read_text() for file in Path("results").iterdir())


def test_variables_that_change_no_result_leave_the_keys(monkeypatch):
    keys = [device.key for device in wb.devices()]
    from_dask = {"MALLOC_TRIM_THRESHOLD_": "65536", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    for name, value in (from_dask | {"POCL_CACHE_DIR": "cache", "OMP_DISPLAY_ENV": "true"}).items():
        monkeypatch.setenv(name, os.environ.get(name, value))
    assert [device.key for device in wb.devices()] == keys


def test_an_untuned_default_falls_back_to_a_work_group_that_launches(twice, each_opencl):
    space = wb.Space(WG=[8, 32, 1 << 20], OTHER=[0, 1])
    body = "y[i] = get_local_size(0) + OTHER;"
    kernel = twice(body, language="opencl", space=space, local_size=lambda WG: WG, default={"WG": 1 << 20, "OTHER": 1})
    with pytest.warns(UserWarning, match="WG=32, OTHER=1.* ran in its place"):
        assert wb.execute(wb.tuned_variant(kernel, device=each_opencl))["y"][0] == 33
    assert wb.execute(kernel, device=each_opencl)["y"][0] == 33
    with pytest.raises(wb.WorkbenchError, match="work-group size"):
        wb.execute(kernel.variant(WG=1 << 20), device=each_opencl)


def test_it_also_falls_back_when_the_driver_refuses_a_size_within_its_limit(write):
    code = "__attribute__((reqd_work_group_size(4, 1, 1))) __kernel void f(__global int *y) { *y = WG; }"
    sizes = {"global_size": 1, "local_size": lambda WG: WG, "space": wb.Space(WG=[2, 4, 8, 16]), "default": {"WG": 16}}
    kernel = wb.Kernel(write("f.cl", code), "f", args={"y": wb.Out(shape=1, dtype=np.int32)}, **sizes)
    with pytest.warns(UserWarning, match="ran in its place"):
        assert wb.execute(kernel, device="cpu")["y"][0] == 4


def test_an_accelerator_is_no_gpu_and_is_used_only_by_name(monkeypatch):
    from workbench.backends.opencl.devices import _kind, cl

    def kind(name):
        return _kind(SimpleNamespace(type=cl.device_type.ACCELERATOR, name=name, platform=SimpleNamespace(name="")))

    assert [kind("Intel(R) FPGA Emulation Device"), kind("Board")] == ["emulated", "accelerator"]
    listed = [wb.Device(each, each, "1", "opencl") for each in ("accelerator", "emulated", "cpu")]
    monkeypatch.setattr(discovery, "devices_of", lambda backend: listed * (backend.name == "opencl"))
    assert [wb.find_device(None, "opencl").kind, wb.find_device("accelerator").kind] == ["cpu", "accelerator"]


def test_a_tls_scheduler_without_settings_is_a_clear_error(twice):
    with pytest.raises(wb.WorkbenchError, match="needs Dask's TLS settings"):
        wb.tune(twice(), client="tls://127.0.0.1:1")


def test_cards_without_a_uuid_are_told_apart(monkeypatch):
    from workbench.backends.opencl import devices

    monkeypatch.setattr(devices, "_query", lambda bus, name, nbytes: bytes(nbytes - 3) + bytes([bus, 0, 0]))
    assert len({devices._card_identity(bus, {"cl_amd_device_attribute_query"}) for bus in (3, 4)}) == 2
    card, names = wb.Device("Card", "gpu", "1", "opencl", address=(0, 0)), set()
    for mask in "01":
        monkeypatch.setenv("ROCR_VISIBLE_DEVICES", mask)
        names |= {_hardware(card), _hardware(replace(card, uuid="pci-03"))}
    assert len(names) == 3


def test_variables_that_libraries_set_on_import_leave_the_device_the_same(monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    before = wb.find_device("native").key
    monkeypatch.setenv("KMP_DUPLICATE_LIB_OK", "True")
    assert wb.find_device("native").key == before
    monkeypatch.setenv("KMP_AFFINITY", "compact")
    assert wb.find_device("native").key != before
