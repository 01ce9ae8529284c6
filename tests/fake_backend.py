"""A whole back end, added from outside the package. Its kernels are Python, and return their own time.

A kernel gets its arrays flat and its defines as globals. `MACHINE` is a dict that all kernels in one worker share.
"""

import re

import numpy as np

import workbench as wb
from workbench.backends.backend import Backend
from workbench.backends.host_memory import HostBuffer
from workbench.kernel.plan import Built
from workbench.measuring.trial import Failure

MACHINE = {}


class FakeDriver:
    can_repeat = False
    first_launch_grace_s = 0.0

    def __init__(self):
        self._programs = {}

    def build(self, build):
        defines = "".join(f"{name} = {value}\n" for name, value in build.defines)
        text = defines + re.sub(r"^//.*", "", build.source.text, flags=re.MULTILINE)
        try:
            compile(text, build.source.name, "exec")
        except SyntaxError as error:
            raise Failure("build_error", str(error)) from None
        return Built(text.encode())

    def load(self, build, built):
        self._programs[build.key] = {"MACHINE": MACHINE, "np": np, "SLOW": 2.0, "QUICK": 1.0}
        exec(built.binary, self._programs[build.key])

    def inspect(self, build, entries):
        return wb.Inspection(build_log="", code=self.build(build).binary.decode(), resources={})

    def allocate(self, slot, guard_bytes):
        return HostBuffer(slot.nbytes, guard_bytes)

    def bind(self, plan, buffers):
        values = [
            buffer.inner.view(slot.dtype) if buffer else np.frombuffer(slot.scalar, slot.dtype)[0]
            for slot, buffer in zip(plan.slots, buffers, strict=True)
        ]
        calls = [(self._programs[plan.build_key][call.entry], [values[i] for i in call.slots]) for call in plan.calls]
        return lambda clock, repeats: float(sum(entry(*arguments) for entry, arguments in calls))

    def prepare(self):
        pass

    def poison_working_memory(self, byte):
        pass

    def evict_caches(self):
        pass


class Fake(Backend):
    name = "fake"
    title = "Fake"
    suffixes = (".fake",)
    kinds = ("fake",)
    has_device_clock = True
    has_static_variables = True
    install_advice = "There is no fake device."

    def list_devices(self):
        return [wb.Device("Make-believe", "fake", "1.0", language="fake", max_buffer_bytes=1 << 30)]

    def open(self, device):
        return FakeDriver()


BACKEND = Fake()
