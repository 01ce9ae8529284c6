"""Decides which nodes stay f32, and why."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from workbench.kernel.errors import WorkbenchError

from . import kinds, schemas
from .angles import angle_nodes, openvino_rule_nodes
from .constants import Extent
from .counts import count_nodes
from .graph import F16, F32, Graph, Node, Value, is_matrix
from .poles import pole_nodes
from .ranges import out_of_range_nodes
from .roles import find_roles
from .spectra import spectrum_nodes
from .statistics import find_statistics
from .weights import SMALL_ELEMENTS

Policy = Literal["safe", "all", "upstream"]
POLICIES: tuple[Policy, ...] = get_args(Policy)

INTERFACE = "input or output of the model"
OVERRIDABLE = "weight listed as an input"
ASKED = "named in keep"
PERIODIC = "periodic function"
ANGLE = "computes an angle"
NO_F16_FORM = "no f16 form"
STATISTIC = "normalisation statistic"
RANGE = "outside f16's range"
INTEGERS = "size, position or index"
SPECTRUM = "signal, spectrum or phase"
POLE = "division, root or logarithm near zero"
BETWEEN = "moves data between f32 nodes"
READ_AS_F32 = "read as f32"


@dataclass(frozen=True)
class Plan:
    """The precision of every node: f32 for those that have a reason, and f16 for the rest."""

    graph: Graph
    reasons: dict[Node, str] = field(default_factory=dict)  # of the nodes that stay f32

    def keep(self, nodes: Iterable[Node], reason: str) -> None:
        for node in nodes:
            self.reasons.setdefault(node, reason)

    def made_as(self, value: Value) -> int:
        return F16 if value.dtype == F32 and value.producer not in self.reasons else value.dtype

    def read_as(self, value: Value, reader: Node) -> int | None:
        """Returns the type in which a node reads a value, or None if any will do."""
        if value.dtype != F32:
            return value.dtype
        if reader.op == "Cast" and reader.outputs[0].dtype == F16:
            return F16
        if reader.op in kinds.SHAPE_READERS or (reader.op == "Cast" and value.producer.op not in kinds.SOURCES):
            return None
        return F32 if reader in self.reasons or reader.op == "Cast" else F16

    def input_types(self, node: Node) -> list[int | None]:
        fixed = schemas.f32_only_inputs(node, self.graph.opset)
        return [F32 if index in fixed else self.read_as(value, node) for index, value in enumerate(node.inputs)]

    def readers_by_type(self) -> dict[tuple[Value, int | None], list[Node]]:
        readers: dict[tuple[Value, int | None], list[Node]] = {}
        for node in self.graph.nodes:
            for key in zip(node.inputs, self.input_types(node), strict=True):
                readers.setdefault(key, []).append(node)
        return readers


def is_large(node: Node) -> bool:
    return node.tensor is not None and math.prod(node.tensor.dims) > SMALL_ELEMENTS


def decide(graph: Graph, extents: Mapping[Node, Extent], policy: Policy, keep: Collection[str]) -> Plan:
    """Applies a policy's rules. The types of constants are left to `settled`."""
    plan = Plan(graph)
    inputs = (value.producer for value in graph.main.inputs)
    plan.keep((node for node in inputs if node.tensor is not None), OVERRIDABLE)
    plan.keep((node for node in graph.nodes if node.op in (kinds.INPUT, kinds.OUTPUT)), INTERFACE)
    plan.keep(_named(graph, keep), ASKED)
    if policy == "upstream":
        plan.keep((node for node in graph.nodes if node.op in ("Sin", "Cos")), PERIODIC)
        plan.keep(openvino_rule_nodes(graph), ANGLE)
    plan.keep((node for node in graph.nodes if not schemas.has_f16_form(node, graph.opset)), NO_F16_FORM)
    if policy == "safe":
        _keep_what_needs_f32(plan, extents)
        _keep_moves_between_f32(plan)
    else:
        _warn_of_lost_constants(settled(plan, {}), extents, policy)
    return plan


def _named(graph: Graph, keep: Collection[str]) -> list[Node]:
    names = {keep} if isinstance(keep, str) else set(keep)
    nodes = [node for node in graph.nodes if node.name in names or node.op in names]
    if missing := names - {node.name for node in nodes} - {node.op for node in nodes}:
        raise WorkbenchError(
            f"This model has no node or operator with these names in keep: {', '.join(sorted(missing))}."
        )
    return nodes


def _keep_what_needs_f32(plan: Plan, extents: Mapping[Node, Extent]) -> None:
    graph = plan.graph
    roles = find_roles(graph, extents)
    plan.keep((node for node in graph.nodes if node.op in kinds.PERIODIC), PERIODIC)
    plan.keep(angle_nodes(graph, roles), ANGLE)
    statistics = find_statistics(graph, roles)
    plan.keep(statistics.nodes, STATISTIC)
    plan.keep(out_of_range_nodes(graph, extents, statistics.normalised), RANGE)
    plan.keep(count_nodes(graph, roles), INTEGERS)
    plan.keep(spectrum_nodes(graph, extents), SPECTRUM)
    plan.keep(pole_nodes(graph, extents, roles, statistics.spreads), POLE)


def _keep_moves_between_f32(plan: Plan) -> None:
    """Keeps data movement between f32 nodes. Casts around it would cost time and accuracy, and save nothing."""
    bound_for_f32: set[Node] = set()
    for node in reversed(plan.graph.nodes):
        if node.op in kinds.MOVERS and node not in plan.reasons:
            sinks = [sink for sink in node.sinks if sink.op not in kinds.SHAPE_READERS]
            if sinks and all(sink in bound_for_f32 or plan.reasons.get(sink, INTERFACE) != INTERFACE for sink in sinks):
                bound_for_f32.add(node)
    for node in plan.graph.nodes:
        if node in bound_for_f32 and all(
            not is_large(source) and (source in plan.reasons or source.op in kinds.SOURCES) for source in node.sources
        ):
            plan.reasons[node] = BETWEEN


def settled(rules: Plan, further: Mapping[Node, str]) -> Plan:
    """Returns the plan with further nodes in f32, and with each constant and cast in the type that its readers need."""
    plan = Plan(rules.graph, {**rules.reasons, **further})
    readers = plan.readers_by_type()
    for node in plan.graph.nodes:
        if node.op not in kinds.SOURCES or node in further or plan.reasons.get(node) in (ASKED, NO_F16_FORM):
            continue
        value = node.outputs[0]
        if value.dtype != F32 or not value.readers:
            continue
        needing = readers.get((value, F32), [])
        # These need f32 for the range of their other operand, so their weights can still be stored in f16.
        if is_large(node) and is_matrix(node) and node not in plan.reasons:
            needing = [
                it for it in needing if it not in further and plan.reasons.get(it) not in (RANGE, STATISTIC, POLE)
            ]
        if needing:
            plan.reasons.setdefault(node, READ_AS_F32)
        else:
            plan.reasons.pop(node, None)
    return plan


def _warn_of_lost_constants(plan: Plan, extents: Mapping[Node, Extent], policy: Policy) -> None:
    readers = plan.readers_by_type()
    lost = [
        node.name
        for node, extent in extents.items()
        if (extent.too_large or extent.too_small) and (node.outputs[0], F16) in readers
    ]
    if lost:
        warnings.warn(
            f"Policy {policy!r} converts {len(lost)} constant(s) outside f16's range, such as {lost[0]!r}, "
            "so results may be NaN or inf. The default policy keeps them f32.",
            stacklevel=2,
        )
