"""Runs an application with the interposer between it and its OpenCL drivers."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from workbench.backends.c.compiler import find_compiler
from workbench.backends.wheels import installed_file, intel_runtime
from workbench.capture.records import Disguise
from workbench.kernel.device import Device
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of
from workbench.kernel.plan import Build
from workbench.kernel.source import FilePath, Source
from workbench.measuring.trial import Failure

Command = Sequence[FilePath]

_PREFIX = "WORKBENCH_CAPTURE_"
_LIBRARY = "interposer.so"
# The library's code must run on every machine that shares the cache.
_PORTABLE = {"x86_64": ("-march=x86-64",), "aarch64": ("-march=armv8-a", "-mno-outline-atomics")}
# A loader closes a driver that has no platform, but the hooks must stay.
_FLAGS = ("-O2", "-fvisibility=hidden", "-Wl,-z,nodelete", *_PORTABLE.get(platform.machine(), ()))
# With these off, the libraries build from source.
_BINARY_CACHES_OFF = {"PYOPENCL_NO_CACHE": "1", "OPENCV_OPENCL_CACHE_ENABLE": "0"}
# A GPU fills a sub-group across all dimensions of the work-group. Without this, Intel's CPU runtime uses only the
# first, and OpenVINO's reordering of weights goes wrong.
_LINEAR_SUB_GROUPS = {"CL_CONFIG_CPU_SUB_GROUP_CONSTRUCTION": "-1"}
_REMEMBERED_SOURCE_BYTES = 256 << 20
_INTERRUPT_GRACE_S = 2.0


@dataclass(frozen=True)
class Ending:
    exit_status: int
    """As a shell gives it: 128 plus the signal's number if one ended the application."""
    wall_ms: float
    interrupted: bool


def checked_command(command: Command, variables: Mapping[str, str] | None) -> list[str]:
    if isinstance(command, str | os.PathLike) or not command:
        raise WorkbenchError('The command must be a list of words, such as ["python", "infer.py"].')
    words = [str(word) for word in command]
    if not shutil.which(words[0], path=(variables or {}).get("PATH")):
        raise WorkbenchError(f"Can't run '{words[0]}': there is no such program, or it is not executable.")
    return words


def environment(disguise: Disguise, variables: Mapping[str, str] | None) -> dict[str, str]:
    """Returns the application's environment, in which every OpenCL loader finds the interposer among its drivers."""
    given = {**os.environ, **(variables or {})}
    known = {name: value for name, value in given.items() if not name.startswith(_PREFIX)}
    registered = _registered_drivers(known)
    named = [each for each in known.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if each and _is_driver(each)]
    bundled = intel_runtime()
    if bundled and "OCL_ICD_VENDORS" not in known and (disguise.as_gpu or not (registered or named)):
        registered, named = {"intel-opencl-rt.icd": bundled}, []
        # OpenVINO brings an older copy of this library, with which the runtime fails to load.
        preloaded = (installed_file("tbb", "libtbb.so.12") if disguise.as_gpu else None, known.get("LD_PRELOAD"))
        known |= {"LD_PRELOAD": " ".join(filter(None, preloaded))} if any(preloaded) else {}
    library = str(_interposer())
    settings = {name.upper(): "1" for name, wanted in asdict(disguise).items() if wanted}
    settings |= {"DRIVERS": os.pathsep.join([*named, *registered.values()]), "BINARIES": str(_remembered_sources())}
    loader = {
        "OCL_ICD_VENDORS": f"{_vendors_folder({'0-workbench.icd': library, **registered})}/",  # CUDA's needs the slash
        # CUDA's loader cuts this variable short as it reads it, so only the first name is sure to stay.
        "OCL_ICD_FILENAMES": os.pathsep.join([*named, library]),
    }
    known = (_LINEAR_SUB_GROUPS if disguise.as_gpu else {}) | known
    return known | _BINARY_CACHES_OFF | loader | {_PREFIX + name: value for name, value in settings.items()}


def as_shown(device: Device, disguise: Disguise) -> Device:
    """Returns the device with the settings that it had for the application."""
    missing = {name: value for name, value in _LINEAR_SUB_GROUPS.items() if name not in dict(device.variables)}
    if not (disguise.as_gpu and missing and device.kind == "cpu" and device.driver.startswith("Intel")):
        return device
    driver = "; ".join([device.driver, *(f"{name}={value}" for name, value in missing.items())])
    return replace(device, driver=driver, variables=(*device.variables, *missing.items()))


