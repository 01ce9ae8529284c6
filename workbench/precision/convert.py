"""Converts a model to f16, in memory or from file to file."""

import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd
from onnx import ModelProto

from workbench.kernel.errors import listing_options

from .conversion import Conversion, Model
from .files import check_target, write_model
from .metrics import Metric
from .planning import Planning
from .policies import Policy
from .samples import Samples
from .search import DEFAULT_MAX_SIZE


@listing_options
def to_fp16(
    model: Model,
    *,
    policy: Policy = "safe",
    keep: Collection[str] = (),
    inputs: Samples | None = None,
    tolerance: float | None = None,
    metric: Metric = "auto",
    max_size: float = DEFAULT_MAX_SIZE,
) -> ModelProto:
    """Returns a copy of a model in f16, except for the nodes that need f32. Inputs and outputs keep their types.

    Args:
        model: The f32 model, as an `onnx.ModelProto` or a file's path. It is not changed.
        policy: "safe", or for comparison "all" (everything that has an f16 form) or "upstream" (OpenVINO's rule).
        keep: Names of further nodes or operator types to leave in f32.
        inputs: A dictionary with an array for each input, or a list of them. Further nodes are kept until the
            outputs on these are finite and within the tolerance. The comparison policies need a `tolerance` for that.
        tolerance: The largest error of any output: by default 0.01. For the spectral metric it is 0.05, or more if
            the f32 model is unstable itself. With `math.inf`, outputs only have to be finite.
        metric: "max" is the largest difference over the largest magnitude, and "spectral" is `spectral_error`.
            "auto" takes the second for audio and the first otherwise. Or a function of the f32 and the f16 output.
        max_size: The share of their f32 size that the weights may grow to, as the search keeps some in f32.

    Raises:
        ToleranceError: The tolerance can't be met within `max_size`.
    """
    conversion = Conversion(model, policy, keep)
    planning = Planning(
        conversion, inputs, search=policy == "safe", tolerance=tolerance, metric=metric, max_size=max_size
    )
    return conversion.with_weights(conversion.rewrite(planning.plan))


@listing_options
def convert_file(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    policy: Policy = "safe",
    keep: Collection[str] = (),
    inputs: Samples | None = None,
    tolerance: float | None = None,
    metric: Metric = "auto",
    max_size: float = DEFAULT_MAX_SIZE,
) -> pd.DataFrame:
    """Converts an ONNX file to f16, and returns the report. The new file appears only if it is complete and loads.

    Args:
        source: The f32 model. It is never overwritten.
        target: Where to write. If the source has external data, the result's goes to `target` + ".data".
        policy: As for `to_fp16`.
        keep: Names of further nodes or operator types to leave in f32.
        inputs: As for `to_fp16`. The report then has each node's error.
        tolerance: As for `to_fp16`.
        metric: As for `to_fp16`.
        max_size: As for `to_fp16`.

    Raises:
        ToleranceError: The tolerance can't be met within `max_size`. Nothing is written.
    """
    source, target = Path(source).expanduser(), Path(target).expanduser()
    conversion = Conversion(source, policy, keep)
    check_target(conversion, source, target)
    planning = Planning(
        conversion, inputs, search=policy == "safe", tolerance=tolerance, metric=metric, max_size=max_size
    )
    frame = planning.frame()
    write_model(conversion, planning.plan, source, target)
    return frame
