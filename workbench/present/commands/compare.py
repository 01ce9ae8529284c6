"""`workbench compare`."""

from collections.abc import Callable
from functools import cache, wraps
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
    rev: Annotated[str | None, typer.Option(help="Take a's source from this git revision.")] = None,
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
    from workbench.kernel.lambdas import describe
    from workbench.present.commands.targets import find_subjects

    if not (a or b or rev):
        raise wb.WorkbenchError("Say what differs, with --a and --b or with --rev.")
    subject = find_subjects(target, device, scheduler)[0]
    result = wb.compare(
        _side(subject, a, config, rev, store, scheduler, at_revision=True),
        _side(subject, b, config, rev, store, scheduler, at_revision=False),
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


def _side(
    subject: "Subject",
    side: str,
    shared: str,
    revision: str | None,
    store: Path,
    scheduler: str | None,
    *,
    at_revision: bool,
) -> Callable[..., "wb.Variant"]:
    from workbench.cluster.opening import matching_devices
    from workbench.comparing.revisions import source_at
    from workbench.dispatch.tuned import stored_config

    given = options.parse_values(shared) | ({} if _is_file(side) else options.parse_values(side))

    @cache
    def find_device(language: str) -> wb.Device:
        return matching_devices(subject.device, language, scheduler)[0]

    @wraps(subject.make_kernel)
    def make_variant(**shape: Any) -> wb.Variant:
        kernel = subject.make_kernel(**shape).with_shape(shape)
        device = find_device(kernel.source.language)
        stored = stored_config(kernel, device, store)
        if stored is None and revision:  # it may have been tuned before the edit
            stored = stored_config(kernel.with_source(source_at(kernel.source, revision)), device, store)
        if _is_file(side):
            kernel = kernel.with_source(side)
        if revision and at_revision:
            kernel = kernel.with_source(source_at(kernel.source, revision))
        config = kernel.completed((stored or {}) | given)
        if missing := [name for name in kernel.space.names if name not in config]:
            raise wb.WorkbenchError(
                f"There is no value for {', '.join(missing)}: give --config {missing[0]}=..., or tune this shape first."
            )
        return kernel.variant(**config).on(device)

    return make_variant


def _row(label: str, result: "wb.Comparison | wb.Comparisons") -> tuple[object, ...]:
    times = (result.a_ms, result.b_ms) if isinstance(result, wb.Comparison) else (None, None)
    return (
        label,
        *times,
        f"{result.speedup:.3f}",
        "{:.3f} to {:.3f}".format(*result.interval),
        result.verdict,
    )
