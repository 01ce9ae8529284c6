"""What the conversion does to each node, as a DataFrame."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from . import kinds
from .convert import Conversion, Model
from .graph import F16, Node
from .measure import Samples, trace
from .policies import ASKED, Plan, Policy, is_large

_COLUMNS = ["node", "op", "graph", "inputs", "outputs", "precision", "reason", "bytes_saved"]
_ERROR_COLUMNS = ["max_error", "relative_error"]


def report(
    model: Model, inputs: Samples | None = None, *, policy: Policy = "safe", keep: Collection[str] = ()
) -> pd.DataFrame:
    """What `to_fp16` does to an f32 model: a row for each node, weight, input and output that involves f32.

    `precision` is "f16" or "f32", `reason` says why it stays f32, and `bytes_saved` counts stored constants.
    Given sample `inputs` by name, both models are run in true f16 arithmetic: `max_error` is the largest
    difference in the node's results (inf where a finite one became NaN or inf), and `relative_error` is that
    over their largest magnitude.
    """
    return describe(Conversion(model, policy, keep), inputs)


def describe(conversion: Conversion, inputs: Samples | None) -> pd.DataFrame:
    plan = conversion.plan
    nodes = [node for node in conversion.graph.nodes if node.touches_f32 and node.op not in kinds.SHAPE_READERS]
    read = plan.readers_by_type()

    def bytes_saved(node: Node) -> int:
        if node.op not in kinds.CONSTANTS or node.tensor is None:
            return 0
        half_bytes = 2 * math.prod(node.tensor.dims)
        if node not in plan.reasons:
            return half_bytes
        return -half_bytes if (node.outputs[0], F16) in read and not is_large(node) else 0  # kept in both types

    rows = [
        (
            node.name,
            node.op,
            node.scope,
            tuple(value.name for value in node.inputs if value.name),
            tuple(value.name for value in node.outputs if value.name),
            "f32" if node in plan.reasons else "f16",
            plan.reasons.get(node, ""),
            bytes_saved(node),
        )
        for node in nodes
    ]
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    if inputs is not None:
        frame[_ERROR_COLUMNS] = np.reshape(_errors(conversion, nodes, inputs), (-1, len(_ERROR_COLUMNS)))
    return frame


def _errors(conversion: Conversion, nodes: list[Node], inputs: Samples) -> list[tuple[float, float]]:
    def run(plan: Plan) -> list[list[Any]]:
        rewriter = conversion.rewrite(plan)
        values = trace(conversion.with_weights(rewriter.model), inputs)
        results = (node.inputs if node.op == kinds.OUTPUT else node.outputs for node in nodes)
        return [[values.get(rewriter.name_of(value)) for value in result] for result in results]

    unchanged = Plan(conversion.graph, dict.fromkeys(conversion.graph.nodes, ASKED))
    return [
        max(
            (_error(a, b) for a, b in zip(exact, rounded, strict=True) if _is_numeric(a) and _is_numeric(b)),
            default=(np.nan, np.nan),  # in a branch that wasn't taken
        )
        for exact, rounded in zip(run(unchanged), run(conversion.plan), strict=True)
    ]


def _is_numeric(result: Any) -> bool:
    return isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "fiub"


def _error(exact: np.ndarray, rounded: np.ndarray) -> tuple[float, float]:
    if exact.shape != rounded.shape:
        return np.inf, np.inf
    exact, rounded = (np.atleast_1d(array).astype(np.result_type(exact, np.float32)) for array in (exact, rounded))
    with np.errstate(all="ignore"):
        gaps = np.abs(exact - rounded)
    gaps[(exact == rounded) | (np.isnan(exact) & np.isnan(rounded))] = 0
    gaps[np.isnan(gaps)] = np.inf
    largest = float(gaps.max(initial=0))
    scale = float(np.abs(exact).max(initial=0, where=np.isfinite(exact)))
    return largest, largest / scale if scale else (np.inf if largest else 0.0)
