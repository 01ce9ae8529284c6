"""Runs a model in f32 and in f16 on sample inputs, and compares the two."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.kernel.errors import WorkbenchError

from . import kinds
from .conversion import Conversion, Model, open_model
from .counts import duration_roundings
from .graph import F16, F32, Control, Node, Scope, Value
from .interpreter import Interpreter, Steps
from .metrics import Difference, Metric, difference, is_numeric, is_waveform, max_error, spectral_error
from .policies import ASKED, Plan
from .rewrite import Rewriter
from .runtime import NodeRunner
from .samples import Sample, Samples, checked_sample, checked_samples
from .weights import to_half

# Sorts values in the order in which a run makes them, through all branches and iterations.
_Position = tuple[int, ...]
_Trace = Generator[tuple[_Position, Value, Any], None, None]
# More durations than this share (or than one) rounding the other way is a fault, and no longer a matter of ties.
_TIED_SHARE = 0.1
_NUDGE = 1e-6


def evaluate(model: Model, inputs: Sample) -> dict[str, np.ndarray]:
    """Runs a model with every f16 result rounded to f16, as a GPU would, and returns its outputs by name.

    Random operators draw the same numbers in every call, so a model can be compared with its conversion.

    Args:
        model: An `onnx.ModelProto` or a file's path, in any precision.
        inputs: An array for each of the model's inputs, by name.
    """
    prepared, weights = open_model(model)
    graph = prepared.model.graph
    outputs: list[Any] = []
    steps = Interpreter(NodeRunner(prepared.model), weights).run(graph, checked_sample(graph, inputs))
    for _ in _collecting(steps, outputs):
        pass
    return {info.name: output for info, output in zip(graph.output, outputs, strict=True)}


@dataclass(frozen=True)
class OutputError:
    """The error of one output on one sample, by the metric that applies to it."""

    output: Node
    metric: str
    error: float


@dataclass
class _Run:
    outputs: list[Any] = field(default_factory=list)
    durations: dict[_Position, np.ndarray] = field(default_factory=dict)


class Meter:
    """Measures the errors of any plan for one model, on fixed samples."""

    def __init__(self, conversion: Conversion, inputs: Samples, metric: Metric) -> None:
        self._conversion = conversion
        self._metric = metric
        graph = conversion.graph
        self.samples = checked_samples(graph.main.proto, inputs)
        self.outputs = [output for _, output in graph.main.outputs]
        self._ranks = {value: rank for rank, value in enumerate(_in_order(graph.main))}
        self._roundings = duration_roundings(graph)
        self._runner = NodeRunner(conversion.source)
        self._unchanged = Rewriter(conversion.source, Plan(graph, dict.fromkeys(graph.nodes, ASKED)))
        self._exact = [self._run(self._unchanged, sample, {}) for sample in self.samples]
        self._metrics = [
            "spectral"
            if metric == "auto" and any(is_waveform(output, run.outputs[at]) for run in self._exact)
            else metric
            for at, output in enumerate(self.outputs)
        ]
        if "spectral" not in self._metrics:
            self._roundings = set()
        self.ties = 0  # how many durations the last plan rounded the other way

    def refuse_nan(self) -> None:
        """Raises if the f32 model itself gives NaN, since such a sample can't show that a conversion is right."""
        for number, run in enumerate(self._exact, 1):
            for output, result in zip(self.outputs, run.outputs, strict=True):
                if any(is_numeric(part) and np.isnan(part).any() for part in _parts(result)):
                    raise WorkbenchError(f"The f32 model's output {output.name!r} is NaN on sample {number}.")

    def output_errors(self, plan: Plan) -> Iterator[OutputError]:
        """Yields each output's error, running one sample at a time."""
        rewriter = Rewriter(self._conversion.source, plan)
        self.ties = 0
        for sample, exact in zip(self.samples, self._exact, strict=True):
            rounded = self._run(rewriter, sample, exact.durations)
            yield from map(_output_error, self.outputs, self._metrics, exact.outputs, rounded.outputs)

    def instability(self) -> float:
        """Returns the spectral error of the f32 model against itself, with its float inputs changed in a last digit."""
        worst = 0.0
        for sample, exact in zip(self.samples, self._exact, strict=True):
            floats = {name: it for name, it in sample.items() if is_numeric(it) and it.dtype == np.float32}
            if floats and "spectral" in self._metrics:
                nudged = {name: np.asarray(it * np.float32(1 + _NUDGE)) for name, it in floats.items()}
                moved = self._run(self._unchanged, sample | nudged, exact.durations)
                errors = map(_output_error, self.outputs, self._metrics, exact.outputs, moved.outputs)
                worst = max([worst, *(it.error for it in errors if it.metric == "spectral" and it.error < np.inf)])
        return worst

    def node_errors(self, plan: Plan) -> dict[Node, Difference]:
        """Returns each node's worst difference. The two models run in step, so only live values are in memory."""
        rewriter = Rewriter(self._conversion.source, plan)
        found: dict[Node, Difference] = {}
        self.ties = 0

        def note(node: Node, exact: Any, rounded: Any) -> None:
            if is_numeric(exact) and is_numeric(rounded):
                found[node] = difference(exact, rounded).worst(found.get(node))

        for node in plan.graph.nodes:
            if node.op in kinds.CONSTANTS and node.tensor is not None and node.tensor.data_type == F32:
                array = self._conversion.weights.array(node.tensor)
                note(node, array, to_half(array) if plan.made_as(node.outputs[0]) == F16 else array)
        for sample, reference in zip(self.samples, self._exact, strict=True):
            exact = self._trace(self._unchanged, sample, {}, _Run())
            ahead = next(exact, None)
            for position, value, result in self._trace(rewriter, sample, reference.durations, rounded := _Run()):
                while ahead and ahead[0] < position:
                    ahead = next(exact, None)
                if ahead and ahead[0] == position:
                    note(value.producer, ahead[2], result)
            for results in zip(self.outputs, reference.outputs, rounded.outputs, strict=True):
                note(*results)
        return found

    def _run(self, rewriter: Rewriter, sample: Sample, durations: dict[_Position, np.ndarray]) -> _Run:
        for _ in self._trace(rewriter, sample, durations, run := _Run()):
            pass
        return run

    def _trace(self, rewriter: Rewriter, sample: Sample, durations: dict[_Position, np.ndarray], run: _Run) -> _Trace:
        """Yields the source's values as a rewritten model makes them, and fills in `run`."""
        values = {rewriter.name_of(value): value for value in reversed(self._ranks)}  # of aliases, the first
        steps = Interpreter(self._runner, self._conversion.weights).run(rewriter.model.graph, sample)
        for nesting, name, result in _collecting(steps, run.outputs):
            if value := values.get(name):
                around = (part for control, turn in nesting for part in (self._ranks[values[control]], 0, turn))
                position = (*around, self._ranks[value], 1)
                if value.producer in self._roundings:
                    self._break_ties(result, durations.get(position))
                    run.durations[position] = result
                yield position, value, result

    def _break_ties(self, rounded: np.ndarray, exact: np.ndarray | None) -> None:
        """Gives speech the f32 model's durations where a few fell on the other side of a whole number.

        Nobody hears one frame more, but it shifts all later samples, and the waveforms could not be compared.
        """
        if exact is not None and exact.shape == rounded.shape:
            gaps = np.abs(exact - rounded)
            if (gaps <= 1).all() and (ties := np.count_nonzero(gaps)) <= max(1, _TIED_SHARE * gaps.size):
                self.ties += int(ties)
                rounded[...] = exact


