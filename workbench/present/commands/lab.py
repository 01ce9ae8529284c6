"""`workbench lab`."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.kernel.bundled import NOTEBOOKS


def lab(
    folder: Annotated[Path, typer.Argument(help="Where the copies go.")] = Path("workbench-notebooks"),
    port: Annotated[int, typer.Option(help="JupyterLab takes the next free one if it is in use.")] = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Open JupyterLab on editable copies of the notebooks. A copy that is already there is left as it is."""
    copy_notebooks(folder)
    arguments = [f"--ServerApp.root_dir={folder.absolute()}", "--ip=127.0.0.1", f"--port={port}"]
    arguments += ["--MappingKernelManager.transport_encryption=auto"]
    arguments += ["--no-browser"] * (not browser) + ["--allow-root"] * (os.geteuid() == 0)
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *arguments])


def copy_notebooks(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in NOTEBOOKS.glob("*.ipynb"):
        if not os.path.lexists(folder / notebook.name):
            shutil.copyfile(notebook, folder / notebook.name)
