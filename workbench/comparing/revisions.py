"""A kernel's source as it was at a git revision, headers included."""

import subprocess
from pathlib import Path

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.snapshot import read_from_disk
from workbench.kernel.source import Source


def source_at(source: Source, revision: str) -> Source:
    """Files that the repository ignores, or that lie outside it, are read as they are now."""
    if source.path is None:
        raise WorkbenchError(f"{source.name} was not read from a file, so it has no history.")
    top = _git(source.path.parent, "rev-parse", "--show-toplevel")
    if top is None:
        raise WorkbenchError(f"'{source.path}' is not in a git repository.")
    root = Path(top.decode().rstrip("\n")).resolve()
    commit = _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if commit is None:
        raise WorkbenchError(f"'{revision}' is not a revision in '{root}'. A shallow clone may need `git fetch`.")

    def read(file: Path) -> bytes | None:
        file = file.resolve()
        if not file.is_relative_to(root) or _git(root, "check-ignore", "--", str(file)) is not None:
            return read_from_disk(file)
        return _git(root, "cat-file", "blob", f"{commit.decode().strip()}:{file.relative_to(root)}")

    if read(source.path) is None:
        raise WorkbenchError(f"{source.name} did not exist at '{revision}'.")
    return Source.read(source.path, include_dirs=source.include_dirs, reader=read)


def _git(folder: Path, *arguments: str) -> bytes | None:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True)
    except FileNotFoundError:
        raise WorkbenchError("Comparing with a revision needs git, which is not installed.") from None
    return None if done.returncode else done.stdout
