"""Says what a run has decided about its data."""

import zlib

import numpy as np

from ..images.image_set import ImageSet
from .dataset import Data

FINGERPRINT = "fingerprint of the data"  # from each image's size, range and median
_TITLES = {"A": "source", "B": "infrared"}


def _range(data: Data, name: str) -> str:
    domain = data.units.domains[name]
    how = "that of 8 bits" if domain.dtype == "uint8" else "found in the training images"
    return f"{domain}, {'as stated' if data.config.stated_range(name) else how}"


def _missing(images: ImageSet) -> str:
    shares = np.array([extent.missing for extent in images.extents])
    return f"{shares.mean():.2%} of the pixels, in {np.count_nonzero(shares)} images" if shares.any() else "none"


def _held_out(data: Data, name: str) -> str:
    images = data.held_out[name]
    if name in data.layout.test:
        return f"the {len(images)} in {images.title}"
    if images.names == data.train[name].names:
        return "none, since there are too few, so the run is scored on its training images"
    return f"the last {len(images)} in {images.title}, from {images.names[0]} on"


def decisions(data: Data) -> dict[str, str]:
    """Returns each decision by its title."""
    units, config = data.units, data.config
    is_render = units.calibration.start == "input" or (config.assumes_polarity and not data.IS_PAIRED)
    kind = (
        "a render, in which brighter means hotter" if is_render else "a picture in which brighter need not mean hotter"
    )
    found = {f"{title} range": _range(data, name) for name, title in _TITLES.items()}
    found["kind of source"] = kind + (", as stated" if config.source else " (--source overrides that)")
    found["tone curve"] = "none"
    if units.calibration.start == "input":
        samples = np.nanquantile(data.surveys["A"].pixels, [0.02, 0.5, 0.98]).tolist()
        found["tone curve"] = units.calibration.reason
        found["sample values"] = ", ".join(map("{:.6g} becomes {:.6g}".format, samples, units.toned(samples)))
    found |= {f"missing in the {title} images": _missing(data.train[name]) for name, title in _TITLES.items()}
    found |= {f"held-out {title} images": _held_out(data, name) for name, title in _TITLES.items()}
    images = [extent[1:6] for sets in (data.train, data.held_out) for name in "AB" for extent in sets[name].extents]
    return found | {
        "crops": f"{data.crop_size} x {data.crop_size} pixels",
        FINGERPRINT: f"{zlib.crc32(repr(images).encode()):08x}",
    }
