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
        list[Path] | None,
        typer.Option(
            help="An .npz file with an array for each input. May be repeated. Further nodes are kept in f32 until the "
            "outputs on these samples are finite and within the tolerance."
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="The largest relative error of an output. Default: 0.01, or from 0.05 up for audio."),
    ] = None,
    metric: Annotated[
        str, typer.Option(help="max (largest difference), spectral (ignores phase), or auto: spectral for audio.")
    ] = "auto",
    max_size: Annotated[
        float, typer.Option(help="The share of their f32 size that the weights may grow to, to meet the tolerance.")
    ] = 0.75,
    report: Annotated[Path | None, typer.Option(help="A .csv file for the report, a row per node.")] = None,
) -> None:
    """Convert an ONNX model to f16, keeping in f32 the nodes that need it.

    The exit status is 1 if the tolerance can't be met, and 2 for any other error. Nothing is written in either case.
    """
    from workbench.precision import ToleranceError, convert_file

    if report is not None:
        _check_report_path(report, model, output)
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs or ()):
        raise WorkbenchError(f"Writing {output} would overwrite the sample inputs. Choose another name.")
    samples = [_read_samples(path) for path in inputs] if inputs else None
    try:
        with warnings.catch_warnings(record=True) as caught:
            frame = convert_file(
                model,
                output,
                policy=policy,  # type: ignore[arg-type]
                keep=keep or (),
                inputs=samples,
                tolerance=tolerance,
                metric=metric,  # type: ignore[arg-type]
                max_size=max_size,
            )
    except ToleranceError as error:
        typer.echo(f"Nothing was written. {str(error).replace('max_size', '--max-size')}", err=True)
        raise typer.Exit(1) from error
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        typer.echo(f"Warning: {message}", err=True)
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
        line = f"Output {row.node}: largest error {row.max_error:.3g}, relative {row.relative_error:.3g}"
        if "metric" in frame:
            spectral = f" sample by sample; spectral error {row.output_error:.3g}" if row.metric == "spectral" else ""
            line += f"{spectral}, within the tolerance of {row.tolerance:.3g}"
        typer.echo(line)
    if "evidence" in frame:
        for row in frame[frame.evidence != ""].itertuples():
            typer.echo(f"Kept {row.node} ({row.op}), which {row.reason}: {row.evidence}")
        return
    for row in frame[frame.relative_error > _LOST].head(1).itertuples():
        typer.echo(f"First node off by more than {_LOST:.0%}: {row.node} ({row.op}, {row.precision})")


def _write_report(frame: "pd.DataFrame", path: Path) -> None:
    from workbench.store.formats.exports import export

    table = frame.assign(inputs=frame.inputs.str.join(" "), outputs=frame.outputs.str.join(" "))
    export(table, path)
