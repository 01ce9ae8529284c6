"""Compiles CUDA with NVRTC, which needs no GPU."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from workbench.backends.build_log import build_failure
from workbench.backends.cuda.entries import (
    CudaBuilt,
    constants_in,
    listed_entries,
    parameters_in,
    signature_expression,
    synchronizes_grid,
)
from workbench.backends.cuda.host_headers import PRELUDE, write_host_headers
from workbench.backends.cuda.programs import find_program
from workbench.kernel.defines import split_defines
from workbench.kernel.flags import FOLDER_OPTIONS
from workbench.kernel.inspection import Inspection, Resources, assembler_report, registers_and_spills
from workbench.kernel.plan import Build

_SIGNATURE_CODE = Path(__file__).with_name("signature.cuh").read_text()
# NVRTC's cache would start the driver in every process that compiles.
_OWN_OPTIONS = ("--no-cache", "--device-as-default-execution-space")
_ARCHITECTURE_OPTIONS = ("-arch=", "--gpu-architecture=")
# To nvcc these are for the host's code, and NVRTC refuses them.
_HOST_OPTION = re.compile(r"-O\d|-g|-Xcompiler=.*|--compiler-options=.*|--expt-(relaxed-constexpr|extended-lambda)")
_TAKES_OPTIONS = ("-Xptxas", "--ptxas-options", "-Xcompiler", "--compiler-options")
_PLACE = re.compile(r"^(.+?)\((\d+)\):", re.MULTILINE)
_ERROR_COUNT = re.compile(r"\d+ .*errors? detected in the compilation of .*")  # it names the temporary file
_NAME_EXPRESSIONS = "__nv_name_map"  # what NVRTC's messages call the list of entry points


def nvrtc_version() -> tuple[int, int]:
    return tuple(nvrtc.nvrtcVersion()[1:])


def compile_module(build: Build, architecture: str) -> CudaBuilt:
    entries = listed_entries(build.epilogue)
    with _compiled(build, architecture) as program:
        ptx, mangled = _ptx(program), {entry: _mangled(program, entry) for entry in entries}
        return CudaBuilt(
            _cubin(program) or ptx.encode() + b"\0",
            _log(program),
            {entry: parameters_in(_mangled(program, signature_expression(entry))) for entry in entries},
            mangled,
            constants_in(ptx),
            frozenset(entry for entry in entries if synchronizes_grid(ptx, mangled[entry])),
        )


def inspect_module(build: Build, architecture: str) -> Inspection:
    with _compiled(build, architecture, inspecting=True) as program:
        log = _log(program)
        resources = {entry: _resources(log, _mangled(program, entry)) for entry in listed_entries(build.epilogue)}
        return Inspection(build_log=log, code=_ptx(program), sass=disassemble(_cubin(program)), resources=resources)


def disassemble(cubin: bytes) -> str:
    """Returns a cubin's SASS, or nothing if nvdisasm isn't installed."""
    if not cubin or not (program := find_program("nvdisasm")):
        return ""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        return subprocess.run([program, "--print-code", file.name], capture_output=True, text=True).stdout.strip()


def nvrtc_options(flags: Sequence[str], architecture: str) -> list[str]:
    """Turns flags as nvcc takes them into NVRTC's, which have no value in a word of its own."""
    options: list[str] = []
    for word in flags:
        if options and (options[-1] in _TAKES_OPTIONS or not word.startswith("-")):
            options[-1] += f"={word}"
        else:
            options.append(word)
    options = [each for each in options if not _HOST_OPTION.fullmatch(each)]
    if not any(each.startswith(_ARCHITECTURE_OPTIONS) for each in options):
        options.append(f"-arch={architecture}")
    return [*options, *(each for each in _OWN_OPTIONS if each not in options)]


@contextmanager
def _compiled(build: Build, architecture: str, *, inspecting: bool = False) -> Iterator[Any]:
    defines, flags = split_defines(build.flags)
    names = listed_entries(build.epilogue)
    names += [] if inspecting else list(map(signature_expression, names))
    with tempfile.TemporaryDirectory() as folder:
        epilogue = "" if inspecting else f'#line 1 "signature.cuh"\n{_SIGNATURE_CODE}'
        main, *search = build.source.snapshot.write_tree(Path(folder), "wb_main.cu", epilogue, build.replacing)
        options = nvrtc_options(flags, architecture) + ["-Xptxas=-v"] * inspecting
        # As text, not as -D options, which would also reach the declarations that NVRTC makes first.
        text = PRELUDE + "".join(f"#define {name} {value}\n" for name, value in (*build.defines, *defines))
        for option, path in zip(search[::2], search[1::2], strict=True):
            if option in FOLDER_OPTIONS:
                options.append(f"-I{path}")
            else:
                text += f'#include "{path}"\n'
        options += (f"-I{each}" for each in _system_folders())
        _, program = nvrtc.nvrtcCreateProgram(text.encode() + Path(main).read_bytes(), main.encode(), 0, [], [])
        try:
            for name in names:
                nvrtc.nvrtcAddNameExpression(program, name.encode())
            if nvrtc.nvrtcCompileProgram(program, len(options), [each.encode() for each in options])[0]:
                raise _failure(_log(program), listed_entries(build.epilogue))
            yield program
        finally:
            nvrtc.nvrtcDestroyProgram(program)


def _failure(log: str, entries: Sequence[str]) -> Exception:
    failure = build_failure(log)
    if failure.message.startswith(_NAME_EXPRESSIONS):
        cause = failure.message.partition("\n")[0].partition("error: ")[2]
        failure.message = f"The entry point {' or '.join(entries)} is no __global__ function of the source: {cause}."
        failure.bad_arguments = True
    return failure


@cache
def _system_folders() -> list[str]:
    """The stand-ins for the host's headers, and the toolkit's headers."""
    stand_ins = tempfile.mkdtemp()
    write_host_headers(Path(stand_ins))
    return [stand_ins, *dict.fromkeys(filter(None, map(pathfinder.find_nvidia_header_directory, ("cccl", "cudart"))))]


def _resources(log: str, mangled: str) -> Resources:
    registers, spill_bytes = registers_and_spills(log, mangled)
    if registers is None:
        return Resources()
    report = assembler_report(log, mangled)
    shared, stack = (re.search(rf"(\d+) bytes {what}", report) for what in ("smem", "stack frame"))
    return Resources(
        registers=registers,
        spill_bytes=spill_bytes,
        local_bytes=int(shared[1]) if shared else 0,
        private_bytes=int(stack[1]) if stack else 0,
    )


def _output(program: Any, size_of: Callable[..., Any], read: Callable[..., Any]) -> bytes:
    content = bytearray(size_of(program)[1] or 0)
    if content:
        read(program, content)
    return bytes(content)


def _log(program: Any) -> str:
    """Returns the log, with places written as other compilers write them: file:line."""
    log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    return _PLACE.sub(r"\1:\2:", _ERROR_COUNT.sub("", log.rstrip(b"\0").decode(errors="replace"))).strip()


def _ptx(program: Any) -> str:
    return _output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0").decode(errors="replace")


def _cubin(program: Any) -> bytes:
    return _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)


def _mangled(program: Any, name: str) -> str:
    return nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()
