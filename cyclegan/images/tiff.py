"""Reads and writes TIFF, with the masks, nodata values and coordinates that GIS tools put in it."""

import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ..common.errors import UserError
from .raster import Decoding, Image, Pages, Raster, check_size, hidden_share, make_raster

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _NODATA, _ORIENTATION = 33550, 33922, 34264, 42113, 274
_GEOTAG_TYPES = {_PIXEL_SCALE: "d", _TIE_POINTS: "d", _TRANSFORMATION: "d", 34735: "H", 34736: "d", 34737: "s"}
_GREY = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE
_ALPHAS = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA


@contextmanager
def open_tiff(path: Path, how: Decoding) -> Iterator[Pages]:
    """Opens a TIFF file. Its overviews and masks are no images."""
    with tifffile.TiffFile(path) as file:
        status = os.fstat(file.filehandle.fileno())
        images = _list_images(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))

        def page_at(offset: int) -> Any:
            file.filehandle.seek(offset)
            return tifffile.TiffPage(file, index=0)

        def decode(number: int) -> Raster:
            offset, mask, frame = images[number]
            page = page_at(offset)
            read = partial(page.asarray, squeeze=False) if frame is None else partial(_read_frame, page, frame)
            return _decode(path, page, read, mask and page_at(mask), how)

        yield len(images), decode


