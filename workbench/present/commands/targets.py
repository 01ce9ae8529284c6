"""What a command works on: a bundled operator, or a user's Python file."""

import contextlib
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
from workbench.cluster.opening import matching_devices
from workbench.kernel.language import source_suffixes
from workbench.operators.catalog import find_operator
from workbench.present.commands.options import parse_values


@dataclass(frozen=True)
class Subject:
    make_kernel: Callable[..., wb.Kernel]
    device: "str | wb.Device | None"
    budget: int | None = None

    def shapes(self, texts: list[str] | None) -> list[dict[str, Any]]:
        names = tuple(inspect.signature(self.make_kernel).parameters)
        return [parse_values(text, names) for text in texts or [""]]


def find_subjects(target: str, device: str | None, scheduler: str | None) -> list[Subject]:
    """An operator's kernel depends on the device, so on a cluster there is one for each different device."""
    path, _, name = target.partition(".py:")
    if name or target.endswith(".py"):
        return [Subject(_kernel_function(Path(f"{path}.py" if name else target), name), device)]
    if target.endswith(tuple(source_suffixes())):
        raise wb.WorkbenchError(f"'{target}' needs arguments and sizes: pass a .py file that makes a wb.Kernel of it.")
    operator = find_operator(target)
    found = matching_devices(device, None, scheduler)
    return [Subject(partial(operator.make_kernel, each), each, operator.budget) for each in found]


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
    """The one function that makes a kernel, or else the one kernel."""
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
    """A user's code runs in its own folder, where its sources and modules are, and fails in one line."""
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
