"""Makes each build that an application made into a program that needs no other file."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from workbench.backends.c.compiler import find_compiler
from workbench.backends.host import cores
from workbench.capture.folder import Log, damaged, read_record, read_text, write_record
from workbench.capture.options import is_safe, option_words
from workbench.capture.records import BuildRecord, DeviceRecord, Program, Unit
from workbench.capture.signatures import outline
from workbench.kernel.defines import macro_name, own_definitions, split_defines
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.keys import key_of
from workbench.kernel.snapshot import code_lines, decoded, read_from_disk
from workbench.kernel.source import Source

_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b.*", re.MULTILINE)
_PREPROCESS_LIMIT_S = 30


def complete_programs(folder: Path, log: Log) -> None:
    """Turns the folder's builds into programs, while the headers that they include are still there."""
    devices = {launch.program: log.devices[launch.device] for launch in log.launches.values()}

    def complete(build: Path) -> None:
        text, program = _prepared(read_record(BuildRecord, build), devices[build.stem], use_disk=True)
        (folder / "programs" / f"{build.stem}.cl").write_bytes(text.encode(errors="surrogateescape"))
        write_record(program, folder / "programs" / build.name)
        build.unlink()

    (folder / "programs").mkdir(exist_ok=True)
    with ThreadPoolExecutor(cores()) as threads:
        list(threads.map(complete, (each for each in folder.glob("builds/*.json") if each.stem in devices)))


def read_program(folder: Path, name: str, device: DeviceRecord) -> tuple[str, Program]:
    """Returns a program's text and the rest of it."""
    file, build = folder / "programs" / f"{name}.json", folder / "builds" / f"{name}.json"
    if build.exists() and not file.exists():  # the workbench was killed, or the process outlived it
        return _prepared(read_record(BuildRecord, build), device, use_disk=False)
    program, text = read_record(Program, file), read_text(file.with_suffix(".cl"))
    if _digest(text) != program.digest:
        raise damaged(file.with_suffix(".cl"), "it is not the source that was captured; edit a copy of it instead")
    if unsafe := [flag for flag in program.flags if not is_safe(flag)]:
        raise damaged(file, f"it has the option {unsafe[0]!r:.60}, which is never passed to a driver")
    return text, program


def as_source(text: str, name: str) -> Source:
    """Returns a program's text as a source. Its own headers are in it, so no file is read for it."""
    file = Path(f"/{name}.cl")
    source = Source.read(file, reader={file: text.encode(errors="surrogateescape")}.get)
    return replace(source, path=None)


def edited_headers(program: Program) -> list[str]:
    """The headers on this machine that differ from the ones that were captured."""
    contents = {path: read_from_disk(Path(path)) for path in program.headers if "\0" not in path}
    return [
        path for path, content in contents.items() if content and _digest(decoded(content)) != program.headers[path]
    ]


def _digest(text: str) -> str:
    return key_of(text.removeprefix("\ufeff").replace("\r\n", "\n"))


def _prepared(build: BuildRecord, device: DeviceRecord, *, use_disk: bool) -> tuple[str, Program]:
    headers: dict[str, str] = {}
    try:
        texts = [_with_headers(unit, Path(build.working_folder), headers, use_disk) for unit in build.units]
    except WorkbenchError as error:
        return "", Program(_digest(""), obstacle=f"Its headers can't be gathered: {error}")
    options = [[word for word in option_words(unit.options) if is_safe(word)] for unit in build.units]
    if len({tuple(each) for each in options}) > 1:
        texts = [_between_defines(text, split_defines(own)[0]) for text, own in zip(texts, options, strict=True)]
        options = [[word for own in options for word in own if not word.startswith("-D")]]
    text, flags = "\n".join(texts), dict.fromkeys(word for own in options[:1] for word in own)
    # The workbench lets a flag replace the source's own definition, but to a driver the source has the last word.
    own_macros = {name for name, _ in own_definitions(code_lines(text))}
    for flag in [flag for flag in flags if flag.startswith("-D")]:
        ((head, value),) = split_defines([flag])[0]
        if macro_name(head) in own_macros:
            text = f"#define {head} {value}\n{text}"
            del flags[flag]
    types, kernels = outline(_preprocessed(text, list(flags), device))
    return text, Program(_digest(text), tuple(flags), types, kernels, headers)


def _between_defines(text: str, defines: tuple[tuple[str, str], ...]) -> str:
    """Gives one of several linked sources its own macros."""
    before = "".join(f"#define {head} {value}\n" for head, value in defines)
    return f"{before}{text}\n" + "".join(f"#undef {macro_name(head)}\n" for head, _ in defines)


def _with_headers(unit: Unit, working_folder: Path, digests: dict[str, str], use_disk: bool) -> str:
    """Returns the source with its headers pasted in, and adds the digest of each that came from the disk."""
    words = option_words(unit.options)
    forced = "".join(f'#include "{word.removeprefix("-include")}"\n' for word in words if word.startswith("-include"))
    if not _INCLUDE.search(text := forced + unit.source):
        return text
    main = working_folder.resolve() / "source.cl"
    given = {main.parent / name: content for name, content in {**unit.headers, main.name: text}.items()}

    def read(file: Path) -> bytes | None:
        if file in given:
            return given[file].encode(errors="surrogateescape")
        if (content := read_from_disk(file) if use_disk else None) is not None:
            digests[str(file)] = _digest(decoded(content))
        return content

    folders = [main.parent, *(main.parent / word[2:] for word in words if word.startswith("-I"))]
    return Source.read(main, include_dirs=[each for each in folders if each.is_dir()], reader=read).text


def _preprocessed(text: str, flags: list[str], device: DeviceRecord) -> str:
    """Expands the macros with the C preprocessor, which is told what the device's compiler predefines."""
    if not (compiler := find_compiler()):
        return ""
    versions = {f"CL_VERSION_{each // 100}_{each // 10 % 10}": each for each in (100, 110, 120, 200, 210, 220, 300)}
    predefined = dict.fromkeys(["__IMAGE_SUPPORT__", "__ENDIAN_LITTLE__", *re.findall(r"\w+", device.extensions)], 1)
    predefined |= versions | {
        "__OPENCL_VERSION__": _version_in(device.version, r"OpenCL (\d)\.(\d)"),
        "__OPENCL_C_VERSION__": _version_in(" ".join(flags), r"-cl-std=CL(\d)\.(\d)"),
    }
    defines = "".join(f"#define {head} {value}\n" for head, value in (*predefined.items(), *split_defines(flags)[0]))
    command = [compiler.command[0], "clang"] if compiler.is_zig else list(compiler.command)
    command += ["-E", "-P", "-w", "-undef", "-xc", "-"]
    code = (defines + _INCLUDE.sub("", text) + "\n").encode(errors="surrogateescape")
    with suppress(subprocess.TimeoutExpired):
        # An #error makes it fail, but it still prints the rest.
        done = subprocess.run(command, input=code, capture_output=True, timeout=_PREPROCESS_LIMIT_S)
        return done.stdout.decode(errors="replace")
    return ""


def _version_in(text: str, pattern: str) -> int:
    found = re.search(pattern, text)
    return 100 * int(found[1]) + 10 * int(found[2]) if found else 120
