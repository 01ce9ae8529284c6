"""Finds normalisation statistics: sums, the squares that go into them, and the nodes that apply them."""

from collections.abc import Mapping
from dataclasses import dataclass

from . import kinds
from .graph import Graph, Node, upstream
from .roles import DATA, MATRIX

_ELEMENTWISE = (kinds.MOVERS | kinds.ARITHMETIC) - {kinds.CARRIED, kinds.PASSED}


@dataclass(frozen=True)
class Statistics:
    nodes: set[Node]
    spreads: set[Node]  # variances and norms
    normalised: set[Node]  # scale data by its own spread, so the result is small whatever came in


def find_statistics(graph: Graph, roles: Mapping[Node, int]) -> Statistics:
    origins: dict[Node, Node] = {}  # the one tensor that a node is a simple function of
    products: set[Node] = set()  # of data with data, perhaps moved or scaled since
    squares: set[Node] = set()
    summaries: set[Node] = set()  # a sum, or made of sums and constants only
    spreads: set[Node] = set()  # the summaries that grow with the data's magnitude: variances and norms
    applied: set[Node] = set()
    normalised: set[Node] = set()

    for node in graph.nodes:
        origins[node] = node
        if node.op not in _ELEMENTWISE and node.op not in kinds.SUMS:
            continue
        sources = node.sources
        data = [source for source in sources if roles[source] & (DATA | MATRIX)]
        one_origin = len({origins[source] for source in data}) == 1
        if one_origin:
            origins[node] = origins[data[0]]

        if node.op in kinds.SUMS:
            summaries.add(node)
            if node.op in kinds.SUMS_OF_MAGNITUDES or not squares.isdisjoint(data):
                spreads.add(node)
        elif not summaries.isdisjoint(sources):
            (summaries if summaries.issuperset(data) else applied).add(node)
            if not spreads.isdisjoint(data):
                if node in summaries:
                    spreads.add(node)
                elif one_origin:
                    normalised.add(node)
        elif node.op == "Pow" or (node.op == "Mul" and len(data) == 2):
            products.add(node)
            if one_origin:
                squares.add(node)
        elif len(data) == 1 and data[0] in products:
            products.add(node)
            if data[0] in squares:
                squares.add(node)

    summed = (source for node in summaries if node.op in kinds.SUMS for source in node.sources)
    fused = {node for node in graph.nodes if node.op in kinds.NORMALISATIONS}
    return Statistics(summaries | applied | fused | upstream(summed, products.__contains__), spreads, normalised)
