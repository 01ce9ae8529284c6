"""`workbench explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import workbench as wb
from workbench.measuring.statistics import MARGIN
from workbench.present.commands import options

if TYPE_CHECKING:
    from workbench.present.commands.targets import Subject


def explain(
    target: options.Target,
    shape: options.Shapes = None,
    device: options.DeviceName = None,
    config: Annotated[
        str, typer.Option(help="Parameters such as WG=64,VEC=4. The rest are tuned ones or defaults.")
    ] = "",
    builds: Annotated[
        str | None,
        typer.Option(help="Only set the build beside that of these changes, such as VEC=1, or of this source."),
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Only profile it, and print every value.")] = False,
    budget: Annotated[int | None, typer.Option(min=1, help="Configurations to try, if it isn't tuned yet.")] = None,
    margin: Annotated[float, typer.Option(help="Differences within this fraction are the same.")] = MARGIN,
    limit: Annotated[float, typer.Option(help="Seconds for all the changes at one shape.")] = 25.0,
    cold: options.Cold = False,
    store: options.StoreFolder = Path("results"),
    seed: options.Seed = 0,
    timeout: options.Timeout = 10.0,
    scheduler: options.Scheduler = None,
) -> None:
    """Say which parameters matter round the winner, what bounds it, and what to try next. It tunes first if need be."""
    from workbench.cluster.opening import matching_devices
    from workbench.dispatch.tuned import stored_config
    from workbench.kernel.lambdas import checked_shapes, describe
    from workbench.present.commands.targets import find_subjects

    if profile and builds is not None:
        raise wb.WorkbenchError("Give --profile or --builds, not both.")
    subject, given = find_subjects(target, device, scheduler)[0], options.parse_values(config)
    common: dict[str, Any] = {
        "timing": "cold" if cold else "warm",
        "timeout": timeout,
        "store": store,
        "client": scheduler,
    }
    for labels in checked_shapes(subject.shapes(shape), subject.make_kernel):
        kernel = subject.make_kernel(**labels).with_shape(labels)
        found = matching_devices(subject.device, kernel.source.language, scheduler)[0]
        tuned = stored_config(kernel, found, store)
        if tuned is None and not given:
            tuned = _tune(subject, kernel, found, budget, seed=seed, **common)
        variant = kernel.variant(**(tuned or {}) | given).on(found)
        if labels:
            print(f"At {describe(labels)}:")
        if builds is not None:
            print(wb.compare_builds(variant, _changed(variant, builds)))
        elif profile:
            print(wb.profile(variant, **common))
        else:
            print(wb.explain(variant, margin=margin, limit_s=limit, seed=seed, **common))


def _tune(subject: "Subject", kernel: "wb.Kernel", device: "wb.Device", budget: int | None, **more: Any) -> "wb.Config":
    budgets: dict[str, Any] = {"budget": budget} if budget else {"budget": subject.budget, "budget_s": subject.budget_s}
    run = wb.tune(kernel, device=device, **budgets | more)
    print(f"{run!r}\n")
    return run.best


def _changed(variant: "wb.Variant", change: str) -> "wb.Variant":
    from workbench.kernel.language import source_suffixes

    if change.lower().endswith(tuple(source_suffixes())):
        return wb.Variant(variant.kernel.with_source(change), variant.config, variant.device)
    return wb.Variant(
        variant.kernel, variant.kernel.space.require(variant.config | options.parse_values(change)), variant.device
    )
