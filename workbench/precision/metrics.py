"""Measures of how far an f16 result is from the f32 one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from . import kinds
from .graph import Node, upstream

Metric = Literal["auto", "max", "spectral"] | Callable[[np.ndarray, np.ndarray], float]

_WINDOW = 1024  # 43 ms at 24 kHz, as vocoders are trained with
_HOP = 256


@dataclass(frozen=True, slots=True)
class Difference:
    """How one result differs. Each error is inf if the shapes differ, or a finite element became NaN or inf."""

    max_error: float
    relative_error: float  # max_error over peak
    rms_error: float  # over the f32 result's root mean square
    peak: float  # the largest finite magnitude in the f32 result

    def worst(self, other: "Difference | None") -> "Difference":
        if other is None:
            return self
        return Difference(*(max(getattr(self, name), getattr(other, name)) for name in self.__slots__))


def is_numeric(result: Any) -> bool:
    return isinstance(result, np.ndarray) and result.dtype.kind not in "OSU"


def difference(exact: np.ndarray, rounded: np.ndarray) -> Difference:
    """Compares two results. A NaN or an infinity that both hold is no error."""
    same_shape = exact.shape == rounded.shape
    dtype: Any = np.float64 if exact.dtype.itemsize > 4 or exact.dtype.kind in "iu" else np.float32
    exact, rounded = (array.astype(dtype, copy=False).reshape(-1) for array in (exact, rounded))
    sizes = np.abs(exact)
    if not np.isfinite(sizes.max(initial=0)):
        sizes[~np.isfinite(sizes)] = 0
    peak = float(sizes.max(initial=0))
    if not same_shape:
        return Difference(math.inf, math.inf, math.inf, peak)
    with np.errstate(all="ignore"):
        gaps = np.abs(exact - rounded)
        if np.isnan(gaps.max(initial=0)):
            gaps[(exact == rounded) | (np.isnan(exact) & np.isnan(rounded))] = 0
            gaps[np.isnan(gaps)] = np.inf
        largest = float(gaps.max(initial=0))
        gaps /= peak or 1  # or the squares could overflow
        sizes /= peak or 1
        return Difference(largest, _ratio(largest, peak), _ratio(_norm(gaps), _norm(sizes)), peak)


def max_error(exact: np.ndarray, rounded: np.ndarray) -> float:
    """Returns the largest difference over the f32 result's largest magnitude."""
    return difference(exact, rounded).relative_error


def spectral_error(exact: ArrayLike, rounded: ArrayLike) -> float:
    """Returns the relative distance between two waveforms' magnitude spectrograms, known as spectral convergence.

    It ignores phase, whose slow drift can't be heard. The window is a Hann window of 1,024 samples, moved by 256.
    The result is inf if the shapes differ or a sample isn't finite.

    Args:
        exact: The reference. Time is its longest axis.
        rounded: The waveform to judge.
    """
    waves = [np.atleast_1d(np.asarray(wave, np.float64)) for wave in (exact, rounded)]
    if waves[0].shape != waves[1].shape or not all(np.isfinite(wave).all() for wave in waves):
        return math.inf
    reference, judged = map(_spectrogram, waves)
    return _ratio(_norm(reference - judged), _norm(reference))


def is_waveform(output: Node, result: Any) -> bool:
    """Whether a model's output is audio: one long axis, made by a 1-D ConvTranspose or an inverse DFT."""
    if not is_numeric(result) or result.dtype.kind != "f" or max(result.shape, default=0) < 2 * _WINDOW:
        return False
    channels = result.size // max(result.shape) // (1 if result.shape[0] == max(result.shape) else result.shape[0] or 1)
    synthesis = upstream([output], lambda node: node.op not in kinds.PRODUCTS | {"Softmax"})
    return channels <= 2 and any(map(_synthesizes, synthesis))


def _synthesizes(node: Node) -> bool:
    if node.op == "DFT" and node.proto is not None:
        return any(attribute.name == "inverse" and attribute.i for attribute in node.proto.attribute)
    return node.op == "ConvTranspose" and len(node.inputs[1].shape or ()) in (0, 3)


def _spectrogram(wave: np.ndarray) -> np.ndarray:
    wave = np.moveaxis(wave, np.argmax(wave.shape), -1)
    padded = np.pad(wave, [(0, 0)] * (wave.ndim - 1) + [(_WINDOW // 2, _WINDOW // 2)])
    frames = sliding_window_view(padded, _WINDOW, axis=-1)[..., ::_HOP, :]
    return np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1]))


def _norm(array: np.ndarray) -> float:
    return math.sqrt(np.square(array).sum())


def _ratio(error: float, scale: float) -> float:
    return error / scale if scale else (math.inf if error else 0.0)
