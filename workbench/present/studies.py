"""Runs the steps of a notebook's study, and puts their results beside the recorded ones."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from workbench.devices.discovery import devices_for, find_device
from workbench.devices.pool import DevicePool
from workbench.devices.progress import progress_bar
from workbench.kernel.device import Device
from workbench.operators.catalog import as_live, call_step
from workbench.present.findings import Findings
from workbench.scoreboard.recordings import recorded
from workbench.store.frames import concat


class Study:
    """Measures a study's steps on this machine, and joins each result with the recorded run of the same step.

    In a notebook it shows itself as a table of those runs, with their devices, drivers and dates.

    Args:
        name: The bundled operator whose recorded runs to use, or "scoreboard".
        device: As for `tune`. If it is "gpu" and there is none, nothing is measured and the recorded rows are shown.
        language: The language that the study's kernels need. A device that can't run it gives way to one that can.

    Attributes:
        device: The device that is measured, or None.
        recorded: The recorded tables, by name.
    """

    def __init__(self, name: str, device: str | Device | None = None, *, language: str | None = None) -> None:
        self.recorded = recorded(name)
        self.device: Device | None = None
        if not (device == "gpu" and self.recorded and not any(each.is_gpu for each in devices_for(None))):
            self.device = find_device(device)
            if language not in (None, self.device.language):
                self.device = find_device(None, language)

    def measure(
        self,
        table: str,
        step: Callable[..., pd.DataFrame | Iterable[pd.DataFrame]],
        cases: Iterable[Mapping[str, Any]] = ({},),
    ) -> pd.DataFrame:
        """Calls `step` for each case, and returns its rows followed by the recorded ones.

        The column `origin` reads "live: <device>" or "recorded: <device>".

        Args:
            table: The name of the recorded table.
            step: Gets a case's keys as keywords, and returns a frame or yields frames. It also gets `device`, and
                `pool` for `client=`, if it names them.
            cases: Dicts, such as shapes.
        """
        live: list[pd.DataFrame] = []
        cases = list(cases) if self.device else []
        with DevicePool() as pool, progress_bar(table, len(cases), "cases") as bar:
            for case in cases:
                live += map(as_live, call_step(step, case, {"device": self.device, "pool": pool}))
                bar.update()
        return concat([*live, *([self.recorded[table]] if table in self.recorded else [])])

    def _repr_html_(self) -> str:
        runs = [("live", self.device.model, self.device.driver, "this run")] if self.device else []
        if self.recorded:
            rows = pd.concat([each[["device", "driver", "recorded_on"]] for each in self.recorded.values()])
            for name, each in rows.groupby("device", sort=False):
                drivers, days = (", ".join(sorted(set(each[key].dropna()))) for key in ("driver", "recorded_on"))
                runs.append(("recorded", str(name), drivers or "not recorded", days))
        sentence = "Live results are measured on this machine. Recorded ones come with the package."
        if self.device is None:
            sentence += " This machine has no GPU, so only recorded results are shown."
        return Findings((sentence,), table=pd.DataFrame(runs, columns=["Results", "Device", "Driver", "Date"])).html
