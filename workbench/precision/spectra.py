"""Finds Fourier transforms, the signals that go into them, and the magnitudes and phases that come out.

A spectrum's bins span more than f16's range, and the phase of a weak bin depends on the signal's last digits.
"""

import math
from collections.abc import Mapping

from . import kinds
from .constants import Extent
from .graph import Graph, Node, downstream, upstream
from .weights import SMALL_ELEMENTS

_TRANSFORMS = frozenset({"STFT", "DFT"})
_KEEPS_SPECTRUM = kinds.MOVERS | kinds.ARITHMETIC | kinds.SUMS | kinds.COMPARISONS | {"Atan"}


def spectrum_nodes(graph: Graph, extents: Mapping[Node, Extent]) -> set[Node]:
    """Returns each transform, what leads to it from the last large layer, and what follows up to the next layer."""

    def weights_of(node: Node) -> list[Node]:
        return [source for source in node.sources if source.tensor is not None and source in extents]

    def shapes_the_signal(node: Node) -> bool:
        if node.op not in kinds.PRODUCTS | kinds.LAYERS:
            return node.op in kinds.LIGHT
        sizes = [math.prod(weight.tensor.dims) for weight in weights_of(node) if weight.tensor is not None]
        return 0 < sum(sizes) <= SMALL_ELEMENTS  # such as a mix of harmonics, or a pre-emphasis filter

    def holds_a_spectrum(node: Node) -> bool:
        if node.op in kinds.PRODUCTS:  # a mel filter bank has no negative weight
            return any(not extents[weight].signed for weight in weights_of(node))
        return node.op in _KEEPS_SPECTRUM

    transforms = {node for node in graph.nodes if node.op in _TRANSFORMS or _is_fourier_layer(node, extents)}
    signals = upstream((source for node in transforms for source in node.sources), shapes_the_signal)
    spectra = transforms | downstream((sink for node in transforms for sink in node.sinks), holds_a_spectrum)
    logarithms = {sink for node in spectra for sink in node.sinks if sink.op == "Log"}
    return signals | spectra | logarithms | _predicted_spectra(graph)


def _predicted_spectra(graph: Graph) -> set[Node]:
    """Returns a vocoder's `exp(m) * cos(p)`, and the inverse transform that turns it into a waveform."""
    limited = kinds.MOVERS | {"Clip", "Min"}
    exponentials = {node for node in graph.nodes if node.op == "Exp"}
    magnitudes = downstream(exponentials, lambda node: node.op in limited or node in exponentials)
    bins = {
        node
        for node in graph.nodes
        if node.op == "Mul"
        and not magnitudes.isdisjoint(node.sources)
        and any(source.op in ("Sin", "Cos") for source in node.sources)
    }
    spectra = downstream(bins, lambda node: node.op in _KEEPS_SPECTRUM)
    inverses = {sink for node in spectra for sink in node.sinks if sink.op == "ConvTranspose"}
    waves = downstream(inverses, lambda node: node in inverses or node.op in _KEEPS_SPECTRUM)
    return upstream((source for node in bins for source in node.sources), magnitudes.__contains__) | spectra | waves


def _is_fourier_layer(node: Node, extents: Mapping[Node, Extent]) -> bool:
    """Whether a node is an STFT written as a 1-D Conv of one channel, followed by a magnitude or a phase."""
    if node.op != "Conv" or node.inputs[1].producer not in extents:
        return False
    assert node.proto is not None
    if any(attribute.name == "group" and attribute.i > 1 for attribute in node.proto.attribute):
        return False
    shape = [size or 0 for size in node.inputs[1].shape or ()]
    if len(shape) < 3 or shape[1] != 1 or math.prod(shape[2:]) != max(shape[2:]):
        return False
    parts = {node} | downstream(node.sinks, lambda sink: sink.op in kinds.MOVERS | {"Neg"})
    return any(
        sink.op in kinds.SUMS_OF_MAGNITUDES
        or sink.op == "Pow"
        or (sink.op == "Mul" and sink.inputs[0] is sink.inputs[1])
        or (sink.op == "Div" and any(reader.op == "Atan" for reader in sink.sinks))
        for part in parts
        for sink in part.sinks
    )