def _collecting(steps: Steps, outputs: list[Any]) -> Iterator[Any]:
    outputs += yield from steps


def _in_order(scope: Scope) -> Iterator[Value]:
    yield from scope.inputs
    for step in scope.steps:
        for body in step.bodies.values() if isinstance(step, Control) else ():
            yield from _in_order(body)
        yield from (value for value in step.outputs if value.name)


def _parts(result: Any) -> list[Any]:
    """Returns the arrays of an output, which may be a sequence, or a sequence of maps."""
    if isinstance(result, dict):
        return [np.array(list(result.values()))]
    return [part for item in result for part in _parts(item)] if isinstance(result, list) else [result]


def _output_error(output: Node, metric: Metric, exact: Any, rounded: Any) -> OutputError:
    def error_of(a: Any, b: Any) -> float:
        if not is_numeric(a):
            return 0.0 if np.array_equal(a, b) else np.inf
        if a.shape == b.shape and (np.isfinite(a) & ~np.isfinite(b)).any():
            return np.inf
        error = float(measure(a, b))
        return np.inf if np.isnan(error) else error

    name = "custom" if callable(metric) else "max" if metric == "auto" else metric
    measure = metric if callable(metric) else spectral_error if name == "spectral" else max_error
    exact, rounded = _parts(exact), _parts(rounded)
    error = max(map(error_of, exact, rounded), default=0.0) if len(exact) == len(rounded) else np.inf
    return OutputError(output, name, error)
