"""Label maps: from their files' values to one-hot channels."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from ..common.errors import UserError

Labels = NDArray[Any]  # (H, W) integers
MAX_CLASSES = 255
_COLOUR = 1 << 24  # set in the value of an RGB label, so that no colour equals an index


def read_labels(path: Path) -> Labels:
    """With Pillow, which gives a palette image's indices where OpenCV gives its colours."""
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
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)


def find_classes(values_by_file: Iterable[set[int]], folder: Path) -> dict[str, int]:
    """A channel for each value. In masks, which have only one class beside 0, 1 and 255 both mean that class."""
    files = list(values_by_file)
    values = sorted(set().union(*files))
    if all(found <= {0, 1} or found <= {0, 255} for found in files):
        return {"0": 0, "1": 1, "255": 1}
    if len(values) > MAX_CLASSES:
        raise UserError(f"{folder} has {len(values)} classes, and the limit is {MAX_CLASSES}: were its maps smoothed?")
    return {class_name(value): channel for channel, value in enumerate(values)}


def channel_of(value: int, classes: dict[str, int], path: Path) -> int:
    if class_name(value) not in classes:
        raise UserError(f"{path} has the class {class_name(value)}, but the training labels have {', '.join(classes)}")
    return classes[class_name(value)]


def to_channels(labels: Labels, classes: dict[str, int], path: Path) -> Labels:
    values = np.unique(labels)
    channels = np.array([channel_of(int(value), classes, path) for value in values], np.uint8)
    return channels[np.searchsorted(values, labels)]


def labels_tensor(channels: Labels, shape: tuple[int, int]) -> Tensor:
    """(1, H, W) at the model's scale. Labels are never interpolated."""
    return torch.from_numpy(cv2.resize(channels, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))[None]
