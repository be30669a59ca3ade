"""Finds the range of the scene in an image, and the values in it that no scene has."""

import math

import numpy as np

from .raster import Image, with_missing

# Values that tools write for "no data" without declaring them.
_FILL_VALUES = -999, -9999, -10000, -32767, -32768, -99999, -(2**31)
# Values that a renderer gives its background, and a camera its failed pixels. Each may also be true.
_DOUBTFUL_VALUES, _DOUBTFUL_FROM = np.float32([0, -273, -273.15, 32767]), 65504
_HEAP = 0.005  # the share of an image from which such pixels are more than strays
_STRIP = 256  # rows that are worked on together, so that a large image needs little more memory


def ends(values: Image) -> tuple[float, float]:
    """Returns the lowest and the highest value that is not NaN, or NaN if there is none."""
    if values.size == 0:
        return math.nan, math.nan
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _middle(a: Image, b: Image, c: Image) -> Image:
    middle: Image = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return middle


def _ends_of_medians(image: Image) -> tuple[float, float]:
    """Returns the range of the 3 x 3 medians. Minima and maxima find them many times faster than SciPy does."""
    a, b, c = image[:-2], image[1:-1], image[2:]
    lows, middles, highs = np.minimum(np.minimum(a, b), c), _middle(a, b, c), np.maximum(np.maximum(a, b), c)
    medians = _middle(
        np.maximum(np.maximum(lows[:, :-2], lows[:, 1:-1]), lows[:, 2:]),
        _middle(middles[:, :-2], middles[:, 1:-1], middles[:, 2:]),
        np.minimum(np.minimum(highs[:, :-2], highs[:, 1:-1]), highs[:, 2:]),
    )
    return ends(medians)


def without(image: Image, value: float) -> Image:
    """Marks the pixels that have this value in every channel as missing."""
    with np.errstate(over="ignore"):
        return with_missing(image, np.asarray(np.atleast_3d(image == np.float32(value)).all(2)))


def without_fill_values(image: Image) -> Image:
    """Marks the fill values at either end of an image's values as missing."""
    for value in ends(image):
        if (value in _FILL_VALUES or abs(value) > 1e30) and (rest := without(image, value)) is not image:
            image = rest if value in ends(rest) else without_fill_values(rest)
    return image


def scene_range(image: Image) -> tuple[float, float]:
    """Returns a range that holds any object of 3 x 3 pixels, however hot, but not lone pixels far outside the rest."""
    strips = [image[top : top + _STRIP + 2] for top in range(0, len(image), _STRIP)]
    low, high = ends(np.array([_ends_of_medians(strip) for strip in strips]))
    lowest, highest = ends(image)
    if not low < high or (2 * low - high <= lowest and highest <= 2 * high - low):
        return lowest, highest
    return ends(np.array([ends(strip[(strip >= 2 * low - high) & (strip <= 2 * high - low)]) for strip in strips]))


def heaps(samples: Image) -> tuple[float, ...]:
    """Returns the doubtful values that many of an image's `samples` have, far from the bulk of the others."""
    is_doubtful = np.isin(samples, _DOUBTFUL_VALUES) | (abs(samples) >= _DOUBTFUL_FROM)
    values, counts = np.unique(samples[is_doubtful], return_counts=True)
    values = values[counts >= max(4, _HEAP * len(samples))]
    if not len(values) or not len(rest := samples[~np.isin(samples, values)]):
        return ()
    low, high = np.quantile(rest, [0.02, 0.98])
    # A gap of 100 keeps a sky of 0 degrees from counting.
    return tuple(float(value) for value in values if max(low - value, value - high) > max(100, 2 * (high - low)))
