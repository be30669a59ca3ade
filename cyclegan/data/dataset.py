"""What the training loop needs from a data folder."""

import dataclasses
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..common.errors import UserError
from ..images.folders import find_layout
from ..images.image_set import ImageSet, open_set
from ..images.pixels import brightness, to_tensor
from ..images.ranges import Extent
from ..images.raster import Image
from ..images.reader import Reader
from ..images.screening import check_borders, check_pixels
from ..model.units import Units
from .calibration import check_ranges, crop_size, find_units
from .frames import Cache, cropped, shuffled
from .survey import survey

Batch = tuple[Tensor, ...]
_FEWEST_TO_HOLD_OUT = 40


def split_off(count: int) -> tuple[list[int], list[int]]:
    """Returns the indices to train on and those to score on, for a set without test images.

    The last twentieth, up to 32 images, is held out, because neighbours in a sequence resemble each other.
    A set that is too small to spare any is scored on its training images.
    """
    if count < _FEWEST_TO_HOLD_OUT:
        return [*range(count)], [*range(count)]
    kept = count - min(32, max(4, count // 20))
    return [*range(kept)], [*range(kept, count)]


class Data(ABC):
    """A checked data folder. A sample is a source frame, an infrared frame and perhaps a label map."""

    IS_PAIRED: ClassVar[bool]

    def __init__(self, root: Path, config: Any, device: torch.device, stored: Units | None) -> None:
        """Reads and checks every file. A resumed run passes the units that it `stored`."""
        self.config, self.device = config, device
        stored = stored and dataclasses.replace(stored, reading=config.reading)
        self.layout = find_layout(root, self.IS_PAIRED)
        self.cache = Cache(device, config.cache_gib)
        everything = {name: self._open(name, self.layout.train[name], keeps=True) for name in "AB"}
        self.held_out = {name: self._open(name, self.layout.test[name]) for name in "AB" if name in self.layout.test}
        classes = self._align(everything, self.held_out, stored)
        self.train = dict(everything)
        for name in everything.keys() - self.held_out.keys():
            self.train[name], self.held_out[name] = map(everything[name].subset, split_off(len(everything[name])))

        self.crop_size = (stored and stored.crop) or crop_size(everything, config)
        self.surveys = {name: survey(everything[name], self.frame, self.crop_size) for name in "AB"}
        self.units = stored or find_units(everything, self.surveys, config, classes)
        for name in "AB":
            check_ranges(name, self.units.domains[name], everything[name], self.held_out[name], config, bool(stored))

    def _open(self, name: str, folder: Path, keeps: bool = False) -> ImageSet:
        in_colour = name == "A" and (self.IS_PAIRED or self.config.source == "photograph")
        reader = Reader(name == "B", in_colour, self.config.reading)

        def keep(extent: Extent, image: Image) -> None:
            if keeps and self.cache.bytes_left > 0:
                self.cache.keep(extent.page, to_tensor(reader.scaled(image)))

        images = open_set(folder, reader, visit=keep)
        check_borders(images.extents, reader)
        check_pixels(images.extents, reader, self.config.stated_range(name))
        if keeps and not any(extent.is_varied for extent in images.extents):
            raise UserError(
                f"every frame in {folder} is blank or missing, such as {images.extents[0]}: export them again"
            )
        return images

    def _align(self, train: dict[str, ImageSet], test: dict[str, ImageSet], stored: Units | None) -> dict[str, int]:
        """Puts partners in one order and adds their labels, if the data has those. Returns the labels' classes."""
        return {}

    def frame(self, images: ImageSet, index: int) -> Tensor:
        """Returns an image as (C, H, W), at the model's scale and in the file's units."""
        kept = self.cache.get(images.extents[index].page)
        return to_tensor(images.read(index)) if kept is None else kept

    def load(self, position: int, held_out: bool = False) -> Batch:
        """Returns the whole frames of a sample, from an endless shuffled order. It may run on other threads."""
        sets, seed = (self.held_out, 0) if held_out else (self.train, self.config.seed)
        # Held-out sets of one size get one order, so that true partners are scored together.
        streams = [int(name == "B" and not held_out and not self.IS_PAIRED) for name in sorted(sets)]
        return tuple(
            self.frame(sets[name], shuffled(position, len(sets[name]), seed, stream))
            for name, stream in zip(sorted(sets), streams, strict=True)
        )

    @abstractmethod
    def crop(self, frames: Batch, rng: np.random.Generator | None, size: int | None = None) -> Batch:
        """Returns a sample's two crops on the device. Without `rng` they are central, and not augmented.

        Each is float32 in the file's units, followed by its further channels. `size` is by default that of training.
        """

    @property
    def has_missing(self) -> bool:
        """Whether any crop can have missing pixels."""
        extents = [extent for images in (*self.train.values(), *self.held_out.values()) for extent in images.extents]
        return any(extent.missing or min(extent.shape[:2]) < self.crop_size for extent in extents)

    def _crop_of(self, name: str, frame: Tensor, corner: tuple[int, int], size: int) -> Tensor:
        """Crops a frame of domain "A" or "B", and gives it that domain's number of channels."""
        crop, channels = cropped(frame, corner, size, self.device), self.units.domains[name].channels
        return brightness(*crop)[None] if len(crop) > channels else crop.expand(channels, -1, -1)
