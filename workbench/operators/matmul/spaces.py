"""Chooses the kernel for a product on a device, and with it the space and the default."""

from collections.abc import Mapping
from typing import Any

import workbench as wb
from workbench.operators.hopper import ROW_ALIGNMENT
from workbench.operators.matmul import c_space, hopper_f32, portable, tensor_cores, vector
from workbench.operators.matmul.estimates import estimate
from workbench.operators.matmul.product import Product

# Up to here, reading y again for each row costs a GPU less than splitting K among tiles.
_MOST_VECTORS, _MOST_REREAD_ELEMENTS = 16, 1 << 22


def space_for(device: wb.Device, product: Product) -> wb.Space:
    if device.language == "c":
        return c_space.space_for(device, product)
    if is_vector(device, product):
        return vector.space_for(device)
    if tensor_cores.can_multiply(device, product):
        return tensor_cores.space_for(device, product)
    if hopper_f32.can_multiply(device, product):
        return hopper_f32.space_for(device, product)
    return portable.space_for(device)


def default_for(device: wb.Device, product: Product, wanted: Mapping[str, Any] | None = None) -> wb.Config:
    """On a GPU, it is the candidate with the lowest estimated time, of those that are legal with `wanted`."""
    if device.language == "c":
        return c_space.default_for(device, product)
    if is_vector(device, product):
        return vector.default_for(device, product)
    if device.kind != "gpu":
        return portable.cpu_default(device, product)
    listed = gpu_candidates(device, product)
    if wanted:
        space = space_for(device, product)
        listed = [each for each in listed if {**each, **wanted} in space] or listed
    return min(listed, key=lambda config: estimate(device, product, config))


def gpu_candidates(device: wb.Device, product: Product) -> list[wb.Config]:
    """Lists the configurations that are worth estimating."""
    if tensor_cores.can_multiply(device, product):
        return tensor_cores.candidates(device, product)
    if hopper_f32.can_multiply(device, product):
        return hopper_f32.candidates(device, product)
    return portable.candidates(device, product)


def is_vector(device: wb.Device, product: Product) -> bool:
    """Whether OpenCL uses the matrix-vector kernel."""
    if tensor_cores.can_multiply(device, product):
        return False
    if product.batch * product.m * product.k * product.n <= _MOST_REREAD_ELEMENTS:
        few_rows = product.m <= _MOST_VECTORS and product.trans_y and not product.trans_x and device.kind == "gpu"
        return product.has_vector or few_rows
    # A large y whose K would have to be split is read faster by Hopper's copy engine.
    splits = product.k >= vector.LONG_K and not product.trans_y
    aligned = product.alignment("X") == product.alignment("Y") == ROW_ALIGNMENT
    return product.has_vector and not (splits and aligned and hopper_f32.can_multiply(device, product))
