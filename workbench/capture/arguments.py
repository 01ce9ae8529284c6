"""Gives a captured launch's bytes the types of its kernel's signature."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.capture.records import ArgumentRecord, LaunchRecord, MemoryRecord
from workbench.capture.signatures import CType
from workbench.kernel.arguments import Addressing, Alias, Filter, Image, ImageType, InOut, Local, Sampler
from workbench.kernel.errors import WorkbenchError
from workbench.kernel.images import AXES

Parameters = list[tuple[str, CType]]

# By OpenCL's constants.
_IMAGE_TYPES: dict[int, ImageType] = {
    0x10F1: "2d",
    0x10F2: "3d",
    0x10F3: "2d_array",
    0x10F4: "1d",
    0x10F5: "1d_array",
    0x10F6: "1d_buffer",
}
# Where red, green, blue and alpha are in a pixel of CL_R, CL_RG, CL_RGBA, CL_BGRA and CL_ARGB.
_CHANNELS = {0x10B0: [0], 0x10B2: [0, 1], 0x10B5: [0, 1, 2, 3], 0x10B6: [2, 1, 0, 3], 0x10B7: [1, 2, 3, 0]}
_NORMALIZED = dict(enumerate(["i1", "i2", "u1", "u2"], start=0x10D0))
_CHANNEL_TYPES = _NORMALIZED | dict(enumerate(["i1", "i2", "i4", "u1", "u2", "u4", "f2", "f4"], start=0x10D7))
_ADDRESSING: dict[int, Addressing] = {
    0x1130: "none",
    0x1131: "clamp_to_edge",
    0x1132: "clamp",
    0x1133: "repeat",
    0x1134: "mirrored_repeat",
}
_FILTERS: dict[int, Filter] = {0x1140: "nearest", 0x1141: "linear"}
_WRITE_ACCESS = {"write_only", "__write_only", "read_write", "__read_write"}
_BYTE = np.dtype(np.uint8)


@dataclass(frozen=True, eq=False)
class Memory:
    """A buffer or an image, before and after the launch."""

    before: np.ndarray
    after: np.ndarray
    is_result: bool
    is_writable: bool
    """Whether its type lets the kernel write to it."""
    image: Image | None = None

    def argument(self, content: np.ndarray | InOut) -> np.ndarray | InOut | Image:
        return replace(self.image, content=content) if self.image else content


def obstacle(launch: LaunchRecord, memory: MemoryRecord, parameters: Parameters) -> str:
    """Why these arguments can't be passed again, or nothing if they can."""
    if len(parameters) != len(launch.arguments) or len(dict(parameters)) != len(parameters):
        return "Its signature could not be read from the source."
    for number, (each, (name, ctype)) in enumerate(zip(launch.arguments, parameters, strict=True)):
        if "queue_t" in ctype.words:
            return f"It enqueues kernels of its own, in '{name}'."
        if each.kind == "value" and ctype.is_pointer and each.value.strip("0"):
            return f"Its argument '{name}' is memory from an extension, such as OpenGL sharing."
        if each.kind == "image" and not _is_known_image(each):
            return f"Its image '{name}' has a format that wb.Image lacks."
        if each.kind == "sampler" and (each.addressing not in _ADDRESSING or each.filter not in _FILTERS):
            return f"Its sampler '{name}' has a mode that wb.Sampler lacks."
        if each.made_from is not None and any(memory.before[at] != memory.after[at] for at in (number, each.made_from)):
            return f"It writes to memory that it has both as a buffer and as the image '{name}'."
        if each.kind in ("unset", "unified", "pipe"):
            return f"Its argument '{name}' is {each.kind}."
    return ""


