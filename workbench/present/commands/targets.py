"""What a command works on: a bundled operator, a user's Python file, or a T1 problem."""

import contextlib
import importlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.capture.folder import is_capture
from workbench.cluster.opening import matching_devices
from workbench.comparing.revisions import Revision, repository_of
from workbench.kernel.language import source_suffixes
from workbench.kernel.t1_problem import T1Problem
from workbench.operators.catalog import find_operator
from workbench.present.commands.options import parse_values

_T1_SUFFIXES = (".json", ".json.gz")


@dataclass(frozen=True)
class Subject:
    """A function from a shape to a kernel, with the device to run it on and the file that defines it."""

    make_kernel: Callable[..., wb.Kernel]
    device: "str | wb.Device | None"
    file: Path
    budget: int | None = None
    budget_s: float | None = None

    def shapes(self, texts: list[str] | None) -> list[dict[str, Any]]:
        names = tuple(inspect.signature(self.make_kernel).parameters)
        return [parse_values(text, names) for text in texts or [""]]


def find_subjects(target: str, device: str | None, scheduler: str | None) -> list[Subject]:
    """Returns what `target` names. An operator's kernel depends on the device, so each different device gets one."""
    path, _, name = target.partition(".py:")
    if name or target.endswith(".py"):
        file = Path(f"{path}.py" if name else target)
        return [Subject(_kernel_function(file, name), device, file.absolute())]
    if target.lower().endswith(_T1_SUFFIXES):
        problem = T1Problem(target)
        kernel = wb.Kernel(**problem.kernel_options())
        return [Subject(lambda: kernel, device, Path(target).absolute(), *problem.budget())]
    if target.endswith(tuple(source_suffixes())):
        raise wb.WorkbenchError(f"'{target}' needs arguments and sizes: pass a .py file that makes a wb.Kernel of it.")
    if is_capture(Path(target)):
        raise wb.WorkbenchError(
            f"'{target}' is a capture, which holds many kernels. Pass a .py file that makes one of them, "
            "with wb.Capture(...).kernel(...)."
        )
    operator = find_operator(target)
    found = matching_devices(device, None, scheduler)
    file = Path(inspect.getfile(find_operator))
    return [Subject(partial(operator.make_kernel, each), each, file, operator.budget) for each in found]


def at_revision(subject: Subject, target: str, name: str, source: str | None = None) -> Callable[..., wb.Kernel]:
    """Returns the subject's kernel function as it was at a git revision, sources included.

    If its Python file wasn't committed then, today's function is used with the sources of that time.
    `source` is a file to use in place of the kernel's own.
    """
    revisions: dict[Path, Revision] = {}

    def revision_of(file: Path) -> Revision | None:
        root = repository_of(file)
        if root and root not in revisions:
            revisions[root] = Revision(root, name)
        return revisions[root] if root else None

    own = revision_of(subject.file)
    make, old_code = subject.make_kernel, own if own and own.had(subject.file) else None
    if old_code:
        with _as_of(old_code):
            if target.endswith(".py") or ".py:" in target:
                make = _kernel_function(old_code.path(subject.file), target.partition(".py:")[2])
            elif target.lower().endswith(_T1_SUFFIXES):
                make = partial(wb.Kernel.from_t1, old_code.path(subject.file))
            else:
                catalog = importlib.import_module(find_operator.__module__)
                make = partial(catalog.find_operator(target).make_kernel, subject.device)

    def make_kernel(**shape: Any) -> wb.Kernel:
        with _as_of(old_code) if old_code else contextlib.nullcontext():
            kernel = make(**shape)
        kernel = kernel.with_source(source) if source else kernel
        path = kernel.source.file
        if old_code and (path is None or old_code.holds(path)):
            return kernel.with_source(old_code.source(kernel.source))
        if path is None:
            raise wb.WorkbenchError(f"{subject.file.name} wasn't committed at '{name}', so its kernel has no history.")
        if (revision := revision_of(path)) is None and old_code:
            return kernel
        if revision is None:
            raise wb.WorkbenchError(f"'{path}' is not in a git repository.")
        return kernel.with_source(revision.source(kernel.source))

    return make_kernel


@contextlib.contextmanager
def _as_of(revision: Revision) -> Iterator[None]:
    try:
        with revision.importing():
            yield
    except (wb.WorkbenchError, AttributeError, ImportError, TypeError) as error:
        raise wb.WorkbenchError(f"At '{revision.name}': {error}") from None


def _kernel_function(file: Path, name: str) -> Callable[..., wb.Kernel]:
    if not file.is_file():
        raise wb.WorkbenchError(f"The file '{file}' does not exist.")
    file = file.absolute()
    with _running(file):
        defined = runpy.run_path(str(file), run_name=file.stem)
    chosen = _choose(defined, file, name)
    make: Callable[..., Any] = (lambda: chosen) if isinstance(chosen, wb.Kernel) else chosen

    @wraps(make)
    def make_kernel(**shape: Any) -> wb.Kernel:
        with _running(file):
            kernel = make(**shape)
        if not isinstance(kernel, wb.Kernel):
            raise wb.WorkbenchError(
                f"{make.__name__} in {file.name} returns a {type(kernel).__name__}, not a wb.Kernel."
            )
        return kernel

    return make_kernel


def _choose(defined: dict[str, Any], file: Path, name: str) -> Any:
    """Returns what `name` names; or else the file's only function that makes a kernel, or its only kernel."""
    if name:
        if not (callable(defined.get(name)) or isinstance(defined.get(name), wb.Kernel)):
            raise wb.WorkbenchError(f"{file.name} defines no kernel or function called '{name}'.")
        return defined[name]
    functions = [
        key
        for key, value in defined.items()
        if inspect.isfunction(value) and value.__module__ == file.stem and not key.startswith("_")
        if "Kernel" in value.__code__.co_names or "Kernel" in str(value.__annotations__.get("return"))
    ]
    found = functions or [key for key, value in defined.items() if isinstance(value, wb.Kernel)]
    if not found:
        raise wb.WorkbenchError(f"{file.name} defines no wb.Kernel, and no function that returns one.")
    if len(found) > 1:
        raise wb.WorkbenchError(f"{file.name} defines {', '.join(found)}. Choose one, as in {file.name}:{found[0]}.")
    return defined[found[0]]


@contextlib.contextmanager
def _running(file: Path) -> Iterator[None]:
    """Runs a user's code in its own folder, where its sources and modules are, and reports its error in one line."""
    sys.path.insert(0, str(file.parent))
    try:
        with contextlib.chdir(file.parent):
            yield
    except wb.WorkbenchError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{file.name}:{lines[-1]}" if lines else file.name
        raise wb.WorkbenchError(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(file.parent))
