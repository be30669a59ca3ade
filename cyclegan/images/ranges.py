"""A domain's units: how its files' values map to the [-1, 1] that the networks see, and back."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ..common.errors import UserError
from .files import Image, Page


class Extent(NamedTuple):
    """What a survey keeps of an image."""

    page: Page
    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.page} ({self.dtype}, {self.low:g} to {self.high:g})"

    def check_same_size(self, partner: object, shape: tuple[int, ...]) -> None:
        if shape[:2] != self.shape[:2]:
            own, other = (" x ".join(map(str, sides[1::-1])) for sides in (self.shape, shape))
            raise UserError(f"{self.page} is {own} pixels, but {partner} is {other}: partners must be aligned")


def extent_of(image: Image, page: Page) -> Extent:
    """Its range holds any object of 3 x 3 pixels, however hot, but not lone dead pixels far outside the scene's."""
    dtype = image.dtype.name
    low, high = float(image.min()), float(image.max())
    if dtype != "uint8":
        smooth = cv2.medianBlur(image if dtype == "uint16" else image.astype(np.float32), 3)
        inner_low, inner_high = float(smooth.min()), float(smooth.max())
        if span := inner_high - inner_low:
            low, high = (
                (low if low >= inner_low - span else inner_low),
                (high if high <= inner_high + span else inner_high),
            )
    return Extent(page, image.shape, dtype, low, high)


@dataclass(frozen=True)
class Domain:
    dtype: str
    low: float
    high: float
    channels: int = 1

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def radius(self) -> float:
        return (self.high - self.low) / 2

    def to_unit_range(self, image: Image) -> Image:
        """Values beyond the range are kept, so that evaluation sees a generator's overshoot."""
        return (image.astype(np.float32) - self.low) / (self.high - self.low)

    def to_file_values(self, image: Image) -> Image:
        values = image * self.radius + self.middle
        if self.dtype != "float32":
            limits = np.iinfo(self.dtype)
            values = values.round().clip(limits.min, limits.max)
        return values.astype(self.dtype)

    def check_dtypes(self, extents: list[Extent]) -> None:
        for extent in extents:
            if extent.dtype != self.dtype:
                self.check(extent)

    def check(self, extent: Extent) -> None:
        """Refuses an image that cannot be in these units. A constant one, such as a dropped frame, may be in any."""
        outside = extent.low < extent.high and (extent.low > self.high or extent.high < self.low)
        dwarfs = min(extent.high - self.high, extent.high - extent.low) > 20 * self.radius
        if extent.dtype != self.dtype or outside or dwarfs:
            raise UserError(
                f"{extent} is not in the units that are expected here ({self.dtype}, {self.low:g} to {self.high:g}): "
                "export it as the other images were or, if only its range differs, train with --range-a or --range-b"
            )


def _two_in_different_units(extents: list[Extent]) -> tuple[Extent, Extent] | None:
    """Degrees beside kelvin, or counts beside either: two groups with a gap far wider than each."""
    ordered = sorted(extents, key=lambda extent: extent.low)
    top = max(ordered, key=lambda extent: extent.high)
    if top.dtype == "float32" and top.high > 10:
        for extent in ordered:
            if extent.low >= 0 and extent.high <= 1:  # normalised beside raw
                return extent, top
    below = ordered[0]
    for above in ordered[1:]:
        if above.low - below.high > 2 * max(below.high - ordered[0].low, top.high - above.low):
            return below, above
        below = max(below, above, key=lambda extent: extent.high)
    return None


def find_domain(extents: list[Extent], given: tuple[float, float] | None, range_flag: str) -> Domain:
    """The range that holds all of the images, unless one is given. 8-bit files span 0 to 255."""
    dtype = extents[0].dtype
    for extent in extents:
        if extent.dtype != dtype:
            raise UserError(f"{extents[0]} and {extent} are in different units: export all images of a domain alike")
    channels = 3 if any(len(extent.shape) == 3 for extent in extents) else 1
    if given or dtype == "uint8":
        return Domain(dtype, *(given or (0.0, 255.0)), channels)

    varied = [extent for extent in extents if extent.low < extent.high]
    if varied and (pair := _two_in_different_units(varied)):
        raise UserError(
            f"{pair[0]} and {pair[1]} seem to be in different units: export all images of a domain alike. "
            f"If they do share one scale, state it with {range_flag} LOW HIGH"
        )
    low, high = min(extent.low for extent in varied or extents), max(extent.high for extent in varied or extents)
    return Domain(dtype, low, high if high > low else low + 1, channels)
