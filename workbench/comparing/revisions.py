"""A git repository as it was at a revision: its kernels, their headers and the Python that describes them."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from workbench.kernel.errors import WorkbenchError
from workbench.kernel.snapshot import read_from_disk
from workbench.kernel.source import Source

_CODE_FILE = re.compile(r".*\.(h|hh|hpp|hxx|inc|inl|def|c|cc|cpp|cxx|cl|cu|cuh)")
_OPERATORS = "workbench.operators"
_SUBMODULE_MODE = "160000"


def repository_of(file: Path) -> Path | None:
    """Returns the top folder of the git repository that a file is in, if any."""
    top = _git(file.parent, "rev-parse", "--show-toplevel")
    return None if top is None else Path(top.rstrip("\n")).resolve()


class Revision:
    """A temporary checkout of the repository at `root`. The repository itself is not touched.

    Files that the repository ignores, untracked data and files outside it are read as they are now.
    """

    def __init__(self, root: Path, name: str) -> None:
        self.name, self.root = name, root
        commit = _git(self.root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if commit is None:
            raise WorkbenchError(f"'{name}' is not a revision in '{self.root}'. A shallow clone may need `git fetch`.")
        self._folder = tempfile.TemporaryDirectory(prefix="workbench-revision-")
        self._tree = Path(self._folder.name, "parent", self.root.name).resolve()
        self._modules: dict[str, ModuleType] = {}
        _check_out(self.root, commit.strip(), self._tree)
        for neighbour in self.root.parent.glob("*"):  # for relative paths that leave the repository
            _link(self._tree.parent / neighbour.name, neighbour)

    def path(self, file: Path) -> Path:
        """Returns where a file of the working tree is in the checkout. Any other file stays where it is."""
        file = file.resolve()
        inside = file.is_relative_to(self.root) and not file.is_relative_to(self._tree)
        return self._tree / file.relative_to(self.root) if inside else file

    def holds(self, file: Path) -> bool:
        """Whether a path is in the repository or in its checkout."""
        return self.path(file).is_relative_to(self._tree)

    def had(self, file: Path) -> bool:
        """Whether the file was committed at the revision."""
        return self.path(file).is_file() and self.path(file).resolve() != file.resolve()

    def source(self, source: Source) -> Source:
        """Returns the source with its file and its headers as they were."""
        if source.file and not self.path(source.file).is_file():
            raise WorkbenchError(f"{source.name} did not exist at '{self.name}'.")
        return source.read_again(lambda file: read_from_disk(self.path(file)))

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Within the block, the repository's Python modules are imported as they were."""
        search = list(sys.path)
        current = self._take_modules(self.root)
        sys.path[:] = [entry if _is_installed(entry) else str(self.path(Path(entry))) for entry in search]
        sys.modules.update(self._modules)
        # The bundled operators use only public names, so older ones can run on today's package.
        if (package := current.get(_OPERATORS)) and _OPERATORS not in sys.modules:
            spec = importlib.util.spec_from_file_location(_OPERATORS, self.path(Path(str(package.__file__))))
            sys.modules |= {_OPERATORS: importlib.util.module_from_spec(spec)} if spec else {}
        try:
            yield
        finally:
            self._modules = self._take_modules(self._tree)
            sys.modules.update(current)
            sys.path[:] = search

    def _take_modules(self, folder: Path) -> dict[str, ModuleType]:
        """Removes the modules under `folder` from `sys.modules`, and returns them."""

        def is_under(name: str, module: ModuleType) -> bool:
            facts = getattr(module, "__dict__", {})
            place = facts.get("__file__") or next(iter(facts.get("__path__") or ()), "")
            is_ours = name.partition(".")[0] in ("workbench", "__main__") and not name.startswith(_OPERATORS)
            return str(place).startswith(f"{folder}/") and not is_ours and not _is_installed(str(place))

        names = [name for name, module in list(sys.modules.items()) if is_under(name, module)]
        return {name: sys.modules.pop(name) for name in names}


def _is_installed(path: str) -> bool:
    """Whether a path is in Python's own environment, which may lie inside the repository."""
    return "-packages" in path or path.startswith((f"{sys.prefix}/lib", f"{sys.base_prefix}/lib"))


def _check_out(repository: Path, commit: str, tree: Path) -> None:
    tree.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        for command in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={tree}/"]):
            if _git(repository, *command, variables=index) is None:
                raise WorkbenchError(f"git can't check out {commit[:12]} of '{repository}'. It may need `git fetch`.")
        entries = _listed(repository, "--stage", variables=index)
    for mode, pinned, _, name in (entry.split(maxsplit=3) for entry in entries):
        if mode == _SUBMODULE_MODE and (repository / name / ".git").exists():
            _check_out(repository / name, pinned, tree / name)
    others = ("--others", "--exclude-standard")
    untracked = (name for name in _listed(repository, *others) if not _CODE_FILE.fullmatch(name))
    for name in (*_listed(repository, *others, "--ignored", "--directory"), *untracked):
        if "__pycache__" not in name:
            _link(tree / name, repository / name)


def _link(link: Path, target: Path) -> None:
    blocked = any(parent.is_symlink() or parent.is_file() for parent in link.parents)
    if not os.path.lexists(link) and not blocked:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


def _listed(repository: Path, *options: str, variables: dict[str, str] | None = None) -> list[str]:
    return (_git(repository, "ls-files", "-z", *options, variables=variables) or "").split("\0")[:-1]


def _git(folder: Path, *arguments: str, variables: dict[str, str] | None = None) -> str | None:
    environment = os.environ | (variables or {})
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, env=environment)
    except FileNotFoundError:
        raise WorkbenchError("Comparing with a revision needs git, which is not installed.") from None
    return None if done.returncode else os.fsdecode(done.stdout)
