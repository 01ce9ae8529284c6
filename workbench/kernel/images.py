"""How an array's shape and type map to an image's size and format."""

from dataclasses import dataclass

import numpy as np

from workbench.kernel.arguments import Image
from workbench.kernel.errors import WorkbenchError

AXES = {
    "1d": ("width",),
    "1d_buffer": ("width",),
    "1d_array": ("layers", "width"),
    "2d": ("height", "width"),
    "2d_array": ("layers", "height", "width"),
    "3d": ("depth", "height", "width"),
}
_MOST_CHANNELS = 4
_NORMALIZED = {"uint8": "UNORM_INT8", "uint16": "UNORM_INT16", "int8": "SNORM_INT8", "int16": "SNORM_INT16"}
_PLAIN = {
    "float32": "FLOAT",
    "float16": "HALF_FLOAT",
    **{f"int{bits}": f"SIGNED_INT{bits}" for bits in (8, 16, 32)},
    **{f"uint{bits}": f"UNSIGNED_INT{bits}" for bits in (8, 16, 32)},
}


@dataclass(frozen=True)
class ImageLayout:
    """`sizes` are in the array's order, as in `AXES`. `channel_type` is OpenCL's name for it."""

    type: str
    sizes: tuple[int, ...]
    channels: int
    channel_type: str

    @classmethod
    def of(cls, name: str, image: Image, shape: tuple[int, ...], dtype: np.dtype) -> "ImageLayout":
        """Raises `WorkbenchError` for an array that can't be an image on any device."""
        axes = AXES[image.type]
        *sizes, channels = (*shape, 1) if len(shape) == len(axes) else shape or (0,)
        if len(sizes) != len(axes) or channels > _MOST_CHANNELS or 0 in shape:
            raise WorkbenchError(
                f"The image '{name}' has the shape {shape}, but type=\"{image.type}\" needs [{', '.join(axes)}, "
                f"channels], with 1 to {_MOST_CHANNELS} channels and no empty axis. Reshape it, or give another type."
            )
        types = _NORMALIZED if image.normalized else _PLAIN
        if dtype.name not in types:
            raise WorkbenchError(
                f"The {'normalized ' * image.normalized}image '{name}' holds {dtype}. Use one of {', '.join(types)}: "
                "convert an input with astype, and give an output dtype=."
            )
        return cls(image.type, tuple(sizes), channels, types[dtype.name])
