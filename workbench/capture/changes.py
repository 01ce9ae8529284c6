"""The changes that `apply` makes: from a checked variant, to the capture's folder, to the interposer."""

import struct
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from workbench.capture.folder import damaged, read_record, write_record
from workbench.capture.kernels import CapturedLaunch
from workbench.capture.options import is_safe
from workbench.capture.records import Change
from workbench.kernel.defines import split_defines, with_replaced_definitions
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Variant
from workbench.kernel.keys import key_of
from workbench.kernel.plan import Build, Job, Plan, Role, Slot
from workbench.kernel.planning import Planner


def change_of(launch: CapturedLaunch, own: Variant, variant: Variant, device: Device) -> Change:
    """Describes how `variant` differs from the application's `own` launch, if that can be applied."""
    planner = Planner()
    before, after = planner.job(own), planner.job(variant)
    _require_same_arguments(before.plan, after.plan, variant)
    (call,), build = after.plan.calls, after.build
    flags = split_defines(build.flags)[1]
    for flag in (flag for flag in flags if not is_safe(flag)):
        raise WorkbenchError(f"The flag {flag} can't be applied. Only -D, -U, -O, -g, -w, -Werror and -cl-... can.")
    rebuilt = (build.key, call.entry) != (before.build.key, launch.record.kernel)
    return Change(
        launch=launch.record.id,
        key=launch.record.key,
        program=launch.program.digest,
        device=device.model,
        driver=device.driver,
        summary=_summary(before, after),
        speedup=1.0,
        entry=call.entry,
        flags=flags,
        source=_text_of(build) if rebuilt else "",
        global_size=call.global_size,
        local_size=call.local_size,
        global_offset=call.global_offset,
        local_bytes=tuple(slot.nbytes * (slot.role is Role.LOCAL) for slot in after.plan.slots),
    )


def save_change(folder: Path, change: Change) -> None:
    """It replaces an earlier change to the same launch on the same device."""
    write_record(change, folder / "changes" / f"{change.key}-{key_of(change.device, change.driver)[:8]}.json")


def read_changes(folder: Path) -> list[Change]:
    changes = []
    for file in sorted(folder.glob("changes/*.json")):
        changes.append(change := read_record(Change, file))
        if not all(map(is_safe, change.flags)):
            raise damaged(file, "it has an option that is never passed to a driver")
    return changes


def write_for_interposer(changes: Iterable[Change], folder: Path) -> None:
    """Writes the files that the interposer's changes.h describes."""
    folder.mkdir()
    for change in changes:
        sizes = (change.global_size, change.local_size, change.global_offset)
        numbers = [len(change.global_size), *(size for each in sizes for size in (*(each or ()), 0, 0, 0)[:3])]
        numbers += change.local_bytes
        strings = (f"{change.device}\n{change.driver};", change.entry, " ".join(change.flags), change.source)
        text = "".join(f"{each}\0" for each in strings).encode(errors="replace")
        number = len(list(folder.glob(f"{change.key}-*")))
        (folder / f"{change.key}-{number}").write_bytes(struct.pack(f"{len(numbers)}N", *numbers) + text)


def _require_same_arguments(own: Plan, plan: Plan, variant: Variant) -> None:
    def essence(slot: Slot) -> tuple[Any, ...]:
        if slot.role is Role.LOCAL:
            return (slot.role,)
        content = slot.expect or slot.content
        return slot.scalar, slot.place, slot.image, slot.sampler, content and content.digest

    if len(plan.calls) != 1 or plan.calls[0].slots != own.calls[0].slots:
        raise WorkbenchError(f"{variant.label} can't be applied: it must be one launch, with the captured arguments.")
    for slot, other in zip(own.slots, plan.slots, strict=False):
        if essence(slot) != essence(other):
            raise WorkbenchError(
                f"{variant.label} can't be applied: its argument '{other.name}' is not the captured one. "
                "The application passes its own arguments, so only sizes, defines, flags and the source can change."
            )
    if not plan.checked:
        raise WorkbenchError(f"{variant.label} can't be applied: the launch wrote nothing, so nothing can be checked.")


def _text_of(build: Build) -> str:
    defines = "".join(f"#define {head} {value}\n" for head, value in (*build.defines, *split_defines(build.flags)[0]))
    return defines + with_replaced_definitions(build.source.text, build.source.text.split("\n"), build.replacing)


def _summary(before: Job, after: Job) -> str:
    def text(sizes: tuple[int, ...] | None) -> str:
        return "x".join(map(str, sizes)) if sizes else "none"

    sizes = zip(*(astuple(job.plan.calls[0])[2:] for job in (before, after)), strict=True)
    roles = ("global size", "local size", "global offset")
    parts = [f"{role} {text(old)} to {text(new)}" for role, (old, new) in zip(roles, sizes, strict=True) if old != new]
    parts += (f"{head}={value}" for head, value in after.build.defines)
    parts += (flag for flag in after.build.flags if flag not in before.build.flags)
    parts += ["edited source"] * (after.build.source.digest != before.build.source.digest)
    return ", ".join(parts) or "none"
