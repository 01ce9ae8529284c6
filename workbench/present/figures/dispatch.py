"""What each way of choosing a configuration loses at each shape."""

import numpy as np
import pandas as pd

from workbench.kernel.lambdas import describe
from workbench.present.figures import style
from workbench.present.figures.levels import require_columns

_INCHES_PER_SHAPE = 0.3


def losses(frame: pd.DataFrame) -> style.Plot:
    """From a dispatch's `frame`: a row for each shape, with a mark for each rule. A failed choice has none."""
    require_columns(frame, "rule", "slowdown")
    keys = [key for key in frame.attrs["shape_keys"] if frame[key].nunique() > 1]
    labels = [describe(shape) for shape in frame[keys].drop_duplicates().to_dict("records")]
    figure, (axes,) = style.new_plot(height_inches=2.2 + _INCHES_PER_SHAPE * len(labels))
    findings = []
    for number, (rule, rows) in enumerate(frame.groupby("rule", sort=False)):
        slowdowns = rows["slowdown"].where(np.isfinite)
        heights = np.arange(len(labels)) + 0.15 * (number - (frame["rule"].nunique() - 1) / 2)
        marker = style.MARKERS[number % len(style.MARKERS)]
        axes.plot(100 * (slowdowns - 1), heights, marker, label=style.literal(rule), clip_on=False)
        failed = f" (fails at {slowdowns.isna().sum()})" if slowdowns.hasnans else ""
        findings.append(f"{rule} {np.expm1(np.log(slowdowns).mean()):.1%}{failed}")
    axes.set_yticks(range(len(labels)), [style.literal(style.shortened(label, 48)) for label in labels])
    axes.set(xlabel="time lost against the shape's best (%)", ylim=(len(labels) - 0.5, -0.5))
    axes.set_xlim(0, max(5, axes.get_xlim()[1]))
    style.set_key(axes)
    style.set_finding(figure, f"Mean loss on shapes left out of the fit:\n{', '.join(findings)}")
    return figure
