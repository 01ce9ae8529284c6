"""With a real scheduler and `dask worker` processes on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import workbench as wb
from workbench.cluster import connection

PACKAGE = Path(wb.__file__).parent


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def client(scheduler):
    with Client(scheduler, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def workers(client, wait_for):
    @contextmanager
    def start(folder, *environments):
        """Each runs in a folder that has none of the kernels' files."""
        before = set(client.nthreads())
        folder.mkdir(exist_ok=True)
        command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--host", "127.0.0.1"]
        command += ["--no-nanny", "--no-dashboard", "--nthreads", "2", "--local-directory", folder]
        processes = [
            subprocess.Popen(command, cwd=folder, env=os.environ | each, stderr=subprocess.DEVNULL)
            for each in environments
        ]
        try:
            wait_for(lambda: len(set(client.nthreads()) - before) == len(processes))
            yield processes
        finally:
            for process in processes:
                process.kill()
                process.wait()
            wait_for(lambda: set(client.nthreads()) <= before)

    return start


class TestTwoWorkers:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def two(workers, tmp_path_factory):
        with workers(tmp_path_factory.mktemp("workers"), {}, {}) as processes:
            yield processes

    def test_a_sweep_sends_data_once_and_lands_in_the_callers_store(
        self, client, two, twice, write, monkeypatch, wait_for
    ):
        sent = []
        scatter = client.scatter
        monkeypatch.setattr(client, "scatter", lambda data, **how: sent.append(data) or scatter(data, **how))
        write("factor.h", "#define FACTOR (A == 1 ? 3 : 2)\n")
        body = '\n#include "factor.h"\ny[i] = FACTOR * x[i]; if (A == 2) y[1L << 40] = 0;'
        kernels = {n: twice(body, n=n, space=wb.Space(A=[0, 1, 2, 3])) for n in (5, 1003)}
        for file in ("factor.h", "twice.c"):
            Path(file).unlink()

        sweep = wb.sweep(lambda n: kernels[n], [{"n": 5}, {"n": 1003}], client=client)
        assert sweep.frame["status"].tolist() == ["ok", "wrong", "crashed", "ok"] * 2
        assert len(sweep.best) == 2
        assert sorted(type(each).__name__ for each in sent) == ["Source"] + ["ndarray"] * 4
        assert len(wb.load()) == 8
        assert wb.tune(kernels[5]).frame["cached"].all()
        wait_for(lambda: not any(psutil.Process(worker.pid).children() for worker in two))

    def test_two_clients_never_time_one_processor_at_once(self, scheduler, twice, tmp_path):
        body = f"""
            FILE *log = fopen("{tmp_path}/log", "a");
            fputs("(", log), fflush(log), usleep(2000), fputs(")", log), fclose(log);
            y[i] = 2 * x[i] + 0 * A;
        """
        preamble = "#include <stdio.h>\n#include <unistd.h>"
        kernels = [twice(body, preamble=preamble, n=1, space=wb.Space(A=[a, a + 1])) for a in (0, 2)]
        with ThreadPoolExecutor() as threads:
            runs = list(threads.map(lambda kernel: wb.tune(kernel, client=scheduler), kernels))
        assert all(run.best for run in runs)
        assert Path("log").read_text().replace("()", "") == ""

    def test_a_search_resumes_and_takes_a_metric(self, client, twice):
        kernel = twice(space=wb.Space(A=range(30), B=range(3)))
        first = wb.tune(kernel, budget=12, client=client)
        second = wb.tune(kernel, budget=14, client=client, objective=lambda A, B: A + B)
        assert second.configs[:12] == first.configs
        assert second.frame["cached"].tolist() == [True] * 12 + [False] * 2
        assert sum(second.best.values()) == min(sum(config.values()) for config in second.configs)

    def test_a_comparison_runs_on_one_worker(self, client, twice):
        result = wb.compare(twice(), twice(language="opencl"), client=client, limit_s=0.05)
        assert (result.checked, result.clock) == (True, "host")
        with pytest.raises(wb.WorkbenchError, match="It is wrong"):
            wb.compare(twice(), twice("y[i] = 0;"), client=client)

    def test_the_commands_take_a_scheduler(self, scheduler, command):
        common = ["softmax", "--shape", "4x40", "--device", "native", "--scheduler", scheduler]
        status, printed = command("tune", *common, "--budget", 1)
        assert (status, "Best: " in printed) == (0, True), printed
        status, printed = command("compare", *common, "--a", "ISA=plain", "--limit", 0.05, "--margin", 0.99)
        assert (status in (0, 1), "speed-up" in printed) == (True, True), printed

    def test_a_device_that_no_worker_has_is_refused(self, client, twice):
        with pytest.raises(wb.WorkbenchError, match=r"No worker has a matching device.*'abacus'"):
            wb.tune(twice(), client=client, device="abacus")

    def test_a_dead_clients_children_end_and_its_call_resumes(self, client, scheduler, two, write, tmp_path, wait_for):
        script = f'''
            import sys
            import numpy as np
            import workbench as wb

            text = """
            #include <stdio.h>
            #include <unistd.h>
            void k(int *y) {{
                if (STEP == 2 && fopen("{tmp_path}/hang", "r") && fopen("{tmp_path}/hanging", "w")) sleep(9);
                y[0] = 1;
            }}"""
            space = wb.Space(STEP=[0, 1, 2, 3])
            kernel = wb.Kernel(wb.Source.from_text(text, "c"), "k", args={{"y": wb.Out(np.int32([1]))}}, space=space)
            print(wb.tune(kernel, client=sys.argv[1], timeout=2).frame["cached"].tolist())
        '''
        command, hang = [sys.executable, write("script.py", script), scheduler], write("hang", "")
        with subprocess.Popen(command) as doomed:
            wait_for(Path("hanging").exists)
            doomed.kill()
        hang.unlink()
        assert subprocess.check_output(command, text=True).strip() == "[True, True, False, False]"
        wait_for(lambda: not any(psutil.Process(worker.pid).children() for worker in two))


