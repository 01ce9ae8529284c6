"""OpenCL images and samplers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import pyopencl as cl
from pyopencl._cl import _enqueue_copy_image, _enqueue_read_image, _enqueue_write_image  # enqueue_copy refuses 1D ones

from workbench.backends.opencl.errors import reported
from workbench.kernel.arguments import Sampler
from workbench.kernel.images import AXES, ImageLayout
from workbench.kernel.plan import Slot
from workbench.measuring.trial import Failure

_ORDERS = {1: "R", 2: "RG", 3: "RGB", 4: "RGBA"}
# The device's limit for each of an image's axes, in the order of `AXES`.
_LIMITS = {
    "1d": ("image2d_max_width",),
    "1d_buffer": ("image_max_buffer_size",),
    "1d_array": ("image_max_array_size", "image2d_max_width"),
    "2d": ("image2d_max_height", "image2d_max_width"),
    "2d_array": ("image_max_array_size", "image2d_max_height", "image2d_max_width"),
    "3d": ("image3d_max_depth", "image3d_max_height", "image3d_max_width"),
}
_ORIGIN = (0, 0, 0)
_READ_WRITE = cl.mem_flags.READ_WRITE


class OpenCLImage:
    """An image that the checker can treat as a buffer. It is read and written whole.

    The driver chooses an image's layout, so its guard zones exist only on the host, where no kernel can reach them.
    """

    def __init__(self, queue: cl.CommandQueue, slot: Slot, layout: ImageLayout, guard_bytes: int) -> None:
        self._queue = queue
        self._guard_bytes = guard_bytes
        self._whole = np.empty(slot.nbytes + 2 * guard_bytes, np.uint8)
        self._pixels = self._whole[guard_bytes:][: slot.nbytes]
        self._region = (*reversed(layout.sizes), 1, 1)[:3]

        sizes = dict(zip(AXES[layout.type], layout.sizes, strict=True))
        description = cl.ImageDescriptor()
        description.image_type = getattr(cl.mem_object_type, f"IMAGE{layout.type.upper()}")
        description.shape = tuple(sizes[axis] for axis in ("width", "height", "depth") if axis in sizes)
        description.array_size = sizes.get("layers", 0)
        description.pitches, description.num_mip_levels, description.num_samples = (0, 0), 0, 0
        image_format = _supported_format(queue, slot.name, layout, description.image_type)
        self._storage = cl.Buffer(queue.context, _READ_WRITE, slot.nbytes) if layout.type == "1d_buffer" else None
        description.buffer = self._storage
        self.handle = cl.Image(queue.context, _READ_WRITE, image_format, desc=description, _through_create_image=True)

    def write(self, offset: int, data: np.ndarray) -> None:
        self._whole[offset : offset + data.size] = data
        if offset == self._guard_bytes and data.size:
            self._upload()

    def read(self, offset: int, into: np.ndarray) -> None:
        with self.view() as whole:
            into[:] = whole[offset : offset + into.size]

    def fill(self, byte: int) -> None:
        self._pixels.fill(byte)
        self._upload()

    def copy(self, other: Self) -> None:
        _enqueue_copy_image(self._queue, other.handle, self.handle, _ORIGIN, _ORIGIN, self._region)

    def fingerprint(self) -> None:
        return None

    @contextmanager
    def view(self) -> Iterator[np.ndarray]:
        _enqueue_read_image(self._queue, self.handle, _ORIGIN, self._region, self._pixels)
        yield self._whole

    def _upload(self) -> None:
        with reported("launch_error", phase="allocate"):
            _enqueue_write_image(self._queue, self.handle, _ORIGIN, self._region, self._pixels)


def make_sampler(context: cl.Context, sampler: Sampler) -> cl.Sampler:
    addressing = getattr(cl.addressing_mode, sampler.addressing.upper())
    return cl.Sampler(context, bool(sampler.normalized), addressing, getattr(cl.filter_mode, sampler.filter.upper()))


def _supported_format(queue: cl.CommandQueue, name: str, layout: ImageLayout, image_type: int) -> cl.ImageFormat:
    """Returns the image's format, or raises `Failure` to say what the device lacks."""
    if not queue.device.image_support:
        raise Failure("unsupported", f"The device has no images, and '{name}' is one.")
    for axis, size, limit in zip(AXES[layout.type], layout.sizes, _LIMITS[layout.type], strict=True):
        if size > (most := getattr(queue.device, limit)):
            raise Failure(
                "unsupported", f"The {axis} of the image '{name}' is {size:,}; the device's limit is {most:,}."
            )
    order = _ORDERS[layout.channels]
    wanted = (getattr(cl.channel_order, order), getattr(cl.channel_type, layout.channel_type))
    for each in cl.get_supported_image_formats(queue.context, _READ_WRITE, image_type):
        if (each.channel_order, each.channel_data_type) == wanted:
            return each
    raise Failure(
        "unsupported",
        f"The device has no {layout.type} images of the format CL_{order}, CL_{layout.channel_type}, which '{name}' "
        f"needs.{' Pad it to four channels.' * (order != 'RGBA')}",
    )
