"""Capturing an application's launches, and what can be done with a capture."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, cast

import pandas as pd
from numpy.typing import DTypeLike

from workbench.capture import running
from workbench.capture.applying import Applied, apply_changes
from workbench.capture.changes import change_of, read_changes, save_change
from workbench.capture.folder import Log, read_manifest
from workbench.capture.kernels import CapturedLaunch, with_parameters
from workbench.capture.original import timeout_for
from workbench.capture.programs import edited_headers, read_program
from workbench.capture.recording import record
from workbench.capture.records import Change, Disguise, Manifest, Program
from workbench.capture.summary import NO_LAUNCHES, REASONS, UNFINISHED, listed, summary
from workbench.capture.tuning import COLUMNS as TUNING_COLUMNS
from workbench.capture.tuning import tune_launch
from workbench.comparing.compare import compare
from workbench.comparing.comparison import Comparison
from workbench.devices.discovery import devices_for, find_device
from workbench.devices.pool import DevicePool
from workbench.devices.progress import progress_bar
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError, listing_options
from workbench.kernel.kernel import Code, Kernel, Variant, as_variant
from workbench.kernel.planning import Planner
from workbench.kernel.source import FilePath
from workbench.measuring.trial import Failure
from workbench.store.displays import card
from workbench.store.store import DEFAULT_STORE

DEFAULT_MAX_GB = 20.0
_SHORTEST_ID = 6
_NAMES_LISTED = 12


@listing_options
def capture(
    command: running.Command,
    *,
    out: FilePath = "captured",
    kernel: str = "*",
    as_gpu: bool = False,
    max_gb: float = DEFAULT_MAX_GB,
    from_source: bool = False,
    hide_usm: bool = False,
    env: Mapping[str, str] | None = None,
) -> "Capture":
    """Runs an unmodified OpenCL application, times every launch, and keeps each distinct one so that it can be tuned.

    The folder then holds the application's data and kernel sources. If the application fails, what was captured up to
    then is returned, with its `exit_status`.

    Args:
        command: The program and its arguments, such as `[sys.executable, "infer.py"]`.
        out: The folder to write. A capture that is there is replaced, but its changes are kept.
        kernel: A pattern, such as "softmax*". Other kernels are timed, but not kept.
        as_gpu: Show the CPU as a GPU, to an application that accepts only GPUs.
        max_gb: The most memory to store. Past it, launches are timed, but not kept.
        from_source: Refuse binaries whose source is unknown, so that an application's cache falls back to the source.
        hide_usm: Hide Intel's unified shared memory, so that an application that can use buffers does.
        env: Further environment variables for the application.
    """
    if not (isinstance(max_gb, Real) and 0 <= max_gb < 1e9):
        raise WorkbenchError(f"max_gb is {max_gb!r}; it must be a number of gigabytes from 0 up.")
    if not (isinstance(kernel, str) and kernel):
        raise WorkbenchError(f'kernel is {kernel!r}; it must be a pattern such as "softmax*".')
    disguise = Disguise(bool(as_gpu), bool(hide_usm), bool(from_source))
    manifest = Manifest(kernel=kernel, max_bytes=round(max_gb * 1e9), disguise=disguise)
    words, folder = running.checked_command(command, env), Path(out).expanduser()
    if record(words, running.environment(disguise, env), folder, manifest).interrupted:
        raise Interrupted(f"Stopped: what was captured is in '{out}'.")
    return Capture(folder)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the application, and its capture is complete up to there."""


