"""Reads and writes image files at their full depth, each format with a library that follows its specification."""

import mimetypes
from pathlib import Path

import imagecodecs
import netpbmfile
import numpy as np
import PIL.ExifTags
import PIL.Image

from ..common.atomic import write_atomically
from ..common.errors import UserError
from ..common.limits import MAX_PIXELS
from .raster import Image, Page, Raster, check_size, make_raster
from .tiff import encode_tiff, read_tiff

_TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_NETPBM_SIGNATURES = tuple(f"P{kind}".encode() for kind in "23567Ff")
# Pillow would cut these formats to 8 bits wherever they have colour or alpha.
_FULL_DEPTH_DECODERS = {"PNG": "png_decode", "JPEG2000": "jpeg2k_decode"}


def read_pages(path: Path, only: int | None = None) -> dict[Page, Raster]:
    """Returns each image in a file, or `only` the one with that number. The content decides the format."""
    try:
        with open(path, "rb") as file:
            signature = file.read(4)
        if signature in _TIFF_SIGNATURES:
            rasters = read_tiff(path, only)
        else:
            rasters = (_read_netpbm if signature.startswith(_NETPBM_SIGNATURES) else _read_with_pillow)(path, only)
    except UserError:
        raise
    except Exception as error:  # each decoder has exceptions of its own
        raise UserError(_cause(path, error)) from error
    return {Page(path, number if len(rasters) > 1 else only): raster for number, raster in enumerate(rasters)}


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


def _with_alpha_as_missing(samples: Image, orientation: int = 1) -> Raster:
    if samples.ndim == 3 and samples.shape[2] in (2, 4):
        return make_raster(samples[..., :-1], samples[..., -1] == 0, orientation)
    return make_raster(samples, None, orientation)


def _read_netpbm(path: Path, only: int | None) -> list[Raster]:
    """Pillow would stretch a PGM's counts to the full range."""
    with netpbmfile.NetpbmFile(path) as file:
        check_size(path, file.height, file.width)
        frames = file.asarray().reshape(-1, file.height, file.width, file.depth)
        bottom_up = file.magicnumber in ("Pf", "PF")
    return [
        _with_alpha_as_missing(frame, 4 if bottom_up else 1) for frame in (frames if only is None else [frames[only]])
    ]


def _read_with_pillow(path: Path, only: int | None) -> list[Raster]:
    with PIL.Image.open(path) as file:
        check_size(path, file.height, file.width)
        # A radiometric JPEG's second frame is a preview.
        count = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)
        orientation = file.getexif().get(PIL.ExifTags.Base.Orientation, 1) if "exif" in file.info else 1
        if count == 1 and file.format in _FULL_DEPTH_DECODERS:
            decode = getattr(imagecodecs, _FULL_DEPTH_DECODERS[file.format])
            return [_with_alpha_as_missing(decode(path.read_bytes()), orientation)]
        rasters = []
        for number in range(count) if only is None else [only]:
            file.seek(number)
            as_stored = (
                file.mode in ("1", "L", "LA", "RGB", "RGBA", "I", "I;16", "F") and "transparency" not in file.info
            )
            frame = file if as_stored else file.convert("RGBA" if file.has_transparency_data else "RGB")
            rasters.append(_with_alpha_as_missing(np.array(frame), orientation))
        return rasters


def suffix_for(raster: Raster) -> str:
    """Returns ".png" if that format holds all of the raster, and otherwise ".tif"."""
    return ".png" if raster.dtype in ("uint8", "uint16") and not raster.geotags and raster.nodata is None else ".tif"


def encode_png(image: Image) -> bytes:
    """Returns a PNG of an 8-bit or 16-bit array of shape (H, W) or (H, W, channels)."""
    # Run lengths of the differences along a row compress sensor noise as well as slower settings do.
    options = {"level": 1, "filter": imagecodecs.PNG.FILTER.SUB, "strategy": imagecodecs.PNG.STRATEGY.RLE}
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(image), **options))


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
