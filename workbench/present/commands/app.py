"""The `workbench` command: its subcommands, and its exit status after an error."""

import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from workbench.kernel.errors import WorkbenchError
from workbench.present.commands.apply import apply
from workbench.present.commands.bench import bench
from workbench.present.commands.capture import APPLICATION_SETTINGS, capture
from workbench.present.commands.compare import compare
from workbench.present.commands.devices import devices
from workbench.present.commands.explain import explain
from workbench.present.commands.lab import lab
from workbench.present.commands.precision import precision
from workbench.present.commands.record import record
from workbench.present.commands.report import REPORT_SETTINGS, report
from workbench.present.commands.tune import tune

# 1 is for a finding, such as a regression, so that CI can tell the two apart.
ERROR_STATUS = 2


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Prints what an interrupted command has kept. Typer itself would exit in silence."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            print(f"workbench: {str(stop) or 'Stopped.'}", file=sys.stderr)
            raise


app = typer.Typer(
    cls=_Commands,
    help="Compile, check, time and tune OpenCL, CUDA, C and C++ kernels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_SETTINGS: dict[object, dict[str, Any]] = {report: REPORT_SETTINGS, capture: APPLICATION_SETTINGS}
for command in (devices, tune, explain, compare, capture, apply, report, lab, bench, record, precision):
    app.command(context_settings=_SETTINGS.get(command))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from workbench.devices.environment import environment

        print("kernel-workbench", environment().get("kernel-workbench", "(not installed)"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="workbench")
    except (WorkbenchError, OSError) as error:
        print(f"workbench: {error}", file=sys.stderr)
        sys.exit(ERROR_STATUS)
    except Exception:
        traceback.print_exc()
        sys.exit(ERROR_STATUS)
