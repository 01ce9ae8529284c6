"""Fits a dispatch rule to a sweep, and scores it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from workbench.dispatch.candidates import ShapeTimes, candidates, key, probe_spaces, slowdown_table, wrong_anywhere
from workbench.dispatch.conditions import Conditions
from workbench.dispatch.dispatch import FIXED, TREE, Dispatch, with_defaults
from workbench.dispatch.launches import launches_of
from workbench.dispatch.rule import Rule
from workbench.dispatch.shapes import flat, shape_types, typed
from workbench.dispatch.tree import fit_tree
from workbench.dispatch.validation import held_out_slowdowns
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel
from workbench.kernel.lambdas import Shape, describe, named_parameters
from workbench.kernel.space import Config


def learn_dispatch(
    make_kernel: Callable[..., Kernel],
    shapes: Sequence[Shape],
    kernels: Sequence[Kernel],
    swept: Sequence[ShapeTimes],
    time_at_each_shape: Callable[[list[list[Config]]], list[ShapeTimes]],
    *,
    device: Device | None,
    baselines: Mapping[str, Callable[..., Config]],
    legal: Callable[..., Any] | None,
    max_leaves: int,
    seed: int,
) -> Dispatch:
    """Picks candidates from the `swept` times, has them timed at every shape, and fits and scores a tree."""
    swept_keys = tuple(dict.fromkeys(name for shape in shapes for name in shape))
    shapes = [with_defaults(shape, swept_keys, make_kernel) for shape in shapes]
    types = shape_types(list(map(flat, shapes)))
    features = [typed(flat(shape), types) for shape in shapes]
    _require_learnable(kernels, features, baselines, max_leaves)
    by_hand = {name: _choices(name, rule, shapes, kernels) for name, rule in baselines.items()}
    probes = list(probe_spaces(shapes, make_kernel))
    spaces = [*(kernel.space for kernel in kernels), *(space for _, space in probes)]
    guards = Conditions([*features, *(typed(flat(shape), types) for shape, _ in probes)], spaces, legal)

    configs, proposed = candidates(swept, spaces, wrong_anywhere(swept))
    if not configs:
        raise WorkbenchError("Every configuration gives a wrong answer at some shape: there is no rule to learn.")
    timed = time_at_each_shape([[*configs, *(each[row] for each in by_hand.values())] for row in range(len(shapes))])
    wrong = wrong_anywhere(timed)
    sound = [column for column, config in enumerate(configs) if key(config) not in wrong]
    configs, proposed = [configs[column] for column in sound], proposed[:, sound]
    slowdowns = slowdown_table(timed, configs, untried=np.nan)
    for shape, row in zip(features, slowdowns, strict=True):
        if not np.isfinite(row).any():
            raise WorkbenchError(
                f"The configurations that work at {describe(shape)} give wrong answers at other shapes. "
                "Add a constraint that says where each applies."
            )

    tree = fit_tree(features, slowdowns, max_leaves=max_leaves)
    conditions = tuple(guards.vouched(config, make_kernel, shapes[0]) for config in configs)
    rule = Rule(kernels[0].name, types, tree, tuple(configs), conditions, device.model if device else "")
    by_tree, by_fixed = held_out_slowdowns(features, slowdowns, proposed, max_leaves=max_leaves, seed=seed)
    scores = {TREE: by_tree, FIXED: by_fixed} | {
        name: slowdown_table(timed, choices, untried=np.inf).diagonal() for name, choices in by_hand.items()
    }
    return Dispatch(
        frame=_frame(features, scores, rule.device),
        rule=rule,
        make_kernel=make_kernel,
        device=device,
        swept_keys=swept_keys,
        launches_of=partial(
            launches_of, make_kernel, guards.stand_ins(shapes[0]), [*zip(features, kernels, strict=True)]
        ),
        obstacle=_obstacle(rule, features, slowdowns, guards.doubts),
        untraced=guards.untraced,
    )


def _require_learnable(
    kernels: Sequence[Kernel], features: list[Any], baselines: Mapping[str, Any], max_leaves: int
) -> None:
    if len({tuple(shape.values()) for shape in features}) < max(2, len(features)):
        raise WorkbenchError("A dispatch rule needs a sweep of two or more shapes, each given once.")
    if not (isinstance(max_leaves, int) and max_leaves > 0):
        raise WorkbenchError(f"max_leaves is {max_leaves!r}; it must be a whole number from 1.")
    if {TREE, FIXED} & set(baselines) or {"rule", "slowdown"} & set(features[0]):
        raise WorkbenchError(f"No baseline may be called {TREE} or {FIXED}, and no shape key rule or slowdown.")
    if len({kernel.space.names for kernel in kernels}) > 1:
        raise WorkbenchError("A dispatch rule needs the same parameters at every shape.")


def _choices(
    name: str, rule: Callable[..., Config], shapes: Sequence[Shape], kernels: Sequence[Kernel]
) -> list[Config]:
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
    """Returns why an export's guards would not reproduce the measured choices, or "" if they would."""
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
