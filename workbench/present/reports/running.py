"""Executes one notebook through papermill."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from papermill.execute import remove_error_markers
from traitlets import default
from traitlets.config import Config

from workbench.present.page_output import REPORT_VARIABLE

# Runs after a notebook's own cells, and is then taken out.
_LAST_CELL = """
from IPython.display import display
from workbench.devices.session import DEVICES_USED
display({"application/json": DEVICES_USED}, raw=True)
"""
_LAST_CELL_ID = "workbench-devices"
# So that figures drawn with pyplot are saved in both formats too.
_BOTH_FORMATS = ["--InlineBackend.figure_formats=png", "--InlineBackend.figure_formats=svg"]
# ipykernel logs a traceback of its own when it is stopped in the middle of a cell.
_QUIET = "--IPKernelApp.log_level=CRITICAL"


@dataclass(frozen=True)
class Executed:
    content: NotebookNode
    failure: str = ""
    drivers: dict[str, str] = field(default_factory=dict)
    """The driver of each device that the notebook used."""


class _ThisPython(AsyncKernelManager):
    """Starts the Python that runs the workbench. An installed "python3" kernel may belong to another environment."""

    @default("kernel_spec_manager")
    def _only_the_native_kernel(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**options | {"env": os.environ | {REPORT_VARIABLE: "1"}})


def execute(content: NotebookNode, parameters: Mapping[str, Any], *, folder: Path, timeout_s: int) -> Executed:
    """Runs the notebook in `folder`. After a failure, the content has its outputs up to that point."""
    content.cells.append(nbformat.v4.new_code_cell(_LAST_CELL, id=_LAST_CELL_ID))
    content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    failure = ""
    with tempfile.TemporaryDirectory() as private:
        # papermill reads braces in a path as a template, and records the paths that it is given.
        file = Path(private, "notebook.ipynb")
        nbformat.write(content, file)
        try:
            papermill.execute_notebook(
                file,
                file,
                dict(parameters),
                cwd=folder,
                progress_bar=False,
                execution_timeout=timeout_s,
                extra_arguments=[*_BOTH_FORMATS, _QUIET],
                kernel_manager_class=_ThisPython,
                # Sockets in a private folder, in place of TCP ports that other users can reach.
                config=Config(KernelManager={"transport": "ipc", "ip": f"{private}/socket"}),
            )
        except papermill.PapermillExecutionError:
            pass  # `_first_error` finds it
        except CellTimeoutError:
            failure = f"a cell ran for over {timeout_s} s (see --timeout)"
        except DeadKernelError:
            failure = "its Python process died, perhaps for want of memory"
        except RuntimeError as error:
            failure = f"its Python process could not be run: {error}"
        content = remove_error_markers(nbformat.read(file, as_version=4))
    content.metadata.pop("papermill", None)
    failure = failure or _first_error(content)
    shown = [output.data for output in content.cells.pop().outputs if output.output_type == "display_data"]
    return Executed(content, failure, dict(shown[-1].get("application/json", {})) if shown else {})


def _first_error(content: NotebookNode) -> str:
    """Names the cell that raised, as the user's file numbers it. papermill lets `sys.exit()` pass as a success."""
    own = (cell for cell in content.cells if "injected-parameters" not in cell.metadata.get("tags", ()))
    for number, cell in enumerate((cell for cell in own if cell.cell_type == "code"), start=1):
        for error in (output for output in cell.outputs if output.output_type == "error"):
            if error.ename == "SystemExit":
                return f"code cell {number} called sys.exit({error.evalue}), so the notebook did not finish"
            if "raises-exception" not in cell.metadata.get("tags", ()):
                return f"code cell {number} raised {error.ename}: {error.evalue}"
    return ""