def run(command: list[str], variables: Mapping[str, str], folder: Path, *, quiet: bool, **settings: object) -> Ending:
    """Runs the application until it ends, with its log in `folder`. `settings` are as in the interposer's drivers.h."""
    (folder / "processes").mkdir(parents=True, exist_ok=True)
    own = {_PREFIX + name.upper(): str(value) for name, value in {"folder": folder.absolute(), **settings}.items()}
    nowhere = subprocess.DEVNULL if quiet else None
    sys.stdout.flush()
    start = time.perf_counter()
    try:
        process = subprocess.Popen(
            command, env={**variables, **own}, stdin=nowhere, stdout=nowhere, stderr=nowhere, close_fds=False
        )
    except OSError as error:
        raise WorkbenchError(f"Can't run '{command[0]}': {error.strerror}.") from None
    interrupted = False
    with _passing_on_termination(process):
        try:
            process.wait()
        except KeyboardInterrupt:
            interrupted = True
            _let_it_stop(process)
    status = process.returncode
    return Ending(status if status >= 0 else 128 - status, 1000 * (time.perf_counter() - start), interrupted)


def _let_it_stop(process: subprocess.Popen[bytes]) -> None:
    """Ctrl-C reaches the application too, and it decides what to do. A second one kills it."""
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_INTERRUPT_GRACE_S)
        if not sys.__stdin__ or not sys.__stdin__.isatty():  # then the signal may have been sent to this process alone
            process.send_signal(signal.SIGINT)
        process.wait()
    except KeyboardInterrupt:
        process.kill()
        process.wait()


@contextmanager
def _passing_on_termination(process: subprocess.Popen[bytes]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _is_driver(library: str) -> bool:
    return Path(library).name != _LIBRARY


def _registered_drivers(variables: Mapping[str, str]) -> dict[str, str]:
    """The drivers that a loader would find in its folder, by the name of each one's `.icd` file."""
    usual = variables.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors"
    if chosen := variables.get("OCL_ICD_VENDORS"):
        if chosen.endswith(".icd"):
            files = [Path(usual, chosen) if Path(usual, chosen).is_file() else Path(chosen)]
        elif Path(chosen).is_dir() or chosen.endswith("/"):
            files = list(Path(chosen).glob("*.icd"))
        else:
            return {"chosen.icd": chosen}
    else:
        conda = Path(variables.get("CONDA_PREFIX", "/"), "etc/OpenCL/vendors")
        files = [*conda.glob("*.icd"), *Path(usual).glob("*.icd")]
    libraries = {file.name: os.fsdecode(file.read_bytes()).strip() for file in files if os.access(file, os.R_OK)}
    return {name: library for name, library in libraries.items() if library and _is_driver(library)}


def _cache(*parts: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernel-workbench").absolute()
    for folder in (root, root.joinpath(*parts)):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def _write_once(file: Path, content: bytes) -> None:
    if not file.exists():
        partial = file.with_name(f"{os.getpid()}-{threading.get_ident()}.partial")
        partial.write_bytes(content)
        partial.replace(file)


def _vendors_folder(libraries: Mapping[str, str]) -> Path:
    """It is in the cache, since processes that outlive the application may still need it."""
    folder = _cache("vendors", key_of(libraries)[:16])
    for name, library in libraries.items():
        _write_once(folder / name, os.fsencode(library) + b"\n")
    return folder


def _remembered_sources() -> Path:
    """The folder with the source of each binary that an application has asked for. The oldest are dropped."""
    folder, total = _cache("sources-of-binaries"), 0
    with suppress(FileNotFoundError):  # another capture is dropping them too
        for file in sorted(folder.iterdir(), key=lambda file: -file.stat().st_mtime):
            if (total := total + file.stat().st_size) > _REMEMBERED_SOURCE_BYTES:
                file.unlink()
    return folder


def _interposer() -> Path:
    """Returns the library, which is built at its first use."""
    if sys.platform != "linux":
        raise WorkbenchError("Capturing needs Linux. A capture that was made there opens anywhere.")
    source = Source.read(Path(__file__).with_name("interposer") / "interposer.c")
    library = _cache("interposer", key_of(source.digest, _FLAGS, platform.libc_ver())[:16]) / _LIBRARY
    if not library.exists():
        if not (compiler := find_compiler()):
            raise WorkbenchError("Capturing needs a C compiler: install the `cpu` extra or gcc, or set CC.")
        try:
            _write_once(library, compiler.shared_library(Build(source, _FLAGS, ())).binary)
        except Failure as failure:
            raise WorkbenchError(f"{compiler.version} can't build the interposer: {failure}") from None
    return library
