"""Resources and code of an OpenCL program, as far as each driver gives them."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pyopencl as cl
from pyopencl._cl import _Program as Program

from workbench.kernel.inspection import Inspection, Resources, registers_and_spills
from workbench.measuring.trial import Failure


def verbose_flags(device: cl.Device) -> tuple[str, ...]:
    return ("-cl-nv-verbose",) if "cl_nv_compiler_options" in device.extensions else ()


def inspect_program(program: Program, device: cl.Device, log: str, entries: Sequence[str]) -> Inspection:
    kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
    info, resources = cl.kernel_work_group_info, {}
    for entry in entries:
        if entry not in kernels:
            raise Failure(
                "build_error", f"There is no kernel '{entry}'; the source has {', '.join(kernels) or 'none'}."
            )
        registers, spill_bytes = registers_and_spills(log, entry)
        resources[entry] = Resources(
            registers=registers,
            spill_bytes=spill_bytes,
            local_bytes=kernels[entry].get_work_group_info(info.LOCAL_MEM_SIZE, device),
            private_bytes=kernels[entry].get_work_group_info(info.PRIVATE_MEM_SIZE, device),
            max_group_size=kernels[entry].get_work_group_info(info.WORK_GROUP_SIZE, device),
        )
    code = _code(bytes(program.get_info(cl.program_info.BINARIES)[0]), entries)
    sass = _sass(entries) if verbose_flags(device) else ""
    return Inspection(build_log=log, code=code, sass=sass, resources=resources)


def _sass(entries: Sequence[str]) -> str:
    """NVIDIA's driver leaves the machine code in its cache, which is the worker's folder. Its last build counts."""
    try:
        from workbench.backends.cuda.compiler import disassemble
    except ImportError:
        return ""
    for file in sorted(filter(Path.is_file, Path().glob("*/*/*")), key=lambda each: -each.stat().st_mtime_ns):
        cubin = b"".join(file.read_bytes().partition(b"\x7fELF")[1:])
        if all(f".text.{entry}\0".encode() in cubin for entry in entries):
            return disassemble(cubin)
    return ""


def _code(binary: bytes, entries: Sequence[str]) -> str:
    """NVIDIA's binary is PTX. In the worker's folder, Intel's runtime leaves assembly, and PoCL libraries."""
    if b"\n.target " in binary[:4096]:
        return binary.rstrip(b"\0").decode(errors="replace")
    if listings := sorted(Path().glob("*.s")):
        return "\n".join(file.read_text(errors="replace") for file in listings)
    libraries = sorted(library for library in Path().rglob("*.so") if library.stem in entries)
    if not libraries or not shutil.which("objdump"):
        return ""
    return "\n".join(map(_disassembled, libraries)).strip()


def _disassembled(library: Path) -> str:
    """A library's instructions, and then its constants."""
    parts = (["--disassemble", "--no-show-raw-insn", "--section=.text"], ["--full-contents", "--section=.rodata"])
    code, constants = (
        subprocess.run(["objdump", *part, library], capture_output=True, text=True, errors="replace").stdout
        for part in parts
    )
    return f"{code}\n{''.join(constants.partition('Contents of')[1:])}"
