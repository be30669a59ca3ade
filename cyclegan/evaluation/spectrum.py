"""The power spectrum of Eq. 11-12, averaged over directions."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ..images.files import Image

Values = NDArray[Any]

FREQUENCIES = np.geomspace(1 / 64, 0.49, 48)  # cycles a pixel, common to images of every size
BAND_EDGE = 0.1  # between the low and the high band
FEWEST_CYCLES = 4  # along the shorter side; below that the window blurs the spectrum too much
SMALLEST_SIDE = 16


class _Rings(NamedTuple):
    window: Values
    ring: Values  # of each coefficient
    sizes: Values
    log_frequencies: Values


@functools.lru_cache(maxsize=16)
def _rings(height: int, width: int) -> _Rings:
    """Without a window, the jump between opposite edges would make a slope of -4 look like -3."""
    window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1])
    radii = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)).ravel()
    ring = np.rint(radii * min(height, width)).astype(np.intp)
    sizes = np.bincount(ring)
    log_frequencies = np.log(np.bincount(ring, radii)[1:] / sizes[1:])
    return _Rings((window / np.sqrt((window**2).sum())).astype(np.float32), ring, sizes, log_frequencies)


def radial_spectrum(image: Image) -> Values | None:
    """The power density of (image - mean) / mean in dB at FREQUENCIES; NaN at those too low for the image's size.

    None for an image that has none: one that is constant, whose mean is not positive, or under 16 pixels a side.
    """
    if min(image.shape) < SMALLEST_SIDE or image.min() == image.max():
        return None
    window, ring, sizes, log_frequencies = _rings(*image.shape)
    mean = (image * window).sum() / window.sum()
    if mean <= 0:
        return None
    coefficients = fft.rfft2(window * (image / mean - 1))
    power = np.bincount(ring, (coefficients.real**2 + coefficients.imag**2).ravel()) / sizes
    decibels: Values = np.interp(np.log(FREQUENCIES), log_frequencies, 10 * np.log10(power[1:] + 1e-20))
    decibels[FEWEST_CYCLES / min(image.shape) > FREQUENCIES] = np.nan
    return decibels


def fit_line(decibels: Values) -> tuple[float, float]:
    """The slope of a spectrum in log-log, and its RMS departure from that straight line in dB."""
    known = np.isfinite(decibels)
    x, y = 10 * np.log10(FREQUENCIES[known]), decibels[known]
    slope, intercept = np.polyfit(x, y, 1)
    return float(slope), float(np.sqrt(np.mean((y - slope * x - intercept) ** 2)))


def compare_spectra(decibels: Values, real: Values) -> dict[str, float]:
    """RMS distances in dB, and how much more power there is than in the real high band."""
    excess = decibels - real
    known, low = np.isfinite(excess), FREQUENCIES < BAND_EDGE
    bands = {"spectrum_distance": known, "low_band_distance": known & low, "high_band_distance": known & ~low}
    distances = {name: float(np.sqrt(np.mean(excess[band] ** 2))) for name, band in bands.items() if band.any()}
    return {**distances, "high_band_excess": float(excess[known & ~low].mean())}
