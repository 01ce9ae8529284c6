"""`workbench lab`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer


def lab(
    folder: Annotated[Path, typer.Argument(help="Where the copies go.")] = Path("workbench-notebooks"),
    port: Annotated[int, typer.Option(help="JupyterLab takes the next free one if it is in use.")] = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Open JupyterLab on editable copies of the notebooks. Copies that you never edited are kept up to date."""
    from workbench.present.copies import copy_notebooks

    for note in copy_notebooks(folder):
        print(note, flush=True)
    arguments = [f"--ServerApp.root_dir={folder.absolute()}", "--ip=127.0.0.1", f"--port={port}"]
    arguments += ["--MappingKernelManager.transport_encryption=auto"]
    arguments += ["--no-browser"] * (not browser) + ["--allow-root"] * (os.geteuid() == 0)
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *arguments])
