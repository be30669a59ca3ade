"""Reads and writes image files at their full depth, each format with a library that follows its specification."""

import mimetypes
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import netpbmfile
import numpy as np
import PIL.ExifTags
import PIL.Image

from ..common.atomic import write_atomically
from ..common.errors import UserError
from ..common.limits import MAX_PIXELS
from .raster import AS_PICTURE, Decoding, Image, Page, Pages, Raster, check_size, make_raster
from .tiff import encode_tiff, open_tiff

_TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_NETPBM_SIGNATURES = tuple(f"P{kind}".encode() for kind in "23567Ff")
# Pillow would cut these formats to 8 bits wherever they have colour or alpha.
_FULL_DEPTH_DECODERS = {"PNG": "png_decode", "JPEG2000": "jpeg2k_decode"}
_PLAIN_MODES = "1", "L", "LA", "RGB", "RGBA", "I", "I;16", "F"


def read_pages(path: Path, only: int | None = None, how: Decoding = AS_PICTURE) -> Iterator[tuple[Page, Raster]]:
    """Yields each image in a file, or `only` the one with that number. The content decides the format."""
    try:
        with open(path, "rb") as file:
            signature = file.read(4)
        opened = open_netpbm if signature.startswith(_NETPBM_SIGNATURES) else open_with_pillow
        with (open_tiff if signature in _TIFF_SIGNATURES else opened)(path, how) as (count, decode):
            for number in range(count) if only is None else [only]:
                yield Page(path, number if count > 1 else only), decode(number)
    except UserError:
        raise
    except Exception as error:  # each decoder has exceptions of its own
        raise UserError(_cause(path, error)) from error


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, PIL.Image.DecompressionBombError):
        check_size(path, MAX_PIXELS, 2)
    if isinstance(error, MemoryError):
        return f"there is too little free memory to read {path}: close other programs, or cut it into parts"
    if isinstance(error, OSError) and error.errno:
        return f"{path} cannot be read ({error.strerror}): copy it again, or remove it"
    if (mimetypes.guess_type(path.name)[0] or "").startswith("video/"):
        return f"{path} is a video: export its frames as PNG or TIFF files"
    return (
        f"{path} cannot be decoded: it is cut off, damaged, or in a format of the camera's own. "
        "Copy it again, export it as TIFF or PNG with the camera's software, or remove it"
    )


def _with_alpha_as_missing(samples: Image, how: Decoding, orientation: int = 1) -> Raster:
    if samples.ndim == 3 and samples.shape[2] in (2, 4):
        return make_raster(samples[..., :-1], None if how.ignore_alpha else samples[..., -1] == 0, orientation)
    return make_raster(samples, None, orientation)


@contextmanager
def open_netpbm(path: Path, how: Decoding) -> Iterator[Pages]:
    """Pillow would stretch a PGM's counts to the full range."""
    with netpbmfile.NetpbmFile(path) as file:
        check_size(path, file.height, file.width)
        frames = file.asarray().reshape(-1, file.height, file.width, file.depth)
        orientation = 4 if file.magicnumber in ("Pf", "PF") else 1  # those are stored from the bottom up
    yield len(frames), lambda number: _with_alpha_as_missing(frames[number], how, orientation)


@contextmanager
def open_with_pillow(path: Path, how: Decoding) -> Iterator[Pages]:
    """Opens any other format."""
    with PIL.Image.open(path) as file:
        check_size(path, file.height, file.width)
        # A radiometric JPEG's second frame is a preview.
        count = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)
        orientation = file.getexif().get(PIL.ExifTags.Base.Orientation, 1) if "exif" in file.info else 1
        if how.labels and (
            file.format in ("JPEG", "MPO") or (file.format == "WEBP" and b"VP8L" not in path.read_bytes())
        ):
            raise UserError(f"{path} is a {file.format} whose compression invents classes: export the labels as PNG")

        def samples(number: int) -> Image:
            file.seek(number)
            if how.labels and file.mode == "P":
                return np.array(file)
            if count == 1 and file.format in _FULL_DEPTH_DECODERS:
                return np.asarray(getattr(imagecodecs, _FULL_DEPTH_DECODERS[file.format])(path.read_bytes()))
            if file.mode in _PLAIN_MODES and "transparency" not in file.info:
                return np.array(file)
            return np.array(file.convert("RGBA" if file.has_transparency_data else "RGB"))

        yield count, lambda number: _with_alpha_as_missing(samples(number), how, orientation)


def suffix_for(raster: Raster) -> str:
    """Returns ".png" if that format holds all of the raster, and otherwise ".tif"."""
    return ".png" if raster.dtype in ("uint8", "uint16") and not raster.geotags and raster.nodata is None else ".tif"


def encode_png(image: Image) -> bytes:
    """Returns a PNG of an 8-bit or 16-bit array of shape (H, W) or (H, W, channels)."""
    # Run lengths of the differences along a row compress sensor noise as well as slower settings do.
    png = imagecodecs.PNG
    return bytes(
        imagecodecs.png_encode(np.ascontiguousarray(image), 1, filter=png.FILTER.SUB, strategy=png.STRATEGY.RLE)
    )


def write_raster(path: Path, raster: Raster) -> None:
    """Writes a PNG or a TIFF, as the suffix says. Missing pixels become transparent in one and nodata in the other."""
    values = raster.image
    missing = np.atleast_3d(np.isnan(values))[..., 0]
    if values.dtype != raster.dtype:
        values = np.nan_to_num(values).astype(raster.dtype)
    if path.suffix == ".png":
        alpha = [(~missing * np.iinfo(values.dtype).max).astype(values.dtype)] if missing.any() else []
        content = encode_png(np.dstack([values, *alpha]) if alpha else values)
    else:
        content = encode_tiff(raster, values, missing)
    write_atomically(path, content, durable=False)
