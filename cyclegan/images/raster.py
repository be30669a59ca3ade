"""An image in memory. A missing pixel is NaN, so an image that has any is float32, whatever its file's type."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.errors import UserError
from ..common.limits import MAX_PIXELS

Image = NDArray[Any]  # (H, W), or (H, W, 3) in RGB order

# What each value of EXIF's and TIFF's orientation tag asks for: a transposition, then the steps down and across.
_ORIENTATIONS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


class Page(NamedTuple):
    """Where an image comes from."""

    path: Path
    number: int | None = None  # counted from 0, in a file that has several

    def __str__(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}, page {self.number + 1}"

    def name_after(self, stem: str) -> str:
        """Returns the name of this page's result, given that of its file."""
        return stem if self.number is None else f"{stem}.page{self.number + 1:04}"


class Raster(NamedTuple):
    """An image, and what its file says about it."""

    image: Image
    dtype: str  # of the file's values, with every float type as float32
    geotags: dict[int, Any] | None = None  # GeoTIFF's tags, by their codes
    nodata: float | None = None  # the value that the file declares to mean "missing"
    hidden: float = 0.0  # the share of the image that alpha hides, if there is a picture under it


class Decoding(NamedTuple):
    """What a file's values are taken to be."""

    ignore_alpha: bool = False
    raw_counts: bool = False  # if so, a JPEG gives the sensor's counts in place of its picture
    labels: bool = False  # if so, a palette's indices count, and lossy compression is refused


AS_PICTURE = Decoding()
Pages = tuple[int, Callable[[int], Raster]]  # how many images an open file has, and what decodes each


def check_size(path: Path, height: int, width: int) -> None:
    """Refuses an image that is too large. It is called with the header's numbers, before anything is decoded."""
    if height * width > MAX_PIXELS:
        raise UserError(f"{path} has more than {MAX_PIXELS:,} pixels, which is the limit: cut it into parts")


def with_missing(image: Image, missing: Image | None) -> Image:
    """Returns the image with NaN wherever the (H, W) mask `missing` is set. It is not copied if nothing is."""
    if missing is None or not missing.any():
        return image
    image = image.astype(np.float32)
    image[missing] = np.nan
    return image


def make_raster(values: Image, missing: Image | None = None, orientation: int = 1) -> Raster:
    """Turns decoded values of shape (H, W), (H, W, 1) or (H, W, 3) into an upright image."""
    if values.dtype.kind == "b":
        values = values * np.uint8(255)
    with np.errstate(over="ignore"):  # the lowest float64 is a common nodata value
        values = values.astype(np.float32 if values.dtype.kind == "f" else values.dtype.name, copy=False)
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        not_finite = np.asarray(~np.atleast_3d(finite).all(2))
        missing = not_finite if missing is None else missing | not_finite
    image = with_missing(values[..., 0] if values.shape[2:] == (1,) else values, missing)
    transposed, down, across = _ORIENTATIONS.get(orientation, (0, 1, 1))
    image = (image.swapaxes(0, 1) if transposed else image)[::down, ::across]
    return Raster(np.require(image, requirements=["C", "W"]), values.dtype.name)


def hidden_share(values: Image, transparent: Image) -> float:
    """Returns the share of an image that is transparent, or 0 if those pixels are all alike and so hide nothing."""
    under = values[transparent]
    return float(transparent.mean()) if (under != under[:1]).any() else 0.0


def raster_from_array(image: Any, name: str) -> Raster:
    """Checks a caller's (H, W) or (H, W, 3) array. NaN, infinity and a masked array's mask mean missing."""
    array = np.asarray(image)
    if array.size == 0 or array.ndim < 2 or array.shape[2:] not in ((), (3,)) or array.dtype.kind not in "uif":
        raise UserError(f"{name} must be numbers of shape (H, W) or (H, W, 3), but is {array.dtype} {array.shape}")
    masked = np.asarray(np.atleast_3d(np.ma.getmaskarray(image)).any(2)) if np.ma.is_masked(image) else None
    return make_raster(np.array(array), masked)