def test_a_killed_worker_loses_only_the_trial_in_flight(client, workers, twice, tmp_path):
    # The kernel's parent is the Dask worker. It is killed once, by the first launch of configuration 2.
    body = f"""
        FILE *log = fopen("{tmp_path}/log", "a");
        fprintf(log, "%d:%d ", A, getppid()), fclose(log);
        if (A == 2 && !unlink("{tmp_path}/armed")) kill(getppid(), SIGKILL), sleep(9);
        y[i] = 2 * x[i];
    """
    preamble = "#include <signal.h>\n#include <stdio.h>\n#include <unistd.h>"
    kernel = twice(body, preamble=preamble, n=1, space=wb.Space(A=range(5)))
    Path("armed").touch()
    with workers(tmp_path / "workers", {}, {}):
        run = wb.tune(kernel, client=client)
    assert run.frame["status"].tolist() == ["ok"] * 5
    launches = [launch.split(":") for launch, _ in itertools.groupby(Path("log").read_text().split())]
    first_seen = list(dict.fromkeys(map(tuple, launches)))
    doomed, survivor = dict.fromkeys(worker for _, worker in launches)
    assert [a for a, worker in first_seen if worker == doomed] == ["0", "1", "2"]
    assert [a for a, worker in first_seen if worker == survivor][:2] == ["2", "3"]


def test_different_devices_are_tuned_apart(client, workers, twice, tmp_path, program):
    calls = []
    kernel = twice(space=wb.Space(A=[0, 1]), flops=lambda A: calls.append(A) or 1)
    with workers(tmp_path / "workers", {"CC": ""}, {"CC": program("cc")}):
        sweep = wb.sweep(lambda n: kernel, [{"n": 1}, {"n": 2}], client=client)
        rules = {name: part.dispatch() for name, part in sweep.by_device.items()}
    run = sweep.runs[0]
    assert len({rule.device.key for rule in rules.values()}) == 2
    assert all(name in wb.export_dispatch(rules, "rule.py").read_text() for name in run.by_device)
    assert sorted(calls) == [0, 1]
    assert run.frame.groupby(["device", "driver"])["best"].agg(["size", "sum"]).values.tolist() == [[2, 1], [2, 1]]
    assert [part.best in kernel.space for part in run.by_device.values()] == [True, True]
    with pytest.raises(wb.WorkbenchError, match="its own winner"):
        _ = run.best


def test_a_worker_with_other_code_is_refused(client, workers, twice, tmp_path):
    other = shutil.copytree(PACKAGE, tmp_path / "other" / "workbench", ignore=shutil.ignore_patterns("__pycache__"))
    with (other / "measuring" / "trial.py").open("a") as file:
        file.write("METHOD_VERSION += 1\n")
    with (
        workers(tmp_path / "workers", {"PYTHONPATH": str(other.parent)}),
        pytest.raises(wb.WorkbenchError, match="another version of kernel-workbench"),
    ):
        wb.tune(twice(), client=client)


def test_no_workers_and_no_scheduler_are_clear_errors(client, twice, command, monkeypatch):
    with pytest.raises(wb.WorkbenchError, match="has no workers"):
        wb.tune(twice(), client=client)
    with pytest.raises(wb.WorkbenchError, match="runs in the caller"):
        wb.compare(twice(), wb.Function(np.ones), client=client)
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        status, printed = command("tune", "softmax", "--scheduler", "tcp://{}:{}".format(*silent.getsockname()))
    assert (status, printed.startswith("workbench: Can't reach a Dask scheduler")) == (2, True), printed
