"""Draws what each dispatch rule loses at each shape."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.kernel.lambdas import describe
from workbench.present.figures import style
from workbench.present.figures.answers import table_of
from workbench.present.figures.levels import require_columns
from workbench.present.findings import Findings

_INCHES_PER_SHAPE = 0.3


def losses(frame: pd.DataFrame) -> style.Plot:
    """Draws how much slower than the best configuration each dispatch rule's choice is, at each shape.

    Args:
        frame: A `Dispatch`'s frame. A choice that failed gets no mark.
    """
    require_columns(frame, "rule", "slowdown")
    keys = [key for key in frame.attrs["shape_keys"] if frame[key].nunique() > 1]
    labels = [describe(shape) for shape in frame[keys].drop_duplicates().to_dict("records")]
    return style.panel_plot(
        [("", frame)], lambda axes, rows: _draw(axes, rows, labels), height_inches=2.2 + _INCHES_PER_SHAPE * len(labels)
    )


def _draw(axes: Axes, frame: pd.DataFrame, labels: list[str]) -> str:
    findings = []
    for number, (rule, rows) in enumerate(frame.groupby("rule", sort=False)):
        slowdowns = rows["slowdown"].where(np.isfinite)
        heights = np.arange(len(labels)) + 0.15 * (number - (frame["rule"].nunique() - 1) / 2)
        marker = style.MARKERS[number % len(style.MARKERS)]
        axes.plot(100 * (slowdowns - 1), heights, marker, label=style.literal(rule), clip_on=False)
        failed = f" (fails at {slowdowns.isna().sum()})" if slowdowns.hasnans else ""
        findings.append(f"{rule} {np.expm1(np.log(slowdowns).mean()):.1%}{failed}")
    axes.set_yticks(range(len(labels)), [style.literal(style.shortened(label, 36)) for label in labels])
    axes.set(xlabel="slower than the best (%)", ylim=(len(labels) - 0.5, -0.5))
    axes.set_xlim(0, max(5, axes.get_xlim()[1]))
    style.set_key(axes)
    return f"How much slower than the best each rule is, on shapes that it was not fitted to:\n{', '.join(findings)}"


def dispatch_answer(frame: pd.DataFrame) -> Findings:
    """Says how much slower than the best configuration a dispatch rule is, with a table of every rule.

    Args:
        frame: A `Dispatch`'s frame.
    """
    require_columns(frame, "rule", "slowdown")
    means, cells = {}, []
    for rule, rows in frame.groupby("rule", sort=False):
        slowdowns = rows["slowdown"].where(np.isfinite)
        means[rule] = np.inf if slowdowns.hasnans else np.expm1(np.log(slowdowns).mean())
        shares = {"Slower on average": np.expm1(np.log(slowdowns).mean()), "At worst": slowdowns.max() - 1}
        texts = {heading: f"{share:.1%}" if pd.notna(share) else "" for heading, share in shares.items()}
        cells.append({"Rule": rule, **texts, "Shapes where it fails": slowdowns.isna().sum()})
    tree, best = cells[0], min(means, key=means.__getitem__)
    said = f"is {tree['Slower on average']} slower than the best configuration, and {tree['At worst']} at worst"
    if failures := tree["Shapes where it fails"]:
        said = f"has no working choice at {failures} of them"
    advice = "Export the rule." if best == tree["Rule"] and not failures else "Sweep more shapes before you rely on it."
    return Findings((f"On shapes that it was not fitted to, the dispatch rule {said}.",), advice, table_of(cells))
