"""Writes a converted model to a temporary folder, checks it there, and only then moves it into place."""

import os
import tempfile
import warnings
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto
from onnx.external_data_helper import set_external_data, uses_external_data

from workbench.kernel.errors import WorkbenchError

from .conversion import Conversion, open_model
from .policies import Plan
from .runtime import open_session
from .weights import Weights, tensors_of

# Runtimes can map a tensor straight from the file when it starts on a page.
_PAGE_BYTES = 4096


def check_target(conversion: Conversion, source: Path, target: Path) -> None:
    """Refuses a target that can't be written, before any time is spent on the samples."""
    if not target.parent.is_dir():
        raise WorkbenchError(f"Can't write {target}: its folder doesn't exist.")
    for path in _files(conversion, target):
        if path.is_dir():
            raise WorkbenchError(f"{path} is a folder. Give the output file's name.")
        if path.exists() and any(map(path.samefile, [source, *conversion.weights.data_files])):
            raise WorkbenchError(f"Writing {path} would overwrite the input model. Choose another name.")


def write_model(conversion: Conversion, plan: Plan, source: Path, target: Path) -> None:
    """Writes the model. This uses up the conversion, whose weights are released."""
    files = _files(conversion, target)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".converting-") as name:
            staged = Path(name) / target.name
            _save(conversion, plan, staged)
            _check_complete(staged)
            _check_loads(staged, source)
            for path in files:
                staged.with_name(path.name).replace(path)
    except OSError as error:
        raise WorkbenchError(f"Can't write {target}: {error.strerror}.") from error


def _files(conversion: Conversion, target: Path) -> list[Path]:
    return [target.parent / f"{target.name}.data", target] if conversion.weights.data_files else [target]


def _save(conversion: Conversion, plan: Plan, path: Path) -> None:
    model = conversion.rewrite(plan)
    if conversion.weights.data_files:
        _write_data(model, conversion.weights, _files(conversion, path)[0])
    else:
        conversion.with_weights(model)
    conversion.weights.release()
    try:
        onnx.save(model, path, format="protobuf")
    except (ValueError, EncodeError) as error:  # inlining a function copies its constants for each call
        raise WorkbenchError("The result is over 2 GB. Save the source with external data first.") from error


def _write_data(model: ModelProto, weights: Weights, path: Path) -> None:
    with path.open("wb") as file:
        for tensor in filter(uses_external_data, tensors_of(model.graph)):
            filled = TensorProto()  # a message never gives memory back, so the data must not enter the model
            filled.CopyFrom(tensor)
            weights.fill(filled)
            offset = file.seek(-file.tell() % _PAGE_BYTES, os.SEEK_CUR)
            set_external_data(filled, path.name, offset, file.write(filled.raw_data))
            del tensor.external_data[:]
            tensor.external_data.extend(filled.external_data)


def _check_complete(path: Path) -> None:
    """Reads the file back, and every tensor in it, one at a time."""
    try:
        prepared, weights = open_model(path)
        for tensor in tensors_of(prepared.model.graph):
            weights.array(tensor)
    except WorkbenchError as error:
        raise WorkbenchError(f"The converted model is incomplete, so it was not written. {error}") from error


def _check_loads(path: Path, source: Path) -> None:
    """Loads the file in ONNX Runtime. It may fail to only if the source does too, as with a custom operator."""
    if fault := _load_fault(path):
        if not (own_fault := _load_fault(source)):
            raise WorkbenchError(
                f"ONNX Runtime can't load the converted model, so it was not written. "
                f"Name the node at fault in keep. {fault}"
            )
        warnings.warn(
            f"ONNX Runtime loads neither the source nor the result, so only onnx's checker has passed it: {own_fault}",
            stacklevel=5,
        )


def _load_fault(path: Path) -> str | None:
    try:
        open_session(path)
    except Exception as error:  # ONNX Runtime's errors share no base class
        return str(error).strip().partition("\n")[0][-400:] or type(error).__name__
    return None
