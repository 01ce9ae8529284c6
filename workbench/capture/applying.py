"""Runs an application with a capture's changes, and measures what they gain."""

import random
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from workbench.capture import running
from workbench.capture.changes import write_for_interposer
from workbench.capture.folder import Log
from workbench.capture.records import Change
from workbench.capture.summary import launches, milliseconds
from workbench.comparing.comparison import Comparison
from workbench.devices.progress import progress_bar
from workbench.kernel.errors import WorkbenchError
from workbench.measuring.statistics import MARGIN, RISK, fewest_pairs, paired_ratio
from workbench.measuring.trial import Clock
from workbench.store.displays import card

_COLUMNS = ["kernel", "launch", "change", "launches", "before_ms", "after_ms", "note"]
_ORDER_SEED = 0


@dataclass(frozen=True, eq=False, repr=False)
class Applied:
    """What `Capture.apply` returns.

    Attributes:
        frame: A row for each change: the `launches` that it was applied to, and a launch's median time `before_ms` and
            `after_ms`. Without `pairs`, the time before is the capture's. `note` says why a change wasn't applied.
        exit_status: The application's, with the changes.
        kernel_time: With `pairs`, the paired comparison of all kernels' device time: a is without the changes.
        wall_time: The same for the time from the application's start to its end.
    """

    frame: pd.DataFrame
    exit_status: int
    kernel_time: Comparison | None = None
    wall_time: Comparison | None = None

    @property
    def sentences(self) -> list[str]:
        """What was applied, and what it gained."""
        used = self.frame[self.frame["launches"] > 0]
        said = [f"{len(used)} of {len(self.frame)} changes were applied, to {launches(used['launches'].sum())}."]
        if self.frame.empty:
            said = ["The capture has no changes, so the application ran as it is."]
        for subject, each in (("Kernel time", self.kernel_time), ("Wall time", self.wall_time)):
            if each:
                words = {"same": f"the same within {each.margin * 100:g} %", "inconclusive": "too noisy to call"}
                said.append(
                    f"{subject} is {words.get(each.verdict, each.verdict)}: {milliseconds(each.a_ms)} without the "
                    f"changes and {milliseconds(each.b_ms)} with them, a speed-up of {each.speedup:.3f} (95 % interval "
                    f"{each.ratio.low:.3f} to {each.ratio.high:.3f}, {len(each.a_samples_ms)} pairs of runs)."
                )
        if len(used) and not self.kernel_time:
            before, after = ((used["launches"] * used[column]).sum() for column in ("before_ms", "after_ms"))
            said.append(
                f"At their medians, these took {milliseconds(before)} in the capture and {milliseconds(after)} now. "
                "Those are single runs: for a verdict, ask for pairs."
            )
        return said + [f"The application's exit status was {self.exit_status}."] * bool(self.exit_status)

    def _repr_html_(self) -> str:
        return card(self.sentences, self.frame)

    def __repr__(self) -> str:
        return "\n".join(self.sentences)


def apply_changes(
    command: list[str],
    variables: Mapping[str, str],
    captured: Log,
    changes: Sequence[Change],
    withheld: Mapping[Change, str],
    *,
    pairs: int,
    progress: bool,
) -> Applied:
    """Runs once with the application's own output, then in silent pairs. `withheld` says why some are left out."""
    if pairs and pairs < fewest_pairs(RISK):
        raise WorkbenchError(f"pairs is {pairs}, but a verdict needs at least {fewest_pairs(RISK)}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        log_folder, changes_folder = Path(temporary, "log"), Path(temporary, "changes")
        write_for_interposer((each for each in changes if each not in withheld), changes_folder)

        def run(*, changed: bool, quiet: bool = True) -> tuple[running.Ending, Log]:
            shutil.rmtree(log_folder, ignore_errors=True)
            settings = {"changes": changes_folder} if changed else {}
            ending = running.run(command, variables, log_folder, quiet=quiet, **settings)
            if quiet and ending.interrupted:
                raise KeyboardInterrupt
            if quiet and ending.exit_status:
                raise WorkbenchError(
                    f"A timed run {'with' if changed else 'without'} the changes ended with the status "
                    f"{ending.exit_status}. Timed runs get no input."
                )
            return ending, Log.read(log_folder)

        ending, first = run(changed=True, quiet=False)
        if not pairs or ending.exit_status or ending.interrupted or not first.times["total_ms"].any():
            return Applied(_frame(changes, withheld, captured, [captured], [first]), ending.exit_status)
        run(changed=False)  # so that both sides find the driver's caches warm
        order = random.Random(_ORDER_SEED)
        runs: dict[bool, list[tuple[running.Ending, Log]]] = {False: [], True: []}
        with progress_bar("apply", pairs, "pairs", shown=progress) as bar:
            for _ in range(pairs):
                for changed in order.sample([False, True], 2):
                    runs[changed].append(run(changed=changed))
                bar.update()
    device = " and ".join(each.name for each in first.devices.values())
    without, with_changes = ([log for _, log in runs[changed]] for changed in (False, True))
    return Applied(
        _frame(changes, withheld, captured, without, with_changes),
        ending.exit_status,
        _compared(
            [[log.times["total_ms"].sum() for log in logs] for logs in (without, with_changes)], device, "device"
        ),
        _compared([[each.wall_ms for each, _ in runs[changed]] for changed in (False, True)], device, "host"),
    )


def _compared(samples_ms: list[list[float]], device: str, clock: Clock) -> Comparison:
    without, with_changes = (tuple(map(float, each)) for each in samples_ms)
    return Comparison(
        ratio=paired_ratio(without, with_changes, RISK),
        margin=MARGIN,
        a="the application",
        b="the application with the changes",
        a_samples_ms=without,
        b_samples_ms=with_changes,
        device=device,
        clock=clock,
        timing="warm",
        checked=True,
    )


def _frame(
    changes: Sequence[Change], withheld: Mapping[Change, str], captured: Log, before: list[Log], after: list[Log]
) -> pd.DataFrame:
    rows, log = [], after[0]
    for change in changes:
        seen = [each.id for each in log.launches.values() if each.key == change.key]
        errors = {each: log.change_errors[each] for each in seen if each in log.change_errors}
        applied = [each for each, error in errors.items() if not error and _was_checked_on(change, log, each)]
        if change in withheld or applied:
            note = withheld.get(change, "")
        elif any(errors.values()):
            note = f"The driver refused it, with the error {min(errors.values())}."
        elif seen:
            note = f"It was checked on another device or driver: {change.device}, {change.driver}."
        else:
            note = "The application didn't make this launch."
        medians = (pd.concat([each.times.reindex(applied) for each in logs])["median_ms"] for logs in (before, after))
        count = int(log.times["launches"][applied].sum())
        kernel = captured.launches[change.launch].kernel if change.launch in captured.launches else change.entry
        rows.append([kernel, change.launch, change.summary, count, *(each.median() for each in medians), note])
    return pd.DataFrame(rows, columns=_COLUMNS)


def _was_checked_on(change: Change, log: Log, launch: str) -> bool:
    return log.devices[log.launches[launch].device].matches(change.device, change.driver)