class Capture:
    """The launches of an application, as `wb.capture` wrote them, on this machine or another.

    Methods take a launch as a pattern for its kernel's name, or as its id from the column `launch`. Of several that
    match, they take the one that took the most time. Their `device` is by default the captured one if it is here.

    Args:
        folder: The capture's folder.

    Attributes:
        folder: The same, as an absolute path.
        exit_status: The application's, as a shell gives it.
    """

    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._manifest = read_manifest(self.folder)
        self.exit_status = self._manifest.exit_status
        self._log = Log.read(self.folder)
        self._programs: dict[str, tuple[str, Program]] = {}

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each distinct launch, the costliest first.

        The columns are `kernel`, `launches`, `total_ms`, `share` (of all kernel time, from 0 to 1), `median_ms`,
        `global_size`, `local_size`, `global_offset`, `replayable`, `reason` (if not), `launch`, `program` and `device`.
        """
        times = self._log.times
        launches = [self._log.launches[each] for each in times.index]
        reasons = [self._reason(each) for each in times.index]
        columns = {
            "kernel": [each.kernel for each in launches],
            "launches": times["launches"].to_numpy(),
            "total_ms": times["total_ms"].to_numpy(),
            "share": times["total_ms"].to_numpy() / (times["total_ms"].sum() or 1),
            "median_ms": times["median_ms"].to_numpy(),
            **{
                name: [getattr(each, name) for each in launches]
                for name in ("global_size", "local_size", "global_offset")
            },
            "replayable": pd.Series([not each for each in reasons], dtype=bool),
            "reason": reasons,
            "launch": list(times.index),
            "program": [each.program for each in launches],
            "device": [self._log.devices[each.device].name for each in launches],
        }
        return pd.DataFrame(columns)

    @property
    def nbytes(self) -> int:
        """The size of the folder's files."""
        return sum(file.stat().st_size for file in self.folder.glob("*/*") if file.is_file())

    @property
    def changes(self) -> pd.DataFrame:
        """What `apply` would apply: a row for each change that `tune` or `keep` kept."""
        rows = [
            (each.entry, each.launch, each.summary, each.speedup, each.device) for each in read_changes(self.folder)
        ]
        return pd.DataFrame(rows, columns=["kernel", "launch", "change", "speedup", "device"])

    def kernel(
        self,
        launch: str = "*",
        *,
        device: str | Device | None = None,
        parameters: Mapping[str, Iterable[Any]] | None = None,
        dtypes: Mapping[str, DTypeLike] | None = None,
    ) -> Kernel:
        """Returns a launch as a kernel, whose default and reference are the application's own launch and result.

        The parameters `LOCAL_X`, `LOCAL_Y` and `LOCAL_Z` run over the legal work-group sizes; 0 is the driver's choice.

        Args:
            launch: A pattern or an id.
            device: Where the application's own launch is run, to check others against on further inputs.
            parameters: Macros of the source or of its options, each with values to try. The first is the default.
            dtypes: Types for buffers by name, where the signature's are only bytes, as in `{"dst": np.float32}`.
        """
        found = self._find(launch)
        kernel = self._captured(found).kernel(self.device(found, device), self._timeout_s(found), dtypes or {})
        return with_parameters(kernel, parameters) if parameters else kernel

    def source(self, launch: str = "*") -> str:
        """Returns the code of a launch's program, to edit and pass to `Kernel.with_source`."""
        return self._captured(self._find(launch)).text

    def device(self, launch: str = "*", wanted: str | Device | None = None) -> Device:
        """Returns the `wanted` device, or else the one that a launch was captured on, or else the default one.

        It has the settings that `as_gpu` gave it, so pass it to `wb.tune` and `wb.compare`.
        """
        if wanted is None:
            captured = self._log.devices[self._log.launches[self._find(launch)].device]
            here = devices_for("opencl")
            wanted = next((each for each in here if captured.matches(each.model, each.driver)), None)
        return running.as_shown(find_device(wanted, "opencl"), self._manifest.disguise)

    def replay(self, launch: str = "*", *, device: str | Device | None = None, progress: bool = True) -> pd.DataFrame:
        """Runs every launch that matches again, and checks it against what the application got.

        Returns their rows of `frame`, with a `status` such as "ok", "wrong" or "not replayable", and a `message`.
        """
        rows, results = self._matching(launch), []
        with DevicePool() as pool, progress_bar("replay", len(rows), "launches", shown=progress) as bar:
            for each, reason in zip(rows["launch"], rows["reason"], strict=True):
                results.append(("not replayable", reason) if reason else self._replay(each, device, pool))
                bar.update()
        return rows.assign(status=[status for status, _ in results], message=[message for _, message in results])

    def tune(
        self,
        launch: str = "*",
        *,
        top: int = 5,
        budget: int | None = 24,
        budget_s: float | None = None,
        parameters: Mapping[str, Iterable[Any]] | None = None,
        source: Code | None = None,
        device: str | Device | None = None,
        store: FilePath | None = DEFAULT_STORE,
        limit_s: float = 1.5,
        **options: Any,
    ) -> pd.DataFrame:
        """Tunes the costliest launches, and keeps each winner that a paired comparison finds faster.

        Args:
            launch: A pattern or an id.
            top: How many launches to tune. Those with nothing to vary are listed, but don't count.
            budget: Configurations to try for each. None tries all.
            budget_s: Seconds to search for each.
            parameters: As for `kernel`.
            source: An edited source to tune in place of the captured one.
            device: As for `wb.tune`.
            store: The results folder, or None.
            limit_s: Seconds for each comparison.
            **options: Further options of `wb.tune`.

        Returns:
            A row for each launch, with the best `change`, its `speedup` and `verdict`, and whether it was `kept`.
        """
        rows: list[dict[str, Any]] = []
        options |= {"budget": budget, "budget_s": budget_s, "store": store}
        for found in self._replayable(launch).itertuples():
            if sum("tried" in row for row in rows) >= top or len(rows) >= 4 * top:
                break
            row = {"kernel": found.kernel, "launch": found.launch, "share": found.share}
            row |= {"change": "", "verdict": "", "kept": False, "note": ""}
            captured, chosen = self._captured(found.launch), self.device(found.launch, device)
            if captured.record.required_size and not (parameters or source):
                rows.append(row | {"note": "The source requires its work-group size."})
                continue
            own = self.kernel(found.launch, device=chosen)
            kernel = own.with_source(source) if source else own
            kernel = with_parameters(kernel, parameters) if parameters else kernel
            settings = {"timeout": self._timeout_s(found.launch)} | options
            result, change = tune_launch(captured, own, kernel, chosen, settings, limit_s)
            if change and not any(_outdoes(each, change) for each in read_changes(self.folder)):
                save_change(self.folder, change)
                result["kept"] = True
            elif change:
                result["note"] = "An earlier change is at least as fast, and stays."
            rows.append(row | result)
        return pd.DataFrame(rows, columns=TUNING_COLUMNS)

    def keep(
        self, variant: Variant | Kernel, *, device: str | Device | None = None, limit_s: float = 2.5
    ) -> Comparison:
        """Checks a variant of a captured kernel, and keeps it for `apply`, whether or not it is faster.

        Args:
            variant: With other sizes, defines, flags or source than the application's, but the same arguments.
            device: Where to check it. It is applied only on that model of device, with that driver.
            limit_s: As for `wb.compare`.

        Returns:
            The comparison of the application's own launch, a, with the variant, b.
        """
        variant = as_variant(variant)
        if (found := variant.kernel.shape.get("launch")) not in self._log.launches:
            raise WorkbenchError(f"{variant.label} is not from this capture. Start from capture.kernel(...).")
        chosen = self.device(found, device or variant.device)
        own = self.kernel(found, device=chosen).variant()
        change = change_of(self._captured(found), own, variant, chosen)
        comparison = compare(own, variant.on(chosen), device=chosen, limit_s=limit_s, timeout=self._timeout_s(found))
        save_change(self.folder, replace(change, speedup=comparison.speedup))
        return cast(Comparison, comparison)

    def apply(
        self, command: running.Command, *, pairs: int = 0, env: Mapping[str, str] | None = None, progress: bool = True
    ) -> Applied:
        """Runs the application with the kept changes. Each applies only to the very launch that it was checked on.

        Args:
            command: The program and its arguments.
            pairs: Then also run it this many times with and without the changes, in random order and with its output
                hidden, for a verdict. It takes at least 6.
            env: Further environment variables for the application.
            progress: Show a bar over the pairs.
        """
        if not (isinstance(pairs, int) and pairs >= 0):
            raise WorkbenchError(f"pairs is {pairs!r}; it must be a whole number from 0 up.")
        words, changes = running.checked_command(command, env), read_changes(self.folder)
        withheld = {each: reason for each in changes if (reason := self._why_withheld(each))}
        variables = running.environment(self._manifest.disguise, env)
        return apply_changes(words, variables, self._log, changes, withheld, pairs=pairs, progress=progress)

    @property
    def sentences(self) -> list[str]:
        """What was captured, what was left out, and that the folder holds the application's data."""
        return summary(self.frame, self.exit_status, self.folder.name, self.nbytes)

    def _repr_html_(self) -> str:
        shown = ["kernel", "launches", "total_ms", "share", "global_size", "local_size", "launch"]
        return card(self.sentences, self.frame[shown].head(10))

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

    def _matching(self, launch: str) -> pd.DataFrame:
        if not isinstance(launch, str):
            raise WorkbenchError(f'A launch is named by a pattern such as "softmax*" or by its id, not {launch!r}.')
        frame = self.frame
        if frame.empty:
            raise WorkbenchError(f"'{self.folder}' has no launches. {NO_LAUNCHES}")
        names = [name for name in frame["kernel"].unique() if fnmatchcase(name, launch)]
        chosen = frame["kernel"].isin(names)
        if not names and len(launch) >= _SHORTEST_ID:
            chosen = frame["launch"].str.startswith(launch)
        if not chosen.any():
            known = listed(frame["kernel"].unique(), _NAMES_LISTED)
            raise WorkbenchError(f"No captured kernel matches '{launch}'. A * stands for any text. There are {known}.")
        return frame[chosen]

    def _replayable(self, launch: str) -> pd.DataFrame:
        rows = self._matching(launch)
        if not rows["replayable"].any():
            raise WorkbenchError(f"{rows['kernel'].iloc[0]} can't be replayed. {rows['reason'].iloc[0]}")
        return rows[rows["replayable"]]

    def _find(self, launch: str) -> str:
        if isinstance(launch, str) and launch in self._log.launches and not self._reason(launch):
            return launch
        return str(self._replayable(launch)["launch"].iloc[0])

    def _reason(self, launch: str) -> str:
        if launch in self._log.memory:
            return self._captured(launch).obstacle
        return REASONS.get(self._log.left_out.get(launch, ""), UNFINISHED)

    def _captured(self, launch: str) -> CapturedLaunch:
        record = self._log.launches[launch]
        if record.program not in self._programs:
            self._programs[record.program] = read_program(self.folder, record.program, self._log.devices[record.device])
        return CapturedLaunch(self.folder, record, self._log.memory[launch], *self._programs[record.program])

    def _timeout_s(self, launch: str) -> float:
        return timeout_for(self._log.times["median_ms"][launch])

    def _replay(self, launch: str, wanted: str | Device | None, pool: DevicePool) -> tuple[str, str]:
        device = self.device(launch, wanted)
        kernel = self.kernel(launch, device=device)
        try:
            pool.session(device, self._timeout_s(launch)).check(Planner().job(kernel.variant()))
        except Failure as failure:
            return failure.status, str(failure)
        except WorkbenchError as error:
            return "unchecked", str(error)
        return "ok", "" if kernel.reference else "It wrote nothing."

    def _why_withheld(self, change: Change) -> str:
        kept = (each for each in self._log.launches.values() if each.key == change.key and each.id in self._log.memory)
        if not (launch := next(kept, None)) or len(launch.arguments) != len(change.local_bytes):
            return "Its launch is no longer in the capture."
        program = self._captured(launch.id).program
        if edited := edited_headers(program):
            return f"The header {edited[0]} has changed since the capture."
        return "" if change.program == program.digest else "Its headers have changed since it was checked."


def _outdoes(earlier: Change, new: Change) -> bool:
    same_place = (earlier.key, earlier.device, earlier.driver, earlier.program)
    rival = same_place == (new.key, new.device, new.driver, new.program) and earlier.summary != new.summary
    return rival and earlier.speedup >= new.speedup
