"""A fitted dispatch rule, with its losses and exports."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.dispatch.export_json import read_rule
from workbench.dispatch.exporting import write_rules
from workbench.dispatch.launches import Launches, launch_lists
from workbench.dispatch.rule import Rule, device_names, outline
from workbench.dispatch.shapes import flat, typed
from workbench.dispatch.tree import leaves
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.lambdas import describe
from workbench.kernel.source import FilePath
from workbench.kernel.space import Config

TREE, FIXED = "tree", "fixed"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dispatch:
    """A decision tree from shape to configuration, as `sweep.dispatch()` returns it.

    Attributes:
        frame: A row for each shape and each way of choosing (`rule`). `slowdown` is that choice's time over the
            shape's best, and infinite if it fails. The tree and the fixed configuration are scored on shapes that
            they weren't fitted to.
        rule: The tree, its configurations, and the condition under which each is legal.
        make_kernel: The function that was swept.
        device: Where the times were measured.
        swept_keys: The keys of the swept shapes.
    """

    frame: pd.DataFrame
    rule: Rule
    make_kernel: Callable[..., Kernel]
    device: Device | None
    swept_keys: tuple[str, ...]
    launches_of: Callable[[Config], Launches]
    """Works out a configuration's launch sizes, for an export."""
    obstacle: str
    """Why the rule can't be exported, if it can't."""
    untraced: str = ""
    """Why an export has answers only for the shapes that were seen, if that is so."""

    @property
    def losses(self) -> pd.DataFrame:
        """A row for each way of choosing: its mean and worst slowdown, and the number of shapes where it fails."""
        slowdowns = self.frame["slowdown"].where(np.isfinite).groupby(self.frame["rule"], sort=False)
        return pd.DataFrame(
            {
                "loss": slowdowns.agg(lambda each: np.expm1(np.log(each).mean())),
                "worst": slowdowns.max() - 1,
                "failures": slowdowns.size() - slowdowns.count(),
            }
        )

    @property
    def loss(self) -> float:
        """The tree's geometric mean slowdown on shapes that it wasn't fitted to: 0.03 is 3 % slower than the best."""
        return float(self.losses["loss"][TREE])

    @property
    def findings(self) -> list[str]:
        """The losses, as sentences."""
        count = (self.frame["rule"] == TREE).sum()
        names = {TREE: "the dispatch rule", FIXED: "one fixed configuration"}
        sentences = []
        for rule, loss, worst, failures in self.losses.itertuples():
            failed = f"; it has no working choice at {failures} of them" if failures else ""
            slower = f"is {loss:.1%} slower than the best configuration on average, and {worst:.1%} at worst"
            subject = names.get(rule, f"the baseline {rule!r}")
            sentences.append(
                f"Over {count} shapes, {subject} {slower if failures < count else 'has no score'}{failed}."
            )
        return [*sentences, "The rule and the fixed configuration are scored on shapes that they weren't fitted to."]

    def variant(self, /, **shape: Any) -> Variant:
        """Returns the kernel at this shape, in the first of the tree's choices that is in its space."""
        kernel = self.make_kernel(**shape)
        features = flat(with_defaults(shape, self.swept_keys, self.make_kernel))
        if missing := [key for key, kind in self.rule.shape_types.items() if kind is not str and key not in features]:
            raise WorkbenchError(f"The rule needs a value for {', '.join(missing)}.")
        for choice in self.rule.tree.choices(typed(features, self.rule.shape_types)):
            if self.rule.configs[choice] in kernel.space:
                return Variant(kernel, kernel.space.require(self.rule.configs[choice]), self.device)
        raise WorkbenchError(f"None of the tuned configurations is legal at {describe(shape)}. Add it to the sweep.")

    def pick(self, /, **shape: Any) -> Config:
        """Returns the configuration for a shape."""
        return self.variant(**shape).config

    def export(self, path: FilePath) -> Path:
        """Writes a C header (`.h`), a Python function (`.py`) or JSON (`.json`), with the launch sizes.

        The export has no answer at a shape where it can't be sure that `pick` would allow its choice.
        """
        return write_rules([self._exported()], path, by_device=False)

    def _exported(self) -> Rule:
        if self.obstacle:
            raise WorkbenchError(self.obstacle)
        if self.untraced:
            warnings.warn(
                f"The export may have no answer at shapes outside the sweep, as the kernel function can't be traced: "
                f"{self.untraced}. Say where a configuration is legal, such as dispatch(legal=lambda n, WG: n >= WG).",
                stacklevel=3,
            )
        rule = self.rule.trimmed()
        launches = tuple(map(self.launches_of, rule.configs))
        has_sizes = any(launch.global_size for each in launches for some in launch_lists(each) for launch in some)
        return replace(rule, launches=launches if has_sizes else ())

    @property
    def text(self) -> str:
        """The tree, written as `if` and `else` lines."""
        rule = self.rule
        lines = list(outline(rule.tree.root, lambda leaf: [describe(rule.configs[leaf]) or "the only one"]))
        if any(rule.guards[leaf] is not True for leaf in leaves(rule.tree.root)):
            lines.append("Where a choice breaks a shape's constraints, the next legal one is taken.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return "\n".join([self.text, "", *self.findings])


def export_dispatch(
    rules: Sequence[Dispatch | FilePath] | Mapping[str, Dispatch | FilePath],
    path: FilePath,
    *,
    fallback: str | None = None,
) -> Path:
    """Writes several devices' rules as one file, whose function takes the device's name before the shape.

    Args:
        rules: Each device's `sweep.dispatch()`, or its `.json` export. A dict gives the names to choose them by.
        path: A C header (`.h`), a Python module (`.py`) or JSON (`.json`).
        fallback: The name of the device whose rule serves every unknown device. By default, the first.
    """
    given = list(rules.values()) if isinstance(rules, Mapping) else rules if isinstance(rules, list | tuple) else []
    if not given or not all(isinstance(each, Dispatch | str | PathLike) for each in given):
        raise WorkbenchError("rules must be a list or a dict of what sweep.dispatch() returns, or of .json exports.")
    read = [each._exported() if isinstance(each, Dispatch) else read_rule(each) for each in given]
    if isinstance(rules, Mapping):
        read = [replace(rule, device=str(name).strip()) for name, rule in zip(rules, read, strict=True)]
    names = device_names(read)
    if fallback is not None and fallback not in names:
        raise WorkbenchError(f"The fallback {fallback!r} is none of the devices: {'; '.join(names)}.")
    read.insert(0, read.pop(0 if fallback is None else names[fallback]))
    return write_rules(read, path, by_device=True)


def with_defaults(shape: Mapping[str, Any], keys: tuple[str, ...], make_kernel: Callable[..., Any]) -> dict[str, Any]:
    """Returns the shape's value for each of `keys`, or else the kernel function's default."""
    parameters = inspect.signature(make_kernel).parameters.values()
    whole = {each.name: each.default for each in parameters if each.default is not each.empty} | dict(shape)
    return {key: whole[key] for key in keys if key in whole}
