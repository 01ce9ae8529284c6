"""Converts one file into another, without touching the source or leaving half a result."""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

import onnx
import pandas as pd
from onnx import ModelProto, TensorProto
from onnx.external_data_helper import set_external_data, uses_external_data

from workbench.kernel.errors import WorkbenchError

from .convert import Conversion
from .measure import Samples
from .policies import Policy
from .report import describe
from .weights import Weights, tensors_of

# Runtimes can map a tensor straight from the file when it starts on a page.
_PAGE_BYTES = 4096


def convert_file(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    policy: Policy = "safe",
    keep: Collection[str] = (),
    inputs: Samples | None = None,
) -> pd.DataFrame:
    """Writes the f16 form of `source` to `target`, and returns the report (see `to_fp16` and `report`).

    If the source has external data, so does the result, in `target` + ".data". Such a model goes through
    memory one tensor at a time.
    """
    source, target = Path(source).expanduser(), Path(target).expanduser()
    data_file = target.with_name(f"{target.name}.data")
    conversion = Conversion(source, policy, keep)
    weights = conversion.weights
    written = [data_file, target] if weights.data_files else [target]
    _refuse_overwriting(written, [source, *weights.data_files])
    frame = describe(conversion, inputs)
    model = conversion.rewrite(conversion.plan).model
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".converting-") as name:
            staging = Path(name)
            if weights.data_files:
                _write_data(model, weights, staging / data_file.name)
            else:
                conversion.with_weights(model)
            weights.release()
            onnx.save(model, staging / target.name, format="protobuf")
            for path in written:
                (staging / path.name).replace(path)
    except OSError as error:
        raise WorkbenchError(f"Can't write {target}: {error.strerror}.") from error
    return frame


def _refuse_overwriting(written: Iterable[Path], sources: Collection[Path]) -> None:
    for path in written:
        if path.is_dir():
            raise WorkbenchError(f"{path} is a folder. Give the output file's name.")
        if path.exists() and any(path.samefile(source) for source in sources):
            raise WorkbenchError(f"Writing {path} would overwrite the input model. Choose another name.")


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
