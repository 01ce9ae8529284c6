"""`workbench precision`: converts an ONNX file to f16."""

import warnings
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.kernel.errors import WorkbenchError

if TYPE_CHECKING:
    import pandas as pd

# A node whose relative error is above this has lost far more than f16's rounding explains.
_LOST = 0.05


def precision(
    model: Annotated[Path, typer.Argument(help="The f32 ONNX model. It is never changed.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the f16 model.")],
    policy: Annotated[
        str,
        typer.Option(help="safe, or for comparison: all (everything to f16), upstream (OpenVINO's rule)."),
    ] = "safe",
    keep: Annotated[
        list[str] | None, typer.Option(help="A node or an operator type to leave in f32. May be repeated.")
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(help="An .npz file of sample inputs by name, to measure each node's error.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="A .csv file for the report, a row per node.")] = None,
) -> None:
    """Convert an ONNX model to f16, keeping angles, statistics and extreme constants in f32."""
    from workbench.precision import convert_file

    if report is not None:
        _check_report_path(report, model, output)
    samples = None if inputs is None else _read_samples(inputs)
    with warnings.catch_warnings(record=True) as caught:
        frame = convert_file(model, output, policy=policy, keep=keep or (), inputs=samples)  # type: ignore[arg-type]
    for warning in caught:
        typer.echo(f"Warning: {warning.message}", err=True)
    typer.echo(f"Wrote {output}, with {frame.bytes_saved.sum():,} fewer bytes of constants.")
    _print_summary(frame)
    if report is not None:
        _write_report(frame, report)


def _check_report_path(report: Path, *models: Path) -> None:
    if report.suffix.lower() != ".csv" or report.resolve() in [path.resolve() for path in models]:
        raise WorkbenchError(f"The report needs a .csv file of its own, not {report}.")
    if report.is_dir() or not report.parent.is_dir():
        raise WorkbenchError(f"Can't write {report}: it is a folder, or its folder doesn't exist.")


def _read_samples(path: Path) -> dict[str, Any]:
    import numpy as np

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise WorkbenchError(f"Can't read {path} as numpy.savez(path, name=array) writes it: {error}") from error


def _print_summary(frame: "pd.DataFrame") -> None:
    typer.echo(f"{(frame.precision == 'f16').sum():>7} f16")
    for reason, count in frame.reason[frame.precision == "f32"].value_counts().items():
        typer.echo(f"{count:>7} f32: {reason}")
    if "max_error" not in frame:
        return
    for row in frame[frame.op == "Output"].itertuples():
        typer.echo(f"Output {row.node}: largest error {row.max_error:.3g}, relative {row.relative_error:.3g}")
    for row in frame[frame.relative_error > _LOST].head(1).itertuples():
        typer.echo(f"First node off by more than {_LOST:.0%}: {row.node} ({row.op}, {row.precision})")


def _write_report(frame: "pd.DataFrame", path: Path) -> None:
    from workbench.store.formats.exports import export

    table = frame.assign(inputs=frame.inputs.str.join(" "), outputs=frame.outputs.str.join(" "))
    export(table, path)
