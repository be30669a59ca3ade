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
from .raster import Image, Page, Raster, raster_from_array
from .scene import find_scene

# An image is in false colour if more than this share of it has channels that differ by more than this share of its
# brightest value. A logo or a cursor stays under it.
_COLOURED_SHARE, _COLOURED_SPREAD = 0.05, 1 / 16


def _is_coloured(image: Image) -> bool:
    red, green, blue = sample = np.moveaxis(image[::4, ::4], 2, 0).astype(np.float32)
    spreads = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    coloured = spreads > _COLOURED_SPREAD * np.fmax.reduce(np.abs(sample), axis=None)
    return bool(coloured.sum() > _COLOURED_SHARE * np.isfinite(spreads).sum())


def _median(image: Image, has_missing: bool) -> float:
    """Returns the median of about a thousand of the pixels."""
    values = image[~np.isnan(image)] if has_missing else image.ravel()
    sample = values[:: values.size // 1000 | 1]
    return float(np.partition(sample, len(sample) // 2)[len(sample) // 2]) if len(sample) else math.nan


@dataclass(frozen=True)
class Reader:
    """The rules for one domain's files."""

    infrared: bool = False
    keeps_colour: bool = False
    rules: Reading = field(default_factory=Reading)

    def adopt(self, raster: Raster, page: Page) -> tuple[Extent, Raster]:
        """Checks a decoded image, and returns its extent and the image as it is used."""
        image = raster.image
        if image.ndim == 3 and self.infrared and not self.rules.false_colour_to_grey and _is_coloured(image):
            raise UserError(
                f"{page} is in false colour, so its brightness is not temperature. Export it in grey (white hot) or "
                "as radiometric TIFF, or pass --false-colour-to-grey to take its brightness, as the paper did"
            )
        image = image if self.keeps_colour else to_grey(image)
        if raster.dtype == "uint8":
            low, high = float(np.fmin.reduce(image, axis=None)), float(np.fmax.reduce(image, axis=None))
        else:
            image, low, high = find_scene(image, self.infrared)
        has_missing = image.dtype.kind == "f" and bool(np.isnan(image).any())
        extent = Extent(page, image.shape, raster.dtype, low, high, _median(image, has_missing), has_missing)
        return extent, raster._replace(image=image)

    def adopt_array(self, array: Any, name: str) -> tuple[Extent, Image]:
        """Does the same for a caller's array."""
        extent, raster = self.adopt(raster_from_array(array, name), Page(Path(name)))
        return extent, raster.image

    def read(self, path: Path, only: int | None = None) -> Iterator[tuple[Extent, Raster]]:
        """Yields each image of a file with its extent, or `only` the one with that number."""
        return (self.adopt(raster, page) for page, raster in read_pages(path, only))

    def read_again(self, extent: Extent) -> Image:
        """Returns an image that was read before, and refuses it if it is no longer the same."""
        now, raster = next(self.read(*extent.page))
        if repr(now) != repr(extent):  # NaN equals NaN only as text
            raise UserError(f"{extent} has changed since it was first read: put the earlier file back, or remove it")
        return raster.image

    def scaled(self, image: Image) -> Image:
        """Returns an image at the size at which the model sees it."""
        return resized(image, *scaled_shape(image.shape, self.rules.resize))