@lru_cache(maxsize=256)  # listing a long stack takes far longer than reading one of its frames
def _list_images(path: Path, version: object) -> list[tuple[int, int | None, int | None]]:
    """Returns where each image's page and its mask's page start, and its number if the stack has only one page."""
    file: Any
    with tifffile.TiffFile(path) as file:
        if (file.is_imagej or file.is_shaped or file.is_stk) and len(file.pages) == 1 and file.series[0].is_truncated:
            return [(file.pages[0].offset, None, frame) for frame in range(file.series[0].size // file.pages[0].size)]
        pages = [page for page in map(file.pages.get, range(len(file.pages))) if not page.is_reduced] or [file.pages[0]]
        _check_whole(file, sum(not page.is_mask for page in pages))
        return [
            (page.offset, after.offset if after is not None and after.is_mask else None, None)
            for page, after in zip(pages, [*pages[1:], None], strict=True)
            if not page.is_mask
        ]


def _read_frame(page: Any, number: int) -> Image:
    file = page.parent
    file.filehandle.seek(page.dataoffsets[0] + number * page.nbytes)
    frame: Image = file.filehandle.read_array(file.byteorder + page.dtype.char, page.size)
    return frame.reshape(page.shaped)


def _check_whole(file: Any, count: int) -> None:
    """tifffile gives the first pages of a stack that was cut off as if they were all."""
    file.filehandle.seek(file.pages.next_page_offset)
    link_after_the_last = file.filehandle.read(file.tiff.offsetsize)
    if link_after_the_last != bytes(file.tiff.offsetsize) or count < (file.imagej_metadata or {}).get("images", 1):
        raise ValueError("pages are missing")


def _decode(path: Path, page: Any, read: Callable[[], Image], mask_page: Any, how: Decoding) -> Raster:
    check_size(path, page.imagelength, page.imagewidth)
    if page.imagedepth > 1 or page.dtype is None or page.dtype.kind == "c":
        raise UserError(f"{path} holds a volume or complex numbers: export it as pages of real numbers")
    ends = (start + count for start, count in zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > page.parent.filehandle.size:
        raise ValueError("pixels are missing")
    is_jpeg = page.compression in (6, 7)
    if page.photometric not in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, *[PHOTOMETRIC.YCBCR] * is_jpeg):
        raise UserError(f"{path} is in neither grey nor RGB, but {page.photometric.name}: export it in one of those")
    if 1 < page.bitspersample < 8 and page.photometric in _GREY and not how.labels:
        raise UserError(f"{path} has only {page.bitspersample} bits a pixel: export it with 8 or more")
    if how.labels and is_jpeg:
        raise UserError(f"{path} is a JPEG whose compression invents classes: export the labels as PNG")
    if page.compression == tifffile.COMPRESSION.LERC:
        for segment, _ in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
            if segment and (valid := imagecodecs.lerc_decode(segment, masks=True)[1]) is not None and not valid.all():
                raise UserError(f"{path} has missing pixels under LERC, which would read as 0: compress it otherwise")

    samples = np.moveaxis(read(), 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    values, missing = _without_alpha(path, page, samples)
    missing &= not how.ignore_alpha
    hidden = hidden_share(values, missing)
    nodata = None
    if _NODATA in page.tags:
        text = str(page.tags[_NODATA].value).replace(",", ".")
        nodata = math.nan if "#" in text else float(text)  # Windows writes 1.#QNAN, 1.#IND or 1.#INF
        with np.errstate(over="ignore"):
            missing |= (values == (values.dtype.type(nodata) if values.dtype.kind == "f" else nodata)).all(2)
    if mask_page is not None:
        missing |= mask_page.asarray() == 0
    values = values if how.labels else _as_intensities(path, page, values)
    raster = make_raster(values, missing, page.tags.valueof(_ORIENTATION, 1))
    geotags = {code: page.tags[code].value for code in _GEOTAG_TYPES if code in page.tags}
    return raster._replace(geotags=geotags or None, nodata=nodata, hidden=hidden)


def _without_alpha(path: Path, page: Any, samples: Image) -> tuple[Image, Image]:
    """Splits (H, W, samples) into one or three bands, and a mask of the transparent pixels."""
    count = samples.shape[2]
    first_extra = 1 if page.photometric in (*_GREY, PHOTOMETRIC.PALETTE) else min(3, count)
    kinds = page.extrasamples or [EXTRASAMPLE.UNASSALPHA] * (count == first_extra + 1)
    alphas = {first_extra + i: kind for i, kind in enumerate(kinds) if kind in _ALPHAS and first_extra + i < count}
    bands = [index for index in range(count) if index not in alphas]
    if len(bands) not in (1, 3) and (first_extra, count) != (3, 4):
        raise UserError(f"{path} has {len(bands)} bands, but an image has 1 or 3: export the band that you want")
    missing = np.zeros(samples.shape[:2], bool)
    for index, kind in alphas.items():
        alpha = samples[..., index]
        missing |= alpha <= 0
        if kind == EXTRASAMPLE.ASSOCALPHA:  # the values were multiplied by it, so only opaque ones are true
            missing |= alpha < alpha.max()
    return samples if len(bands) == count <= 3 else samples[..., bands[:3]], missing


def _as_intensities(path: Path, page: Any, values: Image) -> Image:
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours: Image = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return colours.astype(np.uint8)[values[..., 0].astype(np.intp)]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        if values.dtype.kind == "f":
            raise UserError(
                f"{path} has floats with white as zero, but no value for black: export it with black as zero"
            )
        values = ~values & (2**page.bitspersample - 1) if values.dtype.kind == "u" else ~values
    return values


def rescaled_geotags(geotags: dict[int, Any], down: float, across: float) -> dict[int, Any]:
    """Returns the tags of the same ground in pixels that are `down` times as high and `across` times as wide."""
    factors = {
        _PIXEL_SCALE: (across, down, 1),
        _TIE_POINTS: (1 / across, 1 / down, 1, 1, 1, 1),
        _TRANSFORMATION: (across, down, 1, 1),
    }
    return {
        code: (np.reshape(value, (-1, len(factors[code]))) * factors[code]).ravel().tolist()
        if code in factors
        else value
        for code, value in geotags.items()
    }


def _nodata_for(dtype: np.dtype[Any], declared: float | None) -> float:
    if dtype.kind == "f":
        return declared if declared is not None and abs(declared) <= float(np.finfo(dtype).max) else math.nan
    limits = np.iinfo(dtype)
    fits = declared is not None and limits.min <= declared <= limits.max and declared == round(declared)
    return int(declared or 0) if fits else limits.min


def encode_tiff(raster: Raster, values: Image, missing: Image) -> bytes:
    """Returns a TIFF of `values`, with the raster's coordinates and, if the type can hold it, its nodata value."""
    tags: list[Any] = []
    for code, value in (raster.geotags or {}).items():
        kind = _GEOTAG_TYPES[code]
        tags.append((code, kind, 0, value.encode()) if kind == "s" else (code, kind, np.size(value), value))
    if missing.any() or raster.nodata is not None:
        nodata = _nodata_for(values.dtype, raster.nodata)
        if values.dtype.kind == "f":
            neighbour = float(np.nextafter(np.float32(nodata), np.float32(np.inf)))
        else:
            neighbour = nodata + (1 if nodata < np.iinfo(values.dtype).max else -1)
        values = values.copy()
        values[values == nodata] = neighbour  # a true pixel must not read as missing
        values[missing] = nodata
        tags.append((_NODATA, "s", 0, repr(nodata)))
    file = io.BytesIO()
    tifffile.imwrite(
        file, values, photometric="rgb" if values.ndim == 3 else "minisblack", extratags=tags, metadata=None
    )
    return file.getvalue()
