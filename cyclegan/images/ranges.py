"""A domain's units: the type and the range of its files' values."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common.errors import UserError
from .raster import Image, Page


class Extent(NamedTuple):
    """What is remembered of an image once it has been read. Its numbers are NaN if every pixel is missing."""

    page: Page
    shape: tuple[int, ...]
    dtype: str
    low: float = math.nan
    high: float = math.nan
    median: float = math.nan
    missing: float = 0.0  # the share of its pixels
    hidden: float = 0.0  # the share in which alpha hides a picture
    heaps: tuple[float, ...] = ()  # values that many of its pixels have, but no scene does

    def __str__(self) -> str:
        return f"{self.page} ({self.dtype}, {self.low:g} to {self.high:g})"

    @property
    def is_varied(self) -> bool:
        """A constant image, such as a dropped frame, says nothing about its units."""
        return self.low < self.high

    @property
    def size(self) -> str:
        return f"{self.shape[1]} x {self.shape[0]} pixels"


@dataclass(frozen=True)
class Domain:
    """The source images or the infrared ones. The networks see the range from `low` to `high` as [-1, 1]."""

    dtype: str
    low: float
    high: float
    channels: int = 1
    headroom: float = 0.0  # how far beyond -1 and 1 the networks still see values

    def __str__(self) -> str:
        return f"{self.dtype}, {self.low:g} to {self.high:g}"

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def radius(self) -> float:
        return (self.high - self.low) / 2

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value that the networks see."""
        return self.low - self.headroom * self.radius, self.high + self.headroom * self.radius

    def to_unit_range(self, image: Image) -> Image:
        """Maps the range to [0, 1]. Values beyond it are kept, so that evaluation sees a generator's overshoot."""
        return (image.astype(np.float32) - self.low) / (self.high - self.low)

    def holds(self, extent: Extent) -> bool:
        """Says whether an image has this type, and at least half of its pixels within the limits."""
        low, high = self.limits
        return extent.dtype == self.dtype and (not extent.is_varied or low <= extent.median <= high)

    def check(self, extent: Extent, remedy: str) -> None:
        """Refuses an image that this domain does not hold. The `remedy` is for one that differs only in its range."""
        if not self.holds(extent):
            further = f" or, if it has those units, {remedy}" if extent.dtype == self.dtype else ""
            raise UserError(
                f"{extent} is not in the units that are expected here ({self}): "
                f"export it as the other images were{further}"
            )


def _two_in_different_units(extents: list[Extent]) -> tuple[Extent, Extent] | None:
    """Finds degrees beside kelvin, or counts beside either: two groups with a gap far wider than each."""
    ordered = sorted(extents, key=lambda extent: extent.low)
    top = max(ordered, key=lambda extent: extent.high)
    if top.dtype == "float32" and top.high - top.low > 10:
        for extent in ordered:
            if extent.low >= 0 and extent.high <= 1:  # normalised beside raw
                return extent, top
    below = ordered[0]
    for above in ordered[1:]:
        if above.low - below.high > 2 * max(below.high - ordered[0].low, top.high - above.low):
            return below, above
        below = max(below, above, key=lambda extent: extent.high)
    return None


def range_arguments(extents: list[Extent]) -> str:
    """Returns "LOW HIGH" for a flag, in whole numbers that hold all of these images."""
    varied = [extent for extent in extents if extent.is_varied]
    return (
        f"{math.floor(min(e.low for e in varied))} {math.ceil(max(e.high for e in varied))}" if varied else "LOW HIGH"
    )


def find_domain(extents: list[Extent], given: tuple[float, float] | None, range_flag: str | None) -> Domain:
    """Returns the domain whose range holds all of the images, unless one is `given`. 8-bit files span 0 to 255.

    If there is a `range_flag` that could overrule it, groups whose ranges lie far apart are refused.
    """
    dtype = extents[0].dtype
    for extent in extents:
        if extent.dtype != dtype:
            raise UserError(f"{extents[0]} and {extent} are in different units: export all images of a domain alike")
    varied = [extent for extent in extents if extent.is_varied]
    present = varied or [extent for extent in extents if not math.isnan(extent.low)]
    if not present:
        raise UserError(f"every pixel of {extents[0].page} and of the images beside it is transparent, NaN or nodata")
    channels = 3 if any(len(extent.shape) == 3 for extent in extents) else 1
    if given or dtype == "uint8":
        return Domain(dtype, *(given or (0.0, 255.0)), channels)

    if varied and range_flag and (pair := _two_in_different_units(varied)):
        raise UserError(
            f"{pair[0]} and {pair[1]} seem to be in different units: export all images of a domain alike. "
            f"If they do share one scale, state it with {range_flag} {range_arguments(varied)}"
        )
    low, high = min(extent.low for extent in present), max(extent.high for extent in present)
    return Domain(dtype, low, high if high > low else low + 1, channels)
