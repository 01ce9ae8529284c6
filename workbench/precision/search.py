"""Finds further nodes to keep in f32, until the outputs on sample inputs are finite and within a tolerance.

1. Keep the nodes whose results are too large for f16, and their readers.
2. Rank the others by how much the error grows in them or just after them.
3. Keep the first 1, 2, 4, ... of them until the outputs pass.
4. Drop those that the outputs pass without: weights first, in large groups and then one by one.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

from tqdm import tqdm

from workbench.kernel.errors import WorkbenchError

from . import kinds
from .constants import F16_LARGEST, F16_SMALLEST
from .graph import F32, Node, is_matrix
from .measure import Meter, OutputError
from .metrics import Difference
from .policies import Plan, is_large, settled

OVERFLOW = "overflows on the samples"
UNDERFLOW = "underflows on the samples"
INACCURATE = "loses accuracy on the samples"

# Sound conversions of text and speech models stay well below these: see docs/precision.md.
_DEFAULT_TOLERANCE = 0.01
_DEFAULT_SPECTRAL_TOLERANCE = 0.05
# Some vocoders, such as Kokoro, amplify f32's own rounding to a large error. f16 can't be held to less than that.
_INSTABILITY_FACTOR = 3
DEFAULT_MAX_SIZE = 0.75

_HEADROOM = 2  # other inputs will give larger values than the samples did
_ROUNDING = 2.0**-12  # about the relative error of one rounding to f16
_BLAME_DECAY = 0.7  # a node's share of the blame for what happens one node later
_PRUNING_TRIALS = 64  # each runs the model on the samples


class ToleranceError(WorkbenchError):
    """No conversion within the allowed size brings the outputs within the tolerance."""


@dataclass(frozen=True)
class Finding:
    """Why the search keeps a node in f32."""

    reason: str
    evidence: str


class Search:
    """The search for one model. `tolerance` None means each metric's default."""

    def __init__(self, rules: Plan, meter: Meter, tolerance: float | None, max_size: float) -> None:
        self._rules = rules
        self._meter = meter
        self._tolerance = tolerance
        self._max_size = max_size
        self._start = settled(rules, {})
        instability = meter.instability() if tolerance is None else 0.0
        self._spectral_tolerance = max(_DEFAULT_SPECTRAL_TOLERANCE, _INSTABILITY_FACTOR * instability)
        if self._spectral_tolerance > _DEFAULT_SPECTRAL_TOLERANCE:
            warnings.warn(
                f"The f32 model's own audio moves by a spectral error of {instability:.2g} when its inputs change by "
                f"one part in a million, so the default tolerance is {self._spectral_tolerance:.2g}.",
                stacklevel=5,
            )

    def run(self) -> dict[Node, Finding]:
        """Returns the nodes to keep. On a terminal, a long search shows how many runs it has made."""
        with tqdm(desc="Finding nodes to keep in f32", unit=" runs", delay=5, leave=False, disable=None) as self._bar:
            return self._find()

    def _find(self) -> dict[Node, Finding]:
        self._meter.refuse_nan()
        if not self._failure({}):
            return {}
        errors = self._meter.node_errors(self._start)
        certain = self._outside_range(errors, too_large=True)
        if certain:
            if not self._failure(certain):
                return certain
            errors = self._meter.node_errors(self.plan(certain))
        tiny = self._outside_range(errors, too_large=False)
        suspects = self._affordable(tiny | self._ranked(errors) | tiny, certain)  # those come first, with their reason
        if failure := self._failure(certain | suspects):
            raise ToleranceError(self._explanation(failure))

        ranking, count = list(suspects), 1
        while count < len(ranking) and self._failure(certain | {node: suspects[node] for node in ranking[:count]}):
            count *= 2
        return self._pruned(certain, {node: suspects[node] for node in ranking[:count]})

    def plan(self, found: Mapping[Node, Finding]) -> Plan:
        return settled(self._rules, {node: finding.reason for node, finding in found.items()})

    def tolerance_for(self, metric: str) -> float:
        if self._tolerance is not None:
            return self._tolerance
        return self._spectral_tolerance if metric == "spectral" else _DEFAULT_TOLERANCE

    def _failure(self, found: Mapping[Node, Finding]) -> OutputError | None:
        """Returns the first output that is outside its tolerance with these nodes kept, if there is one."""
        self._bar.update()
        errors = self._meter.output_errors(self.plan(found))
        return next((it for it in errors if it.error > self.tolerance_for(it.metric) or math.isinf(it.error)), None)

    def _is_candidate(self, node: Node) -> bool:
        """Whether keeping a node would change anything. Small constants and casts follow their readers."""
        follows = node.op in kinds.SOURCES and not is_large(node)
        return (
            node.touches_f32 and node not in self._start.reasons and not follows and node.op not in kinds.SHAPE_READERS
        )

    def _outside_range(self, errors: Mapping[Node, Difference], *, too_large: bool) -> dict[Node, Finding]:
        reason, verb = (OVERFLOW, "reaches") if too_large else (UNDERFLOW, "is at most")
        peaks = {
            node: error.peak
            for node, error in errors.items()
            if (error.peak > F16_LARGEST / _HEADROOM if too_large else 0 < error.peak < F16_SMALLEST)
            and any(value.dtype == F32 for value in node.outputs)
        }
        found = {node: Finding(reason, f"its result {verb} {peak:.3g}") for node, peak in peaks.items()}
        for node, peak in peaks.items():
            for sink in node.sinks:
                found.setdefault(sink, Finding(reason, f"its input from {node.name} {verb} {peak:.3g}"))
        return {node: finding for node, finding in found.items() if self._is_candidate(node) and not is_large(node)}

    def _ranked(self, errors: Mapping[Node, Difference]) -> dict[Node, Finding]:
        """Returns the f16 nodes, with those first that are at or shortly before the steepest growth of the error."""

        def level(node: Node) -> float:
            return errors[node].rms_error if node in errors else 0.0

        def before(node: Node) -> float:
            return max((level(value.producer) for value in node.inputs), default=0.0)

        nodes = self._rules.graph.nodes
        blames: dict[Node, tuple[float, Node]] = {}  # each with the node at which the error grows
        for node in reversed(nodes):
            growth = math.log((min(level(node), 1e3) + _ROUNDING) / (min(before(node), 1e3) + _ROUNDING))
            later = [blames[sink] for sink in node.sinks if sink in blames]
            decay = _BLAME_DECAY if self._is_candidate(node) and node.op not in kinds.MOVERS else 1
            blames[node] = max(
                [(growth, node), *((blame * decay, at) for blame, at in later)], key=lambda pair: pair[0]
            )

        def finding(node: Node) -> Finding:
            at = blames[node][1]
            where = "in it" if at is node else f"after it, in {at.name}"
            return Finding(INACCURATE, f"the relative error goes from {before(at):.2g} to {level(at):.2g} {where}")

        return {
            node: finding(node) for node in sorted(filter(self._is_candidate, nodes), key=lambda it: -blames[it][0])
        }

    def _affordable(self, suspects: Mapping[Node, Finding], certain: Mapping[Node, Finding]) -> dict[Node, Finding]:
        """Leaves out the weights that would take the model past its allowed size."""
        weights = [node for node in self._rules.graph.nodes if is_large(node) and node.outputs[0].dtype == F32]
        room = (2 * self._max_size - 1) * sum(map(_elements, weights))
        room -= sum(_elements(node) for node in weights if node in self._start.reasons)
        chosen = {}
        for node, finding in suspects.items():
            if node not in certain and (not is_large(node) or _elements(node) <= room):
                chosen[node] = finding
                room -= _elements(node) if is_large(node) else 0
        return chosen

    def _pruned(self, certain: dict[Node, Finding], suspects: dict[Node, Finding]) -> dict[Node, Finding]:
        order = sorted(suspects, key=is_large)[::-1]
        group, trials = len(order), 0
        while group > 1:
            group, at = (group + 1) // 2, 0
            while at < len(order) and trials < _PRUNING_TRIALS:
                trials += 1
                rest = order[:at] + order[at + group :]
                if not rest or self._failure(certain | {node: suspects[node] for node in rest}):
                    at += group
                else:
                    order = rest
        return certain | {node: suspects[node] for node in self._effective(certain, set(order))}

    def _effective(self, certain: Mapping[Node, Finding], kept: set[Node]) -> set[Node]:
        """Leaves out nodes that would only move f16 data in f32, which changes no result."""
        f32 = set(self._start.reasons) | certain.keys() | kept
        for node in self._rules.graph.nodes:
            if node in kept and node.op in kinds.OPENVINO_MOVERS - {"Scatter", "ScatterElements", "ScatterND"}:
                exact = (
                    source in f32 or (source.op in kinds.SOURCES and not is_large(source)) for source in node.sources
                )
                if not any(exact) and all(is_matrix(source) for source in node.sources if is_large(source)):
                    f32.remove(node)
        return kept & f32

    def _explanation(self, failure: OutputError) -> str:
        if math.isinf(failure.error):
            fault, fix = "is not finite, or has another shape", "Raise max_size."
        else:
            limit = self.tolerance_for(failure.metric)
            fault = (
                f"has an error of {failure.error:.3g} (metric: {failure.metric}), above the tolerance of {limit:.3g}"
            )
            fix = "Raise the tolerance or max_size."
        return (
            f"Output {failure.output.name!r} {fault}, even with all arithmetic in f32 and the weights at up to "
            f"{self._max_size:.0%} of their size. {fix}"
        )


def _elements(node: Node) -> int:
    return 0 if node.tensor is None else math.prod(node.tensor.dims)
