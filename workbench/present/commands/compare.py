"""`workbench compare`."""

from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import workbench as wb
from workbench.kernel.language import source_suffixes
from workbench.measuring.statistics import MARGIN
from workbench.present.commands import options
from workbench.present.commands.tables import markdown_table, markdown_text, print_table

if TYPE_CHECKING:
    from workbench.present.commands.targets import Subject

REGRESSION_STATUS = 1
_SIDE = "a configuration such as WG=64,VEC=4, or a source file in place of the kernel's own."
_HEADINGS = ("shape", "a (ms)", "b (ms)", "speed-up", "95 % interval", "b is")


def compare(
    target: options.Target,
    a: Annotated[str, typer.Option("--a", help=f"Before: {_SIDE}")] = "",
    b: Annotated[str, typer.Option("--b", help=f"After: {_SIDE}")] = "",
    rev: Annotated[str | None, typer.Option(help="Take a, Python and sources, from this git revision.")] = None,
    config: Annotated[str, typer.Option(help="Parameters for both sides. The rest are tuned ones or defaults.")] = "",
    shape: options.Shapes = None,
    device: options.DeviceName = None,
    margin: Annotated[float, typer.Option(help="Differences within this fraction are the same.")] = MARGIN,
    limit: Annotated[float, typer.Option(help="Seconds of sampling at each shape.")] = 2.5,
    markdown: Annotated[Path | None, typer.Option(help="Also write the table here, for a pull request.")] = None,
    cold: options.Cold = False,
    store: options.StoreFolder = Path("results"),
    seed: options.Seed = 0,
    timeout: options.Timeout = 10.0,
    scheduler: options.Scheduler = None,
) -> None:
    """Time b against a. Exits with 1 if b is slower at any shape, and with 2 if either side is wrong."""
    from workbench.cluster.opening import matching_devices
    from workbench.dispatch.tuned import stored_config
    from workbench.kernel.lambdas import describe
    from workbench.present.commands.targets import at_revision, find_subjects

    if not (a or b or rev):
        raise wb.WorkbenchError("Say what differs, with --a and --b or with --rev.")
    subject = find_subjects(target, device, scheduler)[0]

    @cache
    def find_device(language: str) -> wb.Device:
        return matching_devices(subject.device, language, scheduler)[0]

    def find_tuned(kernel: wb.Kernel) -> tuple[wb.Device, dict[str, Any] | None]:
        found = find_device(kernel.source.language)
        return found, stored_config(kernel, found, store)

    make_before = at_revision(subject, target, rev, a if _is_file(a) else None) if rev else subject.make_kernel
    before, after = _sides(subject, make_before, (a, b), config, find_tuned)
    result = wb.compare(
        before,
        after,
        shapes=subject.shapes(shape),
        margin=margin,
        limit_s=limit,
        timing="cold" if cold else "warm",
        seed=seed,
        timeout=timeout,
        client=scheduler,
    )
    assert isinstance(result, wb.Comparisons)
    rows = [_row(describe(one.shape) or "default", one) for one in result.each]
    if len(rows) > 1:
        rows.append(_row("geometric mean", result))
    first = result.each[0]
    notes = [
        f"a: {first.a}{_origin(a)}{f' at {rev}' if rev else ''}",
        f"b: {first.b}{_origin(b)}",
        f"{first.device}; {first.clock} clock, {first.timing}; margin {margin * 100:g} %"
        + ("" if all(one.checked for one in result.each) else "; unchecked"),
    ]
    print(*notes, sep="\n")
    print_table(_HEADINGS, rows)
    if markdown:
        listed = "".join(f"- {markdown_text(note)}\n" for note in notes)
        markdown.write_text(f"{markdown_table(_HEADINGS, rows)}\n{listed}", encoding="utf-8")
    if any(one.verdict == "slower" for one in result.each):
        raise typer.Exit(REGRESSION_STATUS)


def _is_file(side: str) -> bool:
    return side.lower().endswith(tuple(source_suffixes()))


def _origin(side: str) -> str:
    return f" from {side}" if _is_file(side) else ""


def _sides(
    subject: "Subject", make_before: Callable[..., "wb.Kernel"], sides: tuple[str, str], shared: str, find_tuned: Any
) -> list[Callable[..., "wb.Variant"]]:
    """Returns a function from a shape to a variant, for a and for b."""

    def make_variant(position: int, /, **shape: Any) -> wb.Variant:
        side = sides[position]
        after = subject.make_kernel(**shape).with_shape(shape)
        before = after if make_before is subject.make_kernel else make_before(**shape).with_shape(shape)
        kernel, other = (before, after) if position == 0 else (after, before)
        device, stored = find_tuned(after)
        stored = stored or find_tuned(before)[1] or {}  # it may have been tuned before the edit
        # A default that the change itself moved is what is being compared, so no tuned value may hide it.
        old, new = before.completed({}), after.completed({})
        stored = {name: value for name, value in stored.items() if old.get(name, value) == new.get(name, value)}
        stored = {name: value for name, value in stored.items() if value in kernel.space.values.get(name, ())}
        given = options.parse_values(shared) | ({} if _is_file(side) else options.parse_values(side))
        only_other = set(other.space.names) - set(kernel.space.names)
        config = kernel.completed(stored | {name: value for name, value in given.items() if name not in only_other})
        if missing := [name for name in kernel.space.names if name not in config]:
            raise wb.WorkbenchError(
                f"There is no value for {', '.join(missing)}: give --config {missing[0]}=..., or tune this shape first."
            )
        if _is_file(side) and (position == 1 or before is after):  # at a revision, a has its file already
            kernel = kernel.with_source(side)
        return kernel.variant(**config).on(device)

    return [wraps(subject.make_kernel)(partial(make_variant, position)) for position in (0, 1)]


def _row(label: str, result: "wb.Comparison | wb.Comparisons") -> tuple[object, ...]:
    times = (result.a_ms, result.b_ms) if isinstance(result, wb.Comparison) else (None, None)
    return (
        label,
        *times,
        f"{result.speedup:.3f}",
        "{:.3f} to {:.3f}".format(*result.interval),
        result.verdict,
    )
