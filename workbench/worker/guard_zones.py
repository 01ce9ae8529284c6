"""What surrounds and pre-fills a kernel's buffers, so that a stray or missing write shows."""

import math
from functools import lru_cache

import numpy as np

from workbench.kernel.floats import float_info
from workbench.kernel.plan import Slot
from workbench.kernel.structs import fields
from workbench.measuring.wrong_elements import element_name

# One for each of the two checked launches. The first is NaN in every float type. No element can be right
# under both by luck.
POISON = (0xFF, 0x3C)


@lru_cache(maxsize=256)
def guard_pattern(nbytes: int, dtype: np.dtype, slot_index: int, round_number: int, is_input: bool) -> np.ndarray:
    """The bytes of a guard zone. They differ by buffer and round, so that copying one zone into another shows.

    Zones of buffers that might be updated in place hold ordinary numbers, which change under arithmetic as NaN would
    not. Those of inputs are NaN in the first round, so that a stray read spoils the result.
    """
    random = np.random.default_rng([slot_index, round_number])
    if not float_info(dtype) or dtype.kind == "c":
        return random.integers(1, 255, nbytes, np.uint8)
    count = nbytes // dtype.itemsize
    if is_input and round_number == 0:
        return np.full(count, np.nan, dtype).view(np.uint8)
    return (random.uniform(0.1, 0.9, count) * (-1) ** round_number).astype(dtype).view(np.uint8)


def guard_damage(slot: Slot, whole: np.ndarray, guard: np.ndarray) -> str | None:
    """Describes a write into either guard zone of the buffer's bytes, `whole`, if there was one."""
    count = math.prod(slot.shape)
    zones = (
        ("before the start", whole[: guard.size], -guard.size),
        ("past the end", whole[-guard.size :], slot.nbytes),
    )
    for where, zone, start in zones:
        changed = np.flatnonzero(zone != guard)
        if changed.size:
            size = slot.dtype.itemsize
            nearest = int(changed[-1 if start < 0 else 0]) // size
            written, held = (each[nearest * size :][:size].tobytes() for each in (zone, guard))
            return (
                f"A write {where} of '{slot.name}', which has {count:,} elements: "
                f"{slot.name}[{start // size + nearest}] is {_value(written, slot)}, expected {_value(held, slot)}"
            )
    return None


def input_damage(slot: Slot, inner: np.ndarray, original: np.ndarray) -> str:
    at = int((inner != original).argmax()) // slot.dtype.itemsize
    now, was = (each.view(slot.dtype)[at] for each in (inner, original))
    return (
        f"The input '{slot.name}' was changed: {element_name(slot.name, at, slot.shape)} is {now!s}, "
        f"expected {was!s}. Use wb.Out for an output, or wb.InOut for an array that is updated in place"
    )


def padding_damage(slot: Slot, inner: np.ndarray, poison: int) -> str | None:
    touched = ~_holds_poison(inner.view(slot.dtype), poison).reshape(slot.shape)
    if slot.padding:
        slot.padding.interior(touched)[...] = False
    if not touched.any():
        return None
    at = int(touched.argmax())
    return (
        f"A write into the padding of '{slot.name}': {element_name(slot.name, at, slot.shape)} of the padded "
        f"buffer is {inner.view(slot.dtype)[at]!s}, expected untouched"
    )


def unwritten_elements(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The flat indices at which an output, or any field of it, held the poison after both launches."""
    unwritten = np.zeros(first.size, bool)
    for pair in zip(fields(first).values(), fields(second).values(), strict=True):
        one, other = map(_holds_poison, map(np.ascontiguousarray, pair), POISON)
        unwritten |= (one & other).reshape(first.size, -1).any(axis=1)
    return np.flatnonzero(unwritten)


def _holds_poison(array: np.ndarray, poison: int) -> np.ndarray:
    """Which elements of a contiguous array, taken flat, consist of the poison byte."""
    word = np.dtype(f"u{math.gcd(array.itemsize, 8)}")
    words = array.reshape(-1).view(word).reshape(array.size, array.itemsize // word.itemsize)
    return (words == np.full(word.itemsize, poison, np.uint8).view(word)).all(axis=1)


def _value(element: bytes, slot: Slot) -> str:
    return str(np.frombuffer(element, slot.dtype)[0]) if len(element) == slot.dtype.itemsize else element.hex()
