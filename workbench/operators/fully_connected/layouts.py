"""The layouts of 4-bit weights, byte for byte. kernels_cl/fully_connected/layout.h has a sketch."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

import workbench as wb

OSV16, OSV32, OSV64 = "os_iyx_osv16", "os_is_yx_osv32_isv2", "os_is_yx_osv64_isv2"
WORDS = "os_is_yx_osv32_isv8"

# The kernels read whole tiles, so their copy is padded to these.
CHANNEL_PADDING = 64
K_PADDING = 32
_CHUNK_WEIGHTS = 1 << 20
# Two exchanges of bits turn a word's nibbles from k = 0 1 2 3 4 5 6 7 into 0 2 4 6 1 3 5 7.
_EXCHANGES = ((4, 0x00F000F0), (8, 0x0000FF00))


@dataclass(frozen=True)
class Layout:
    """An array of cells, [ceil(N / width)][ceil(K / depth)][width], where a cell has `depth` k of one channel."""

    width: int
    depth: int

    @property
    def cell(self) -> np.dtype:
        return np.dtype(f"<u{self.depth // 2}")

    def shape(self, n: int, k: int) -> tuple[int, int, int]:
        """Returns the shape of the packed array, in bytes."""
        return -(-n // self.width), -(-k // self.depth), self.width * self.cell.itemsize

    def arrange(self, pairs: np.ndarray) -> np.ndarray:
        """Packs [N, K / 2] bytes, which must fill whole blocks and cells."""
        cells = pairs.view(self.cell)
        if self.depth > 2:
            cells = _exchanged(cells, _EXCHANGES)
        return np.ascontiguousarray(cells.reshape(-1, self.width, cells.shape[1]).swapaxes(1, 2)).view(np.uint8)

    def pairs(self, packed: np.ndarray) -> np.ndarray:
        """The inverse of `arrange`."""
        cells = np.ascontiguousarray(packed.view(self.cell).swapaxes(1, 2)).reshape(-1, packed.shape[1])
        return (_exchanged(cells, _EXCHANGES[::-1]) if self.depth > 2 else cells).view(np.uint8)


LAYOUTS = {OSV16: Layout(16, 2), OSV32: Layout(32, 2), OSV64: Layout(64, 2), WORDS: Layout(32, 8)}


def find_layout(name: str) -> Layout:
    if not isinstance(name, str) or name not in LAYOUTS:
        raise wb.WorkbenchError(f"There is no layout {name!r}: the choices are {', '.join(LAYOUTS)}.")
    return LAYOUTS[name]


def padded(count: int, multiple: int) -> int:
    return count + -count % multiple


def pairs_of(values: np.ndarray, n: int, k: int) -> np.ndarray:
    """Packs two weights to a byte, even k in the low nibble, padded with zeros to [n, k / 2]."""
    nibbles = np.zeros((n, k), np.uint8)
    nibbles[: values.shape[0], : values.shape[1]] = values.view(np.uint8) & 15
    both = nibbles.view("<u2")
    return (both | both >> 4).astype(np.uint8)


def values_of(pairs: np.ndarray, *, signed: bool) -> np.ndarray:
    both = pairs.astype("<u2")
    nibbles = ((both | both << 4) & 0x0F0F).view(np.uint8)
    return (nibbles ^ 8).view(np.int8) - 8 if signed else nibbles


def for_each_chunk(n: int, k: int, work: Callable[[slice], object]) -> None:
    """Calls `work` on all cores for runs of channels that start on a block, so that temporaries stay small."""
    step = padded(max(1, _CHUNK_WEIGHTS // k), CHANNEL_PADDING)
    chunks = [slice(start, min(start + step, n)) for start in range(0, n, step)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(work, chunks))


def _exchanged(words: np.ndarray, exchanges: tuple[tuple[int, int], ...]) -> np.ndarray:
    for distance, mask in exchanges:
        difference = (words ^ words >> distance) & mask
        words = words ^ difference ^ difference << distance
    return words
