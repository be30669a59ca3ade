"""Tells the scene in an image from what a camera or a tool has put around it: fill values, telemetry, dead pixels."""

import math

import numpy as np

from .raster import Image, with_missing

# Values that tools write for "no data" without declaring them.
_FILL_VALUES = -999, -9999, -10000, -32767, -32768, -99999, -(2**31)
_EDGE_LINES = 4  # cameras put telemetry in up to this many rows or columns


def _ends(values: Image) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _middle(a: Image, b: Image, c: Image) -> Image:
    middle: Image = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return middle


def _ends_of_medians(image: Image) -> tuple[float, float]:
    """Returns the range of the 3 x 3 medians. Minima and maxima find them many times faster than SciPy does."""
    if min(image.shape[:2]) < 3:
        return _ends(image)
    a, b, c = image[:-2], image[1:-1], image[2:]
    lows, middles, highs = np.minimum(np.minimum(a, b), c), _middle(a, b, c), np.maximum(np.maximum(a, b), c)
    medians = _middle(
        np.maximum(np.maximum(lows[:, :-2], lows[:, 1:-1]), lows[:, 2:]),
        _middle(middles[:, :-2], middles[:, 1:-1], middles[:, 2:]),
        np.minimum(np.minimum(highs[:, :-2], highs[:, 1:-1]), highs[:, 2:]),
    )
    low, high = _ends(medians)
    return _ends(image) if math.isnan(low) else (low, high)  # missing pixels may leave no whole 3 x 3 block


def _without_fill_values(image: Image, zero_fills: bool) -> Image:
    low, high = _ends(image)
    for value in low, high:
        if value in _FILL_VALUES or abs(value) > 1e30 or (zero_fills and value == low == 0):
            rest = with_missing(image, np.asarray(np.atleast_3d(image == value).all(2)))
            rest_low, rest_high = _ends_of_medians(rest)
            gap, span = max(rest_low - value, value - rest_high), rest_high - rest_low
            if gap > span > 0 or (value != 0 and not gap <= span):
                image = rest
    return image


def _telemetry(image: Image, low: float, high: float) -> Image:
    """Marks the lines at the edges that lie mostly outside these limits."""
    marked = np.zeros(image.shape[:2], bool)
    for lines, marks in (image, marked), (image.swapaxes(0, 1), marked.T):
        for index in range(-_EDGE_LINES, _EDGE_LINES):
            line = lines[index]
            marks[index] |= 2 * ((line < low) | (line > high)).sum() > np.isfinite(line).sum()
    return marked


def find_scene(image: Image, infrared: bool) -> tuple[Image, float, float]:
    """Returns an image of more than 8 bits with fill values and telemetry marked as missing, and its range.

    The range holds any object of 3 x 3 pixels, however hot, but not lone dead pixels far outside the scene's.
    In `infrared`, zeros far below the scene are a fill value too; in a render they may be black.
    """
    image = _without_fill_values(image, infrared)
    low, high = _ends(image)
    if min(image.shape[:2]) >= 4 * _EDGE_LINES:
        inner_low, inner_high = _ends_of_medians(image[_EDGE_LINES:-_EDGE_LINES, _EDGE_LINES:-_EDGE_LINES])
        lowest, highest = 2 * inner_low - inner_high, 2 * inner_high - inner_low
        if lowest <= low and high <= highest:
            return image, low, high
        if lowest < highest:
            image = with_missing(image, _telemetry(image, lowest, highest))
    low, high = _ends_of_medians(image)
    near = image[(image >= 2 * low - high) & (image <= 2 * high - low)] if low < high else image
    return image, *_ends(near)
