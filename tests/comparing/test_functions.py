import sys
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb

QUICK = {"limit_s": 0.05}
X = np.random.default_rng(0).random(100, np.float32)


@pytest.fixture
def sort(fake):
    source = wb.Source.from_text("def sort(x):\n x.sort()\n return 1", "fake")
    return wb.Kernel(source, "sort", args={"x": wb.InOut(X, np.sort(X))})


@pytest.mark.parametrize("closed_over", [False, True])
def test_data_that_a_function_updates_in_place_is_set_back_for_every_call(sort, closed_over):
    own, found_sorted = X.copy(), []

    def in_place(x):
        found_sorted.append(x[0] < x[1] < x[2] < x[3] < x[4])
        x.sort()
        return x

    function = wb.Function((lambda: in_place(own)) if closed_over else in_place)
    assert wb.compare(function, sort, **QUICK).checked
    assert len(found_sorted) > 16 and not any(found_sorted)
    assert (own == X).all()


def test_a_function_that_goes_wrong_while_it_is_timed_is_refused(sort):
    calls = []
    with pytest.raises(wb.WorkbenchError, match="It is wrong"):
        wb.compare(wb.Function(lambda x: calls.append(0) or np.sort(x) * (len(calls) < 10)), sort, **QUICK)


def test_every_call_of_a_library_that_queues_its_work_is_waited_for(sort, monkeypatch):
    queued, depths = [], []

    class Queued:
        def __array__(self, **_):
            return np.sort(X)

    def wait(_):
        depths.append(len(queued))
        queued.clear()

    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(block_until_ready=wait))
    assert wb.compare(wb.Function(lambda: queued.append(0) or Queued()), sort, **QUICK).checked
    assert max(depths) == 1 and sum(depths) > 16


def test_pytorch_on_a_gpu_is_waited_for_and_set_back(gpu):
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).random(1 << 25, np.float32)
    tensor, pending = torch.tensor(x, device="cuda"), []
    source = wb.Source.from_text("__kernel void k(__global float4 *x) { x[get_global_id(0)] *= 2; }", "opencl")
    kernel = wb.Kernel(source, "k", args={"x": wb.InOut(x, 2 * x)}, global_size=x.size // 4, local_size=256)

    def double():
        pending.append(not torch.cuda.current_stream().query())
        return tensor.mul_(2)

    on_host = wb.compare(wb.Function(double), wb.Function(lambda: 2 * x[:8], read=lambda _: 2 * x), limit_s=0.1)
    assert on_host.clock == "host" and not any(pending[6:-1])
    on_device = wb.compare(wb.Function(double), kernel, device=gpu, limit_s=0.1)
    assert (on_device.clock, on_device.checked) == ("device", True)

    stream = torch.cuda.Stream()

    def on_another_stream():
        with torch.cuda.stream(stream):
            return tensor * 2

    def read(result):
        stream.synchronize()
        return result

    assert wb.compare(wb.Function(on_another_stream, read=read), kernel, device=gpu, limit_s=0.1).clock == "host"
