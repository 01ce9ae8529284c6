"""Seeded scatters to tune and to study."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

import workbench as wb
from workbench.operators.building import require_sizes, supported_type
from workbench.operators.scatter.kernels import scatter_kernel
from workbench.operators.scatter.request import INDEX_TYPES, TYPES, Paddings, checked_axis

# Faster R-CNN scatters one pyramid level's boxes into the features of all of them.
R_CNN_SHAPE = (1000, 256, 7, 7)
PATTERNS = ("slices", "random")
PADDED = {
    "none": (),
    "output": ("output",),
    "inputs": ("data", "indices", "updates"),
    "all": ("output", "data", "indices", "updates"),
}


def make_kernel(
    device: wb.Device,
    shape: Sequence[int] | int = R_CNN_SHAPE,
    count: int | None = None,
    axis: int = 0,
    reduction: str = "none",
    use_init_val: bool = True,
    unique: bool = False,
    pattern: str = "slices",
    targets: int | None = None,
    padded: str = "none",
    dtype: DTypeLike = "float32",
    index_type: DTypeLike = "int64",
) -> wb.Kernel:
    """Makes a kernel with seeded tensors and their reference.

    count: the indices' size along the axis; half the data's if left out.
    pattern: "slices" has one index for each whole slice, as in Faster R-CNN; "random" one for each element.
    targets: how many different indices there are; as many as possible if left out.
    padded: which tensors have one element of padding round their last two axes: none, output, inputs or all.
    """
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    require_sizes(**{f"shape[{number}]": size for number, size in enumerate(sizes)})
    axis = checked_axis(sizes, sizes, axis)
    count = sizes[axis] // 2 if count is None else count
    targets = sizes[axis] if targets is None else targets
    if count != 0:
        require_sizes(count=count)
    require_sizes(sizes[axis], targets=targets)
    require_sizes(wb.Padding.MAX_ELEMENTS, the_largest_tensor=math.prod(sizes) // sizes[axis] * max(count, sizes[axis]))
    for name, value, choices in (("pattern", pattern, PATTERNS), ("padded", padded, tuple(PADDED))):
        if value not in choices:
            raise wb.WorkbenchError(f"{name} is {value!r}: the choices are {', '.join(choices)}.")
    if unique and (pattern == "random" or count > targets):
        raise wb.WorkbenchError("Unique indices need pattern=slices, and a count no larger than targets.")

    data, indices, updates = seeded_tensors(
        sizes, count, axis, pattern, targets, supported_type(dtype, TYPES, "scatter")
    )
    if reduction == "prod":
        updates = np.sign(updates)  # a long product stays finite
    indices = indices.astype(supported_type(index_type, INDEX_TYPES, "scatter's index tensor"), copy=False)
    paddings = Paddings(**dict.fromkeys(PADDED[padded], spatial_padding(len(sizes))))
    kernel = scatter_kernel(
        data, indices, updates, axis, reduction, use_init_val, unique=unique, paddings=paddings, device=device
    )
    return kernel.with_shape({"pattern": pattern, "targets": targets})


def spatial_padding(rank: int) -> wb.Padding:
    sides = ((0,) * rank + (1, 1))[-rank:]
    return wb.Padding(sides, sides)


def seeded_tensors(
    shape: tuple[int, ...], count: int, axis: int, pattern: str, targets: int, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns data, indices and updates. Values are odd whole numbers, which floats sum exactly in any order."""
    random = np.random.default_rng(0)
    index_shape = (*shape[:axis], count, *shape[axis + 1 :])
    data, updates = (
        (np.frombuffer(random.bytes(math.prod(each)), np.int8) | 1).astype(dtype).reshape(each)
        for each in (shape, index_shape)
    )
    chosen = random.permutation(shape[axis])[:targets]
    if pattern == "random":
        return data, chosen[random.integers(targets, size=index_shape)], updates
    slices = np.sort(chosen[:count]) if count <= targets else np.resize(chosen, count)
    along_axis = slices.reshape(count, *(1,) * (len(shape) - 1 - axis))
    return data, np.broadcast_to(along_axis, index_shape).copy(), updates
