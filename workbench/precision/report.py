"""Reports what a conversion would do to each node."""

from collections.abc import Collection

import pandas as pd

from workbench.kernel.errors import listing_options

from .conversion import Conversion, Model
from .metrics import Metric
from .planning import Planning
from .policies import Policy
from .samples import Samples
from .search import DEFAULT_MAX_SIZE


@listing_options
def report(
    model: Model,
    inputs: Samples | None = None,
    *,
    policy: Policy = "safe",
    keep: Collection[str] = (),
    tolerance: float | None = None,
    metric: Metric = "auto",
    max_size: float = DEFAULT_MAX_SIZE,
) -> pd.DataFrame:
    """Returns a row for each node, weight, input and output that involves f32: its new precision, and why.

    Args:
        model: The f32 model, as an `onnx.ModelProto` or a file's path.
        inputs: A dictionary with an array for each input, or a list of them. Adds each node's error in true f16
            arithmetic, as the columns `max_error` and `relative_error`.
        policy: As for `to_fp16`.
        keep: Names of further nodes or operator types to leave in f32.
        tolerance: Search for further nodes to keep, as `to_fp16` does. Without it, the samples are only measured.
        metric: As for `to_fp16`.
        max_size: As for `to_fp16`.
    """
    conversion = Conversion(model, policy, keep)
    return Planning(conversion, inputs, search=False, tolerance=tolerance, metric=metric, max_size=max_size).frame()
