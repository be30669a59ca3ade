"""Reads the sensor's counts that DJI's and FLIR's cameras put in a JPEG beside its picture."""

import struct

import imagecodecs
import numpy as np

from .raster import Image

Segments = list[tuple[int, bytes]]  # each with its marker
_APP1, _APP3, _APP4, _PICTURE = 0xFFE1, 0xFFE3, 0xFFE4, 0xFFDA
_DJI_SHAPES = {2 * height * width: (height, width) for height, width in ((512, 640), (1024, 1280))}
_RAW_RECORD, _MOST_PIXELS = 1, 2**24


def _segments(jpeg: bytes) -> Segments:
    """Pillow would skip over the gap that a lost byte leaves, and give counts that are shifted."""
    segments, start = Segments(), 2
    while (header := struct.unpack_from(">HH", jpeg, start))[0] != _PICTURE:
        marker, length = header
        if marker < 0xFFC0 or length < 2:
            raise ValueError("the segments do not follow each other")
        segments.append((marker, jpeg[start + 4 : start + 2 + length]))
        start += 2 + length
    return segments


def _of_dji(segments: Segments) -> Image | None:
    """The counts have no header, so only their number gives their shape."""
    for wanted in _APP3, _APP4:
        data = b"".join(body for marker, body in segments if marker == wanted)
        if len(data) in _DJI_SHAPES:
            return np.frombuffer(data, "<u2").reshape(_DJI_SHAPES[len(data)])
    return None


def _of_flir(segments: Segments) -> Image | None:
    """The segments join into a table of records, of which one holds the counts, bare or as a PNG."""
    parts = [body for marker, body in segments if marker == _APP1 and body.startswith(b"FLIR\0")]
    data = b"".join(part[8:] for part in parts)
    if not data.startswith(b"FFF\0") or [part[6] for part in parts] != [*range(parts[0][7] + 1)]:
        return None
    order = ">" if 100 <= struct.unpack_from(">I", data, 20)[0] < 200 else "<"  # told by the format's version
    table, count = struct.unpack_from(f"{order}II", data, 24)
    for kind, start, size in (struct.unpack_from(f"{order}H10xII", data, table + 32 * i) for i in range(count)):
        if kind == _RAW_RECORD:
            order, body = "<" if data[start] == 2 else ">", data[start + 32 : start + size]
            width, height = struct.unpack_from(f"{order}HH", data, start + 2)
            if not body.startswith(b"\x89PNG"):
                return np.frombuffer(body, f"{order}u2").reshape(height, width)
            if body[16:26] == struct.pack(">IIBB", width, height, 16, 0) and width * height <= _MOST_PIXELS:
                return np.asarray(imagecodecs.png_decode(body)).byteswap()  # FLIR writes them in the wrong order
    return None


def raw_counts(jpeg: bytes) -> Image | None:
    """Returns (H, W) of uint16, or None if the file holds no whole frame of counts."""
    try:
        segments = _segments(jpeg)
        counts = _of_flir(segments)
    except (struct.error, IndexError, ValueError, imagecodecs.PngError):
        return None
    counts = _of_dji(segments) if counts is None else counts
    return counts.astype(np.uint16) if counts is not None and counts.size else None
