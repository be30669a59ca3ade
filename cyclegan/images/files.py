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
from .radiometric import raw_counts
from .raster import AS_PICTURE, Decoding, Image, Page, Pages, Raster, check_size, hidden_share, make_raster
from .tiff import encode_tiff, open_tiff

# Pillow would cut these formats to 8 bits wherever they have colour or alpha.
_FULL_DEPTH_DECODERS = {"PNG": "png_decode", "JPEG2000": "jpeg2k_decode"}
_PLAIN_MODES = "1", "L", "LA", "RGB", "RGBA", "I", "I;16", "F"


def read_pages(path: Path, only: int | None = None, how: Decoding = AS_PICTURE) -> Iterator[tuple[Page, Raster]]:
    """Yields each image in a file, or `only` the one with that number. The content decides the format."""
    try:
        with open(path, "rb") as file:
            signature = file.read(4)
        opened = next(opener for signatures, opener in _OPENERS.items() if signature.startswith(signatures))
        with opened(path, how) as (count, decode):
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
    if samples.ndim == 2 or samples.shape[2] not in (2, 4):
        return make_raster(samples, None, orientation)
    values, transparent = samples[..., :-1], (samples[..., -1] == 0) & (not how.ignore_alpha)
    return make_raster(values, transparent, orientation)._replace(hidden=hidden_share(values, transparent))


@contextmanager
def open_netpbm(path: Path, how: Decoding) -> Iterator[Pages]:
    """Pillow would stretch a PGM's counts to the full range."""
    with netpbmfile.NetpbmFile(path) as file:
        check_size(path, file.height, file.width)
        is_float = file.magicnumber in ("Pf", "PF")
        if is_float:  # netpbmfile takes a first value that starts like a line's end for part of the header
            start = path.stat().st_size - 4 * file.height * file.width * file.depth
            file.dataoffset = min(file.dataoffset, max(start, len(file.header.rstrip()) + 1))
        samples = file.asarray()
        if samples.size > file.height * file.width * file.depth:
            raise UserError(f"{path} holds several images: save each in a file of its own, or all as one TIFF")
    yield 1, lambda _: _with_alpha_as_missing(samples, how, 4 if is_float else 1)  # floats go from the bottom up


@contextmanager
def open_exr(path: Path, how: Decoding) -> Iterator[Pages]:
    """Opens an OpenEXR file with one picture."""
    content = path.read_bytes()
    header = imagecodecs.exr_info(content)
    check_size(path, *header["shape"][:2])
    bands = "".join(sorted(name.rpartition(".")[2] for name in header["channels"]))
    if header["frames"] > 1 or not (len(header["channels"]) == 1 or bands in ("AY", "BGR", "ABGR")):
        channels = ", ".join(header["channels"])
        raise UserError(f"{path} has several passes (with {channels}): export the one that you want as grey or RGB")
    is_reversed = len(header["channels"]) > 1 and "." in header["channels"][0]  # a layer's come as A, B, G, R
    yield 1, lambda _: _with_alpha_as_missing(imagecodecs.exr_decode(content)[..., :: -1 if is_reversed else 1], how)


@contextmanager
def open_npy(path: Path, how: Decoding) -> Iterator[Pages]:
    """Opens NumPy's array of one image, with its channels last, or of a stack of them."""
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    is_one = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    stack = array[None] if is_one else array
    is_ambiguous = array.ndim == 3 and not is_one and len(array) == 3  # three frames, or the planes of one
    if (
        is_ambiguous
        or stack.shape[3:] not in ((), (1,), (3,), (4,))
        or stack.ndim < 3
        or array.dtype.kind not in "buif"
    ):
        shapes = "(H, W) or (H, W, 3), or a stack as (N, H, W, 1)"
        raise UserError(f"{path} holds {array.dtype} of shape {array.shape}: save numbers of shape {shapes}")
    check_size(path, *stack.shape[1:3])
    yield len(stack), lambda number: _with_alpha_as_missing(np.array(stack[number]), how)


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
            if how.raw_counts and file.format in ("JPEG", "MPO"):
                if (counts := raw_counts(path.read_bytes())) is None:
                    raise UserError(
                        f"{path} holds no counts that --raw-counts can read: "
                        "export all frames as TIFF with the camera's software, or remove it"
                    )
                return counts
            if how.labels and file.mode == "P":
                return np.array(file)
            if count == 1 and file.format in _FULL_DEPTH_DECODERS:
                return np.asarray(getattr(imagecodecs, _FULL_DEPTH_DECODERS[file.format])(path.read_bytes()))
            if file.mode in _PLAIN_MODES and "transparency" not in file.info:
                return np.array(file)
            return np.array(file.convert("RGBA" if file.has_transparency_data else "RGB"))

        yield count, lambda number: _with_alpha_as_missing(samples(number), how, orientation)


_OPENERS = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): open_tiff,
    tuple(f"P{kind}".encode() for kind in "23567Ff"): open_netpbm,
    (b"v/1\x01",): open_exr,
    (b"\x93NUM",): open_npy,
    (b"",): open_with_pillow,
}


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
    missing = np.isnan(np.atleast_3d(values)[..., 0])
    if values.dtype != raster.dtype:
        values = np.nan_to_num(values).astype(raster.dtype)
    if path.suffix == ".png":
        alpha = [(~missing * np.iinfo(values.dtype).max).astype(values.dtype)] if missing.any() else []
        content = encode_png(np.dstack([values, *alpha]) if alpha else values)
    else:
        content = encode_tiff(raster, values, missing)
    write_atomically(path, content, durable=False)
