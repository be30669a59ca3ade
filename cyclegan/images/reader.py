"""Reads images in the same way for training, translation and evaluation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import UserError
from ..config import Reading
from .files import read_pages
from .pixels import resized, scaled_shape, to_grey
from .ranges import Extent
from .raster import Decoding, Image, Page, Raster, raster_from_array, with_missing
from .scene import ends, heaps, scene_range, without, without_fill_values

# An image is in colour if, in more than this share of it, the channels differ by this share of its brightest value.
_COLOURED_SHARE, _COLOURED_SPREAD = 0.0002, 1 / 16
_SAMPLES = 4000  # of an image's pixels, from which its median and its heaps are found


def _is_coloured(image: Image) -> bool:
    red, green, blue = sample = np.moveaxis(image[::2, ::2], 2, 0).astype(np.float32)
    spreads = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    coloured = spreads > _COLOURED_SPREAD * np.fmax.reduce(np.abs(sample), axis=None)
    return bool(coloured.sum() > _COLOURED_SHARE * np.isfinite(spreads).sum())


@dataclass(frozen=True)
class Reader:
    """The rules for one domain's files."""

    infrared: bool = False
    keeps_colour: bool = False
    rules: Reading = field(default_factory=Reading)

    def _as_stated(self, image: Image) -> Image:
        """Marks what the user has said to be no part of the scene as missing."""
        for value in (self.rules.nodata_b if self.infrared else self.rules.nodata_a) or ():
            image = without(image, value)
        if self.infrared and self.rules.trim_b:
            top, bottom, left, right = self.rules.trim_b
            border = np.ones(image.shape[:2], bool)
            border[top : -bottom or None, left : -right or None] = False
            image = with_missing(image, border)
        return image

    def adopt(self, raster: Raster, page: Page) -> tuple[Extent, Raster]:
        """Checks a decoded image, and returns its extent and the image as it is used."""
        is_deep = raster.dtype != "uint8"
        image = self._as_stated(without_fill_values(raster.image) if is_deep else raster.image)
        if image.ndim == 3 and self.infrared and not self.rules.false_colour_to_grey and _is_coloured(image):
            raise UserError(
                f"{page} is wholly or partly in false colour, so its brightness is not temperature. For DJI's and "
                "FLIR's radiometric JPEGs, add --raw-counts. Otherwise export it in grey (white hot) or as TIFF, "
                "or add --false-colour-to-grey to take its brightness, as the paper did"
            )
        image = image if self.keeps_colour else to_grey(image)
        missing = np.count_nonzero(np.isnan(image)) / image.size if image.dtype.kind == "f" else 0.0
        samples = image.flat[:: int(image.size * (1 - missing)) // _SAMPLES | 1].astype(np.float32)
        samples = np.sort(samples[~np.isnan(samples)])
        median = float(samples[len(samples) // 2]) if len(samples) else math.nan
        low, high = scene_range(image) if is_deep else ends(image)
        odd_values = heaps(samples) if is_deep else ()
        extent = Extent(page, image.shape, raster.dtype, low, high, median, missing, raster.hidden, odd_values)
        return extent, raster._replace(image=image)

    def adopt_array(self, array: Any, name: str) -> tuple[Extent, Image]:
        """Does the same for a caller's array."""
        extent, raster = self.adopt(raster_from_array(array, name), Page(Path(name)))
        return extent, raster.image

    def read(self, path: Path, only: int | None = None) -> Iterator[tuple[Extent, Raster]]:
        """Yields each image of a file with its extent, or `only` the one with that number."""
        how = Decoding(bool(self.rules.ignore_alpha), self.infrared and self.rules.raw_counts)
        return (self.adopt(raster, page) for page, raster in read_pages(path, only, how))

    def read_again(self, extent: Extent) -> Image:
        """Returns an image that was read before, and refuses it if it is no longer the same."""
        now, raster = next(self.read(*extent.page))
        if repr(now) != repr(extent):  # NaN equals NaN only as text
            raise UserError(f"{extent} has changed since it was first read: put the earlier file back, or remove it")
        return raster.image

    def scaled(self, image: Image) -> Image:
        """Returns an image at the size at which the model sees it."""
        return resized(image, *scaled_shape(image.shape, self.rules.resize))
