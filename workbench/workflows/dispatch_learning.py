"""From a sweep to a dispatch rule and its losses."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.model.dispatch.formulas import Shape
from workbench.model.dispatch.guards import Guards
from workbench.model.dispatch.rule import Rule
from workbench.model.dispatch.shapes import flat, shape_types, typed
from workbench.model.dispatch.tree import fit_tree
from workbench.model.dispatch.validation import held_out_slowdowns
from workbench.model.errors import WorkbenchError
from workbench.model.kernel import Kernel, describe
from workbench.model.lambdas import named_parameters
from workbench.model.space import Config
from workbench.workflows.dispatch import FIXED, TREE, Dispatch, with_defaults
from workbench.workflows.dispatch_candidates import (
    candidates,
    key,
    probe_spaces,
    slowdowns_of,
    time_at_each,
    wrong_anywhere,
)
from workbench.workflows.run import Run
from workbench.workflows.tune_options import TuneOptions


def learn_dispatch(
    runs: Sequence[Run],
    shapes: Sequence[Shape],
    make_kernel: Callable[..., Kernel],
    options: TuneOptions,
    baselines: Mapping[str, Callable[..., Config]],
    legal: Callable[..., Any] | None,
    max_leaves: int,
) -> Dispatch:
    swept_keys = tuple(dict.fromkeys(name for shape in shapes for name in shape))
    shapes = [with_defaults(shape, swept_keys, make_kernel) for shape in shapes]
    types = shape_types(list(map(flat, shapes)))
    features = [typed(flat(shape), types) for shape in shapes]
    _require_learnable(runs, features, options, baselines, max_leaves)
    kernels = [run.kernel for run in runs if run.kernel]
    by_hand = {name: _choices(name, rule, shapes, kernels) for name, rule in baselines.items()}
    probes = list(probe_spaces(shapes, make_kernel))
    spaces = [*(kernel.space for kernel in kernels), *(space for _, space in probes)]
    guards = Guards([*features, *(typed(flat(shape), types) for shape, _ in probes)], spaces, legal)

    configs, proposed = candidates(runs, spaces)
    wanted = [[*configs, *(choices[row] for choices in by_hand.values())] for row in range(len(runs))]
    timed = time_at_each(runs, wanted, options)
    tables = list(map(slowdowns_of, timed))
    wrong = wrong_anywhere(timed)
    sound = [column for column, config in enumerate(configs) if key(config) not in wrong]
    configs, proposed = [configs[column] for column in sound], proposed[:, sound]
    slowdowns = np.array([[table.get(key(config), np.nan) for config in configs] for table in tables])
    for shape, row in zip(features, slowdowns, strict=True):
        if not np.isfinite(row).any():
            raise WorkbenchError(
                f"The configurations that work at {describe(shape)} give wrong answers at other shapes. "
                "Add a constraint that says where each applies."
            )

    tree = fit_tree(features, slowdowns, max_leaves=max_leaves)
    rule = Rule(kernels[0].name, types, tree, tuple(configs), tuple(map(guards.of, configs)))
    by_tree, by_fixed = held_out_slowdowns(features, slowdowns, proposed, max_leaves=max_leaves, seed=options.seed)
    scores = {TREE: by_tree, FIXED: by_fixed} | {
        name: np.array([table.get(key(config), np.inf) for table, config in zip(tables, choices, strict=True)])
        for name, choices in by_hand.items()
    }
    return Dispatch(
        frame=_frame(features, scores, runs[0].frame["device"].iloc[0]),
        rule=rule,
        make_kernel=make_kernel,
        device=runs[0].device,
        swept_keys=swept_keys,
        obstacle=_obstacle(rule, features, slowdowns, guards.doubts),
    )


def _require_learnable(
    runs: Sequence[Run], features: list[Any], options: TuneOptions, baselines: Mapping[str, Any], max_leaves: int
) -> None:
    if len({tuple(shape.values()) for shape in features}) < max(2, len(features)):
        raise WorkbenchError("A dispatch rule needs a sweep of two or more shapes, each given once.")
    if options.objective is not None:
        raise WorkbenchError("A dispatch rule minimizes time, but this sweep has another objective.")
    if not (isinstance(max_leaves, int) and max_leaves > 0):
        raise WorkbenchError(f"max_leaves is {max_leaves!r}; it must be a whole number from 1.")
    if {TREE, FIXED} & set(baselines) or {"rule", "slowdown"} & set(features[0]):
        raise WorkbenchError(f"No baseline may be called {TREE} or {FIXED}, and no shape key rule or slowdown.")
    if len({tuple(run.configs[0]) for run in runs}) > 1:
        raise WorkbenchError("A dispatch rule needs the same parameters at every shape.")
    for run in runs:
        try:
            _ = run.best
        except WorkbenchError as error:
            raise WorkbenchError(f"At {describe(run.shape)}: {error}") from None


def _choices(name: str, rule: Callable[..., Config], shapes: Sequence[Shape], kernels: list[Kernel]) -> list[Config]:
    """A hand-written rule's configuration at each shape. As in `variant`, it may leave out what has a default."""
    choices = []
    for shape, kernel in zip(shapes, kernels, strict=True):
        given = rule(**{each: shape[each] for each in named_parameters(rule, shape, f"The baseline {name!r}")})
        if not isinstance(given, Mapping) or set(config := kernel.completed(given)) != set(kernel.space.names):
            raise WorkbenchError(f"The baseline {name!r} must return a dict of {', '.join(kernel.space.names)}.")
        choices.append(config)
    return choices


def _frame(features: list[Any], scores: dict[str, np.ndarray], device: str) -> pd.DataFrame:
    frames = [pd.DataFrame(features).assign(rule=rule, slowdown=each, device=device) for rule, each in scores.items()]
    frame = pd.concat(frames, ignore_index=True)
    frame.attrs = {"shape_keys": list(features[0])}
    return frame


def _obstacle(rule: Rule, features: list[Any], slowdowns: np.ndarray, doubts: list[str]) -> str:
    """An export must make the choices that were measured, though it has only the guards to go by."""
    for shape, row in zip(features, slowdowns, strict=True):
        choice = next(choice for choice in rule.tree.choices(shape) if not np.isnan(row[choice]))
        if np.isinf(row[choice]):
            raise WorkbenchError(f"No rule was found that avoids the configurations that fail at {describe(shape)}.")
        if rule.pick(shape) != rule.configs[choice]:
            cause = "; ".join(list(dict.fromkeys(doubts))[:3]) or "legal= rules it out"
            return (
                f"An export could not tell that {describe(rule.configs[choice])} is legal at {describe(shape)}: "
                f"{cause}. Say where a configuration is legal, as a function of shape keys and parameters, "
                "such as dispatch(legal=lambda n, WG: n % WG == 0)."
            )
    return ""
