"""What a back end must offer. To add one, subclass `Backend` in a new folder and list it in `workbench/__init__.py`.

A `Backend` is used in the caller and in the worker, so it imports its driver only inside the methods that run in the
worker. The `Driver` that it opens there does the building and launching.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

from workbench.backends.driver import Driver
from workbench.kernel.device import Device
from workbench.kernel.kernel import Kernel, Variant
from workbench.kernel.language import Language, backend_languages, language_named
from workbench.kernel.plan import Built, Call, Plan
from workbench.measuring.trial import Failure


@dataclass(frozen=True)
class Finding:
    """One fault that a sanitizer reported. `other_line` is the line of a race's second access."""

    kind: str
    file: str
    line: int | None
    other_line: int | None
    entry: str
    work_item: str
    message: str


class Sanitizer(Protocol):
    """One run of a tool that watches a kernel's memory accesses."""

    @property
    def name(self) -> str: ...

    @property
    def looks_for(self) -> str: ...

    def adapt(self, variant: Variant) -> Variant:
        """The variant as the tool can run it. Raises `WorkbenchError` if it can't."""

    def environment(self, log: Path) -> dict[str, str]:
        """The variables that put a worker under the tool, with reports going to `log`."""

    def command(self, log: Path) -> list[str]:
        """The program and options that start such a worker, if the variables aren't enough."""

    def simulator(self) -> Device | None:
        """The device that the tool simulates, or None if it watches a real one. It is called in such a worker."""

    def findings(self, log: str) -> list[Finding]: ...

    def obstacle(self, log: str) -> str | None:
        """What in the kernel the tool couldn't handle, if its log or a failure's message says so."""


class Backend(Language, ABC):
    kinds: tuple[str, ...]
    """The values of `Device.kind` by which a user can ask for its devices."""
    install_advice: str
    """What a user is told when it has no device."""
    has_device_clock: bool
    """Whether launches can be timed by the device's own events."""
    discovery_variables: tuple[str, ...] = ()
    """The environment variables that change which devices it finds."""
    result_variables = ""
    """A pattern for the names of the environment variables that change its builds or runs."""
    has_static_variables = False
    """Whether a loaded build can keep values from one launch to the next."""
    only_for_its_language = False
    """Whether its devices are left out when no kernel says the language, since no bundled operator runs on them."""
    sanitizers: tuple[Sanitizer, ...] = ()
    """They run in turn. A kernel that the first can't handle is refused; for a later one, a warning says so."""

    @abstractmethod
    def list_devices(self) -> list[Device]:
        """Its devices, the preferred first. It is called in a worker."""

    @abstractmethod
    def open(self, device: Device) -> Driver:
        """Starts the driver. It is called in a worker."""

    def compile_target(self, name: str) -> Device | None:
        """A device that can only compile, if this is the name of an architecture such as "sm_90"."""
        return None

    def variables_of(self, device: Device) -> str:
        """Returns the part of `result_variables` that affects one device."""
        return self.result_variables

    def refuses_work_group(self, failure: Failure) -> bool:
        """Whether a launch failed in a way that a smaller work-group may avoid."""
        return False

    def preload(self) -> None:
        """Loads its libraries in a worker that doesn't yet know its device."""

    def advice_for(self, device_name: str) -> str | None:
        """What to install, if this is the name of one of its devices that is missing."""
        return None

    def argument_mismatch(self, plan: Plan, built: Built) -> str | None:
        """How the plan's arguments fail to fit the built entry points, if they do."""
        return None

    def inspection_environment(self, folder: Path, calls: Sequence[Call]) -> dict[str, str]:
        """The variables under which a driver builds afresh for `calls`, and leaves its code in `folder`."""
        return {}

    def ceiling_kernels(self, device: Device) -> tuple[Kernel, Kernel] | None:
        """A copy and a chain of multiply-adds, which measure the device's bandwidth and arithmetic rate."""
        return None


def backends() -> list[Backend]:
    return cast(list[Backend], backend_languages())


def backend_for(language: str) -> Backend:
    wanted = language_named(language)
    return next(backend for backend in backends() if wanted in (backend, *backend.dialects))
