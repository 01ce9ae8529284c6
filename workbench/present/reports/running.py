"""Executing one notebook through papermill."""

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

# Runs after a notebook's own cells, and is then taken out.
_LAST_CELL = """
from IPython.display import display
from workbench.devices.session import DEVICES_USED
display({"application/json": DEVICES_USED}, raw=True)
"""
_LAST_CELL_ID = "workbench-devices"
# For those who draw with pyplot.
_BOTH_FORMATS = ["--InlineBackend.figure_formats=png", "--InlineBackend.figure_formats=svg"]


@dataclass(frozen=True)
class Executed:
    content: NotebookNode
    failure: str = ""
    drivers: dict[str, str] = field(default_factory=dict)
    """By the name of each device that it used."""


class _ThisPython(AsyncKernelManager):
    """An installed kernel named python3 may belong to an environment without the workbench."""

    @default("kernel_spec_manager")
    def _only_the_native_kernel(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])


def execute(content: NotebookNode, parameters: Mapping[str, Any], *, folder: Path, timeout_s: int) -> Executed:
    """Runs it in `folder`. After a failure, the content is as far as it got."""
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
                extra_arguments=list(_BOTH_FORMATS),
                kernel_manager_class=_ThisPython,
                # Sockets in a private folder, in place of TCP ports that other users can reach.
                config=Config(KernelManager={"transport": "ipc", "ip": f"{private}/socket"}),
            )
        except papermill.PapermillExecutionError as error:
            failure = f"code cell {error.exec_count} raised {error.ename}: {error.evalue}"
        except CellTimeoutError:
            failure = f"a cell ran for over {timeout_s} s (see --timeout)"
        except DeadKernelError:
            failure = "its Python process died, perhaps for want of memory"
        except RuntimeError as error:
            failure = f"its Python process could not be run: {error}"
        content = remove_error_markers(nbformat.read(file, as_version=4))
    content.metadata.pop("papermill", None)
    shown = [output.data for output in content.cells.pop().outputs if output.output_type == "display_data"]
    return Executed(content, failure, dict(shown[-1].get("application/json", {})) if shown else {})
