"""Settles each node's precision from the rules and the samples, and describes the result as a DataFrame."""

import math
import numbers
import warnings

import numpy as np
import pandas as pd

from workbench.kernel.errors import WorkbenchError

from . import kinds
from .conversion import Conversion
from .graph import F16, Node
from .measure import Meter
from .metrics import Metric
from .policies import is_large, settled
from .samples import Samples
from .search import Finding, Search

_COLUMNS = ["node", "op", "graph", "inputs", "outputs", "precision", "reason", "bytes_saved"]


class Planning:
    """The final `plan` of a conversion. With `search`, the samples may add nodes to those that the rules keep."""

    def __init__(
        self,
        conversion: Conversion,
        inputs: Samples | None,
        *,
        search: bool,
        tolerance: float | None,
        metric: Metric,
        max_size: float,
    ) -> None:
        _check_options(inputs, tolerance, metric, max_size)
        if conversion.inconsistency:
            warnings.warn(
                f"The model fails onnx's full check, and so will the result: {conversion.inconsistency}", stacklevel=4
            )
        self.plan = settled(conversion.rules, {})
        self._meter = None if inputs is None else Meter(conversion, inputs, metric)
        self._search: Search | None = None
        self._found: dict[Node, Finding] = {}
        if self._meter and (search or tolerance is not None):
            self._search = Search(conversion.rules, self._meter, tolerance, max_size)
            self._found = self._search.run()
            self.plan = self._search.plan(self._found)

    def frame(self) -> pd.DataFrame:
        nodes = [
            node
            for node in self.plan.graph.nodes
            if (node.touches_f32 and node.op not in kinds.SHAPE_READERS) or (self._meter and node.op == kinds.OUTPUT)
        ]
        frame = self._precisions(nodes)
        if self._meter is None:
            return frame
        errors = self._meter.node_errors(self.plan)
        for column in ("max_error", "relative_error"):
            frame[column] = [getattr(errors.get(node), column, np.nan) for node in nodes]
        if self._search:
            frame["evidence"] = [self._found[node].evidence if node in self._found else "" for node in nodes]
            worst = {it.output: it for it in sorted(self._meter.output_errors(self.plan), key=lambda it: it.error)}
            frame["metric"] = [worst[node].metric if node in worst else "" for node in nodes]
            frame["output_error"] = [worst[node].error if node in worst else np.nan for node in nodes]
            frame["tolerance"] = [self._search.tolerance_for(name) if name else np.nan for name in frame.metric]
        if self._meter.ties:
            warnings.warn(
                f"{self._meter.ties} duration(s) round the other way in f16, so the audio's length can differ by as "
                "many frames. Errors are measured with the f32 model's durations.",
                stacklevel=4,
            )
        return frame

    def _precisions(self, nodes: list[Node]) -> pd.DataFrame:
        plan = self.plan
        read = plan.readers_by_type()

        def bytes_saved(node: Node) -> int:
            if node.op not in kinds.CONSTANTS or node.tensor is None:
                return 0
            half_bytes = 2 * math.prod(node.tensor.dims)
            if node not in plan.reasons:
                return half_bytes
            return -half_bytes if (node.outputs[0], F16) in read and not is_large(node) else 0  # stored in both types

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
        return pd.DataFrame(rows, columns=_COLUMNS)


def _check_options(inputs: Samples | None, tolerance: object, metric: object, max_size: object) -> None:
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and float(tolerance) >= 0):
        raise WorkbenchError(f"The tolerance must be a number from 0 up, not {tolerance!r}.")
    if not callable(metric) and metric not in ("auto", "max", "spectral"):
        raise WorkbenchError(f"Unknown metric {metric!r}. Choose from: auto, max, spectral.")
    if not (isinstance(max_size, numbers.Real) and 0.5 <= float(max_size) <= 1):
        raise WorkbenchError(f"max_size is a share of the f32 size, from 0.5 to 1, not {max_size!r}.")
    if inputs is None and (tolerance is not None or metric != "auto"):
        raise WorkbenchError("A tolerance or a metric needs sample inputs to be measured on.")
