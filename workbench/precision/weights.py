"""Splits a model into a light skeleton and its large tensors, which are then read one at a time.

The onnx libraries copy a model several times over and stop at 2 GB, so they only ever see the skeleton.
"""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor, uses_external_data

from workbench.kernel.errors import WorkbenchError

# Tensors up to this many elements stay in the skeleton: shape inference reads them.
SMALL_ELEMENTS = 1024
# onnx takes a location that starts with this to mean "held elsewhere in memory".
_HELD = "#"
_DATA_FIELDS = (
    *("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data", "string_data"),
    *("external_data", "data_location"),
)


def copy_except(source: Message, target: Message, skipped: Collection[str]) -> None:
    """Copies a message without reading the skipped fields, which may be large."""
    for field in source.DESCRIPTOR.fields:
        if field.name in skipped:
            continue
        value = getattr(source, field.name)
        if hasattr(value, "extend"):
            getattr(target, field.name).extend(value)
        elif source.HasField(field.name) and isinstance(value, Message):
            getattr(target, field.name).CopyFrom(value)
        elif source.HasField(field.name):
            setattr(target, field.name, value)


def tensors_of(graph: GraphProto) -> Iterator[TensorProto]:
    """Yields every tensor of a graph and its bodies, wherever the format can hold one."""
    yield from graph.initializer
    sparse = list(graph.sparse_initializer)
    for node in graph.node:
        for attribute in node.attribute:
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
            sparse += [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
            for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from tensors_of(body)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def to_half(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # only the comparison policies get here with such values, and they warn
        return array.astype(np.float16, copy=False)


class Weights:
    """The large tensors of one model. `folder` holds its external data, if it came from a file."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._held: list[TensorProto] = []
        self.data_files: set[Path] = set()

    def split_off(self, model: ModelProto) -> ModelProto:
        """Returns a copy of the model whose large tensors are references to this object."""
        skeleton = ModelProto()
        copy_except(model, skeleton, ("graph", "functions", "training_info"))
        self._copy_graph(model.graph, skeleton.graph)
        for function in model.functions:
            copy = skeleton.functions.add()
            copy_except(function, copy, ("node",))
            for node in function.node:
                self._copy_node(node, copy.node.add())
        for tensor in filter(uses_external_data, tensors_of(skeleton.graph)):
            if not ExternalDataInfo(tensor).location.startswith(_HELD):  # sparse, or in a list attribute
                self._note_data_file(tensor)
                self._load(tensor)
        return skeleton

    def array(self, tensor: TensorProto) -> np.ndarray:
        """Returns the original values of a tensor of the skeleton."""
        source = self._source(tensor)
        try:
            return numpy_helper.to_array(source, str(self._folder))
        except (OSError, ValueError, TypeError, onnx.checker.ValidationError) as error:
            raise WorkbenchError(f"The data of tensor {tensor.name!r} can't be read: {error}") from error

    def converted(self, tensor: TensorProto) -> np.ndarray:
        """Returns the values of a tensor of the skeleton, in the type that it now declares."""
        array = self.array(tensor)
        return to_half(array) if tensor.data_type == TensorProto.FLOAT16 else array

    def fill(self, tensor: TensorProto) -> None:
        """Replaces a reference by the data, in the type that the reference now declares."""
        array = self.converted(tensor)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        if array.dtype.kind in "fiub" and array.dtype.isbuiltin == 1:
            data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
            del array
            tensor.raw_data = data
        else:  # such as int4, which is packed
            tensor.raw_data = numpy_helper.from_array(array).raw_data

    def release(self) -> None:
        """Drops the source model, so that it isn't in memory while the result is serialized."""
        self._held.clear()

    def _source(self, tensor: TensorProto) -> TensorProto:
        if not uses_external_data(tensor):
            return tensor
        source = self._held[int(ExternalDataInfo(tensor).location.removeprefix(_HELD))]
        if not uses_external_data(source):
            return source
        reference = TensorProto()  # reading may leave the data in the message, so use one that is dropped
        reference.CopyFrom(source)
        return reference

    def _copy_graph(self, source: GraphProto, target: GraphProto) -> None:
        copy_except(source, target, ("node", "initializer"))
        for tensor in source.initializer:
            self._copy_tensor(tensor, target.initializer.add())
        for node in source.node:
            self._copy_node(node, target.node.add())

    def _copy_node(self, source: NodeProto, target: NodeProto) -> None:
        if not any(attribute.HasField("t") or attribute.HasField("g") for attribute in source.attribute):
            target.CopyFrom(source)
            return
        copy_except(source, target, ("attribute",))
        for attribute in source.attribute:
            copy = target.attribute.add()
            copy_except(attribute, copy, ("t", "g"))
            if attribute.HasField("t"):
                self._copy_tensor(attribute.t, copy.t)
            if attribute.HasField("g"):
                self._copy_graph(attribute.g, copy.g)

    def _copy_tensor(self, source: TensorProto, target: TensorProto) -> None:
        if uses_external_data(source):
            self._note_data_file(source)
        if math.prod(source.dims) > SMALL_ELEMENTS and source.data_type != TensorProto.STRING:  # never external
            copy_except(source, target, _DATA_FIELDS)
            target.data_location = TensorProto.EXTERNAL
            target.external_data.add(key="location", value=f"{_HELD}{len(self._held)}")
            self._held.append(source)
            return
        target.CopyFrom(source)
        if uses_external_data(target):
            self._load(target)

    def _load(self, tensor: TensorProto) -> None:
        try:
            load_external_data_for_tensor(tensor, str(self._folder))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise WorkbenchError(f"The data of tensor {tensor.name!r} can't be read: {error}") from error
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")

    def _note_data_file(self, tensor: TensorProto) -> None:
        location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
        if self._folder is None:
            raise WorkbenchError(
                f"Tensor {tensor.name!r} is in the external data file {location!r}, which was not loaded. "
                "Pass the model's path, or load the model with its external data."
            )
        path = self._folder / location
        if path not in self.data_files and not path.is_file():
            raise WorkbenchError(f"The model's external data file is missing: {path}")
        self.data_files.add(path)