def typed_arguments(
    launch: LaunchRecord,
    memory: MemoryRecord,
    parameters: Parameters,
    read: Callable[[tuple[str, ...], int], np.ndarray],
    dtypes: Mapping[str, DTypeLike],
) -> dict[str, Any]:
    """Returns each argument by name: a `Memory`, or else what `wb.Kernel` takes. `read` joins chunks."""
    names = [name for name, _ in parameters]
    buffers = [name for name, each in zip(names, launch.arguments, strict=True) if each.kind == "buffer"]
    for name in dtypes.keys() - buffers:
        raise WorkbenchError(f"dtypes= names '{name}', but the buffers of {launch.kernel} are {', '.join(buffers)}.")
    arguments: dict[str, Any] = {}
    for number, (each, (name, ctype)) in enumerate(zip(launch.arguments, parameters, strict=True)):
        if not each.has_memory:
            arguments[name] = _without_memory(each, ctype)
        elif each.owner != number:
            arguments[name] = Alias(names[each.owner], each.offset)
        else:
            nbytes, changed = launch.region_bytes(number), memory.before[number] != memory.after[number]
            before = read(memory.before[number], nbytes)
            after = read(memory.after[number], nbytes) if changed else before
            members = [parameters[at] for at in launch.members(number)]
            if each.kind == "image":
                arguments[name] = _image(each, before, after, [ctype for _, ctype in members])
            else:
                dtype = _region_dtype(ctype, members, dtypes)
                writable = changed or not all(ctype.is_read_only for _, ctype in members)
                arguments[name] = Memory(_as_elements(before, dtype), _as_elements(after, dtype), changed, writable)
    return arguments


def _without_memory(argument: ArgumentRecord, ctype: CType) -> Any:
    if argument.kind == "sampler":
        return Sampler(bool(argument.normalized), _ADDRESSING[argument.addressing], _FILTERS[argument.filter])
    if argument.kind == "local" and ctype.is_local:
        return Local(argument.nbytes)
    if ctype.is_pointer or not argument.value:
        return None
    value = bytes.fromhex(argument.value)
    if ctype.dtype is None or ctype.dtype.names or ctype.dtype.itemsize != len(value):
        return np.void(value)
    return np.frombuffer(value, ctype.dtype)[0]


def _region_dtype(owner: CType, members: Parameters, dtypes: Mapping[str, DTypeLike]) -> np.dtype:
    """The type by which a region is judged: the user's, or that of the pointers that can write to it, or bytes."""
    given = {np.dtype(dtypes[name]) for name, _ in members if name in dtypes}
    writers = [ctype for _, ctype in members if not ctype.is_read_only] or [owner]
    choices = given or {_lane(each.dtype) for each in writers}
    dtype = choices.pop() if len(choices) == 1 else _BYTE
    declared = _lane(owner.dtype)
    # An array must have the pointer's type, unless it is one of structs.
    return dtype if dtype == declared or declared.itemsize == 1 or dtype.names else np.dtype([("value", dtype)])


def _lane(dtype: np.dtype | None) -> np.dtype:
    """A vector's element type, unless the vector has padding. What isn't understood is bytes."""
    if dtype is None:
        return _BYTE
    is_vector = dtype.names and dtype.names == tuple(f"s{number}" for number in range(len(dtype.names)))
    return dtype[0] if is_vector and dtype == np.dtype([(name, dtype[0]) for name in dtype.names or ()]) else dtype


def _as_elements(content: np.ndarray, dtype: np.dtype) -> np.ndarray:
    missing = -content.size % dtype.itemsize
    return (np.pad(content, (0, missing)) if missing else content).view(dtype)


def _is_known_image(image: ArgumentRecord) -> bool:
    known = image.image_type in _IMAGE_TYPES and image.channel_order in _CHANNELS
    if not known or image.channel_type not in _CHANNEL_TYPES:
        return False
    pixel_bytes = len(_CHANNELS[image.channel_order]) * np.dtype(_CHANNEL_TYPES[image.channel_type]).itemsize
    return math.prod(image.pixels[: len(AXES[_IMAGE_TYPES[image.image_type]])]) * pixel_bytes == image.nbytes


def _image(image: ArgumentRecord, before: np.ndarray, after: np.ndarray, ctypes: list[CType]) -> Memory:
    image_type, channels = _IMAGE_TYPES[image.image_type], _CHANNELS[image.channel_order]
    shape = (*reversed(image.pixels[: len(AXES[image_type])]), len(channels))

    def pixels(content: np.ndarray) -> np.ndarray:
        return content[: image.nbytes].view(_CHANNEL_TYPES[image.channel_type]).reshape(shape).take(channels, axis=-1)

    writable = after is not before or any(ctype.words & _WRITE_ACCESS for ctype in ctypes)
    form = Image(before, image_type, normalized=image.channel_type in _NORMALIZED)
    return Memory(pixels(before), pixels(after), writable, writable, form)
