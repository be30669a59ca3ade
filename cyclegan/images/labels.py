"""Reads label maps, and numbers their classes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..common.errors import UserError

Labels = NDArray[Any]  # (H, W) integers
MAX_CLASSES = 255
_COLOUR = 1 << 24  # set in the value of an RGB label, so that no colour equals an index


def read_labels(path: Path) -> Labels:
    """Returns a label map's (H, W) values. Those of a palette image are its indices, not its colours."""
    try:
        with Image.open(path) as file:
            if file.format == "JPEG":
                raise UserError(f"{path} is a JPEG, whose compression invents classes: export the labels as PNG")
            image = ImageOps.exif_transpose(file)
            labels: Labels = np.array(image.convert("RGB") if len(image.getbands()) > 1 else image).astype(np.int32)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as labels ({error}): export it again as PNG") from error
    if labels.ndim == 3:
        red, green, blue = labels.transpose(2, 0, 1)
        labels = np.where((red == green) & (green == blue), red, _COLOUR | red << 16 | green << 8 | blue)
    return labels


def class_name(value: int) -> str:
    """Returns a label's value as text: a number, or a colour such as #ff0000."""
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)


def find_classes(values_by_file: Iterable[set[int]], folder: Path) -> dict[str, int]:
    """Gives each value a channel. In masks, which have only one class beside 0, both 1 and 255 mean that class."""
    files = list(values_by_file)
    values = sorted(set().union(*files))
    if all(found <= {0, 1} or found <= {0, 255} for found in files):
        return {"0": 0, "1": 1, "255": 1}
    if len(values) > MAX_CLASSES:
        raise UserError(f"{folder} has {len(values)} classes, and the limit is {MAX_CLASSES}: were its maps smoothed?")
    return {class_name(value): channel for channel, value in enumerate(values)}


def channel_of(value: int, classes: dict[str, int], path: Path) -> int:
    """Returns the channel of a value in the file at `path`, which must be one of the `classes`."""
    if class_name(value) not in classes:
        raise UserError(f"{path} has the class {class_name(value)}, but the training labels have {', '.join(classes)}")
    return classes[class_name(value)]


def to_channels(labels: Labels, classes: dict[str, int], path: Path) -> Labels:
    """Replaces each value of a label map by its channel."""
    values = np.unique(labels)
    channels = np.array([channel_of(int(value), classes, path) for value in values], np.uint8)
    return channels[np.searchsorted(values, labels)]
