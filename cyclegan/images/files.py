"""Reads and writes image files, at their full depth."""

import struct
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..common.atomic import write_atomically
from ..common.errors import UserError
from ..common.limits import MAX_PIXELS

Image = NDArray[Any]  # (H, W), or (H, W, 3) in RGB order

# An infrared image is in false colour if more than this share of it has channels that differ by more than this.
# A logo or a cursor stays under it.
_COLOURED_SHARE, _COLOURED_SPREAD = 0.05, 1 / 16


class Page(NamedTuple):
    path: Path
    number: int | None = None  # in a file with several

    def __str__(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}, page {self.number + 1}"


def page_name(name: str, page: Page) -> str:
    return name if page.number is None else f"{name}.page{page.number + 1:04}"


def _tiff_is_whole(content: Any, pages: int) -> bool:
    """OpenCV returns the first pages of a cut-off stack as if they were all. A whole one ends after its last."""
    formats = {
        b"II*\0": ("<H", "<I", 12),
        b"MM\0*": (">H", ">I", 12),
        b"II+\0": ("<Q", "<Q", 20),
        b"MM\0+": (">Q", ">Q", 20),
    }
    if bytes(content[:4]) not in formats:
        return True
    count, offset, entry_bytes = formats[bytes(content[:4])]
    link = struct.calcsize(offset)
    for _ in range(pages):
        (directory,) = struct.unpack_from(offset, content, link)
        link = directory + struct.calcsize(count) + entry_bytes * struct.unpack_from(count, content, directory)[0]
    return not any(content[link : link + struct.calcsize(offset)])


def read_pages(path: Path, only: int | None = None) -> dict[Page, Image]:
    """Each page of a file, upright and in its own dtype, whatever its suffix says."""
    too_large = UserError(f"{path} has more than {MAX_PIXELS:,} pixels, which is the limit: cut it into parts")
    try:
        content = np.memmap(path, np.uint8, "r")
        wanted = () if only is None else (None, (only, only + 1))
        decoded, images = cv2.imdecodemulti(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR, *wanted)
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}): copy it again, or remove it") from error
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise too_large from error
        decoded = False
    if not decoded or (only is None and not _tiff_is_whole(content, len(images))):
        raise UserError(
            f"{path} cannot be decoded: it is cut off, damaged, or in a format of the camera's own. "
            "Copy it again, export it as TIFF or PNG with the camera's software, or remove it"
        )
    pages = {}
    for number, image in enumerate(images):
        page = Page(path, number if len(images) > 1 else only)
        if image.shape[0] * image.shape[1] > MAX_PIXELS:
            raise too_large
        if image.dtype.kind == "f" and not np.isfinite(image).all():
            raise UserError(f"{page} has pixels that are NaN or infinite: fill them in, or remove the file")
        if image.dtype == np.float64:
            image = image.astype(np.float32)
        pages[page] = cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image
    return pages


def checked_array(image: Any, name: str) -> Image:
    """A copy of a caller's array, in a form that OpenCV and torch both take."""
    array = np.asarray(image)
    if array.size == 0 or array.ndim < 2 or array.shape[2:] not in ((), (3,)) or array.dtype.kind not in "uif":
        raise UserError(f"{name} must be numbers of shape (H, W) or (H, W, 3), but is {array.dtype} {array.shape}")
    if not np.isfinite(array).all():
        raise UserError(f"{name} has pixels that are NaN or infinite")
    return np.array(array, np.float32 if array.dtype.kind == "f" else array.dtype.name, order="C")


def to_grey(image: Image) -> Image:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def check_not_false_colour(image: Image, page: Page) -> None:
    if image.ndim == 3:
        sample = image[::4, ::4].astype(np.float32)
        if (np.ptp(sample, axis=2) > _COLOURED_SPREAD * np.abs(sample).max()).mean() > _COLOURED_SHARE:
            raise UserError(
                f"{page} is in false colour, so its brightness is not temperature. Export it in grey (white hot) or "
                "as radiometric TIFF, or pass --false-colour-to-grey to take its brightness, as the paper did"
            )


def resized(image: Image, height: int, width: int) -> Image:
    if image.shape[:2] == (height, width):
        return image
    method = cv2.INTER_AREA if height < image.shape[0] else cv2.INTER_CUBIC
    return cv2.resize(image.astype(np.float32), (width, height), interpolation=method)


def scaled_shape(shape: tuple[int, ...], shorter_side: int | None, least: int = 1) -> tuple[int, int]:
    """The height and width at which a model sees an image."""
    factor = max(shorter_side or min(shape[:2]), least) / min(shape[:2])
    return round(shape[0] * factor), round(shape[1] * factor)


def suffix_for(dtype: str) -> str:
    return ".png" if dtype in ("uint8", "uint16") else ".tif"


def write_image(path: Path, image: Image) -> None:
    _, content = cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.tobytes(), durable=False)
