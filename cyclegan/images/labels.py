"""Reads label maps, and numbers their classes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..common.errors import UserError
from .files import read_pages
from .pixels import nearest_samples, scaled_shape
from .ranges import Extent
from .raster import Decoding, Image, Raster
from .reader import Reader

MAX_CLASSES = 255
_COLOUR = 1 << 48  # set in the value of an RGB label, so that no colour equals an index


class LabelReader(Reader):
    """Gives a label map's (H, W) whole numbers. Those of a palette image are its indices, not its colours."""

    def read(self, path: Path, only: int | None = None) -> Iterator[tuple[Extent, Raster]]:
        for page, raster in read_pages(path, only, Decoding(ignore_alpha=True, labels=True)):
            values = np.nan_to_num(raster.image, nan=np.nan if raster.nodata is None else raster.nodata)
            if not np.array_equal(values, values.round()):
                raise UserError(f"{page} has labels that are not whole numbers: export each class as one")
            labels = values.astype(np.int64)
            if labels.ndim == 3:
                red, green, blue = labels.transpose(2, 0, 1)
                labels = np.where((red == green) & (green == blue), red, _COLOUR | red << 32 | green << 16 | blue)
            yield Extent(page, labels.shape, "labels"), Raster(labels, "int64")

    def scaled(self, image: Image) -> Image:
        return nearest_samples(image, *scaled_shape(image.shape, self.rules.resize))


def class_name(value: int) -> str:
    """Returns a label's value as text: a number, or a colour such as #ff0000."""
    if value < _COLOUR:
        return str(value)
    channels = [value >> shift & 0xFFFF for shift in (32, 16, 0)]
    return "#" + "".join(f"{channel:0{2 if max(channels) < 256 else 4}x}" for channel in channels)


def find_classes(values_by_file: Iterable[set[int]], folder: object) -> dict[str, int]:
    """Gives each value a channel. In masks, which have only one class beside 0, both 1 and 255 mean that class."""
    files = list(values_by_file)
    values = sorted(set().union(*files))
    if all(found <= {0, 1} or found <= {0, 255} for found in files):
        return {"0": 0, "1": 1, "255": 1}
    if len(values) > MAX_CLASSES:
        raise UserError(f"{folder} has {len(values)} classes, and the limit is {MAX_CLASSES}: were its maps smoothed?")
    return {class_name(value): channel for channel, value in enumerate(values)}


def to_channels(labels: Image, classes: dict[str, int], place: object) -> Image:
    """Replaces each value of the label map from `place` by its channel. It must be one of the `classes`."""
    values = np.unique(labels)
    names = [class_name(int(value)) for value in values]
    if unknown := [name for name in names if name not in classes]:
        raise UserError(f"{place} has the class {unknown[0]}, but the training labels have {', '.join(classes)}")
    return np.array([classes[name] for name in names], np.uint8)[np.searchsorted(values, labels)]
