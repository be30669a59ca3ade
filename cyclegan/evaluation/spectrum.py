"""The power spectrum of Eq. 11-12, averaged over directions."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ..images.pixels import filled_image
from ..images.raster import Image

Values = NDArray[Any]

FREQUENCIES = np.geomspace(1 / 64, 0.49, 48)  # cycles a pixel, common to images of every size
BAND_EDGE = 0.1  # between the low and the high band
FEWEST_CYCLES = 4  # along the shorter side; below that the window blurs the spectrum too much
SMALLEST_SIDE = 16
_LEAST_KNOWN = 0.25  # the share of an image that must not be missing
_OUTLYING = 15.0  # in dB from a set's median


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


def weighted_mean(image: Image) -> float:
    """Returns the mean of an image without missing pixels, under the spectrum's window."""
    window = _rings(*image.shape).window
    return float((image * window).sum() / window.sum())


def radial_spectrum(image: Image, relative: bool = True) -> Values | None:
    """Returns the power density of (image - mean) / mean in dB at FREQUENCIES, for an (H, W) image.

    It is NaN at frequencies that are too low for the image's size. The result is None for an image that is constant,
    mostly missing or under 16 pixels a side, or whose mean is not positive. If not `relative`, nothing is divided
    by the mean, so a warmer scene has the same spectrum.
    """
    if min(image.shape) < SMALLEST_SIDE:
        return None
    window, ring, sizes, log_frequencies = _rings(*image.shape)
    known_share = 1.0
    if (missing := np.isnan(image)).any():
        known_share = 1 - float(np.square(window[missing]).sum())
        if known_share < _LEAST_KNOWN or np.nanmin(image) == np.nanmax(image):
            return None
        image = filled_image(image)
    mean = weighted_mean(image)
    if (relative and mean <= 0) or image.min() == image.max():
        return None
    coefficients = fft.rfft2(window * (image - mean) / (mean if relative else 1))
    power = np.bincount(ring, (coefficients.real**2 + coefficients.imag**2).ravel()) / (sizes * known_share)
    decibels: Values = np.interp(np.log(FREQUENCIES), log_frequencies, 10 * np.log10(power[1:] + 1e-20))
    decibels[FEWEST_CYCLES / min(image.shape) > FREQUENCIES] = np.nan
    return decibels


def spectrum_or_nan(image: Image) -> Values:
    """Returns the spectrum by which sets are compared, which is not relative, or a row of NaN."""
    spectrum = radial_spectrum(image, relative=False)
    return np.full(len(FREQUENCIES), np.nan) if spectrum is None else spectrum


def common_spectra(sets: list[Values]) -> list[Values]:
    """Makes several sets' spectra, each (images, FREQUENCIES), comparable in a way that no single image can sway.

    They keep the frequencies that at least half of every set's images have. An image that lacks any of those becomes a
    row of NaN. Values far from their set's median are brought in.
    """
    known = [np.isfinite(rows) for rows in sets]
    shared = np.all([2 * finite.sum(0) >= finite[:, -1].sum() for finite in known], axis=0)
    results = []
    for rows, finite in zip(sets, known, strict=True):
        usable, result = finite[:, shared].all(1), np.full_like(rows, np.nan)
        if usable.any():
            kept = rows[usable][:, shared]
            median = np.median(kept, axis=0)
            reach = np.maximum(_OUTLYING, 5 * np.median(abs(kept - median), axis=0))
            result[np.ix_(usable, shared)] = kept.clip(median - reach, median + reach)
        results.append(result)
    return results


def fit_line(decibels: Values) -> tuple[float, float]:
    """Returns the slope of a spectrum on logarithmic axes, and its RMS departure from that straight line in dB."""
    known = np.isfinite(decibels)
    x, y = 10 * np.log10(FREQUENCIES[known]), decibels[known]
    slope, intercept = np.polyfit(x, y, 1)
    return float(slope), float(np.sqrt(np.mean((y - slope * x - intercept) ** 2)))


def compare_spectra(decibels: Values, real: Values) -> dict[str, float]:
    """Returns the RMS distances of two spectra in dB, and how much more power there is than in the real high band."""
    excess = decibels - real
    known, low = np.isfinite(excess), FREQUENCIES < BAND_EDGE
    bands = {"spectrum_distance": known, "low_band_distance": known & low, "high_band_distance": known & ~low}
    distances = {name: float(np.sqrt(np.mean(excess[band] ** 2))) for name, band in bands.items() if band.any()}
    return {**distances, "high_band_excess": float(excess[known & ~low].mean())}
