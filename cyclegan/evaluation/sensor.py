"""Measures what a sensor adds to an (H, W) image: noise, and stripes along its columns and rows."""

import math

import numpy as np

from ..images.raster import Image

_BLOCK = 8
_QUARTILE = 0.82  # of the blocks' powers, for white noise of power 1
_MOST_LINES = 256  # of a larger image, only the middle is measured


def _noise(image: Image) -> float:
    """Returns the deviation of the finest diagonal detail, which stripes lack, in the flattest parts of the image."""
    squares = np.square(np.diff(np.diff(image, axis=0), axis=1)) / 4
    rows, columns = (side // _BLOCK for side in squares.shape)
    cut = squares[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns * _BLOCK)
    blocks = cut.sum(1).reshape(rows, columns, _BLOCK).sum(2) / _BLOCK**2
    return math.sqrt(np.quantile(blocks[known], 0.25) / _QUARTILE) if (known := np.isfinite(blocks)).any() else math.nan


def _column_striping(image: Image) -> float:
    """Returns the deviation of the columns' offsets from their neighbours.

    An offset is what the upper and the lower half of a column have in common, which noise and most scenes do not.
    """
    curvature = np.nan_to_num(np.diff(image, 2, axis=1), copy=False) / math.sqrt(6)
    limit = 3 * np.abs(curvature).mean()  # edges would outweigh the stripes
    upper, lower = (half.mean(0) for half in np.array_split(curvature.clip(-limit, limit), 2))
    return math.sqrt(max(float((upper * lower).mean()), 0))


def sensor_measures(image: Image) -> dict[str, float]:
    """Returns the noise and both stripings, as standard deviations in the image's units. A tiny image has none."""
    if min(image.shape) <= _BLOCK:
        return {}
    top, left = (max(0, side - _MOST_LINES) // 2 for side in image.shape)
    image = image[top : top + _MOST_LINES, left : left + _MOST_LINES]
    return {
        "noise": _noise(image),
        "column_striping": _column_striping(image),
        "row_striping": _column_striping(image.T),
    }
