"""What the training loop needs from a data folder."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..config import Config
from ..images.pixels import brightness
from ..model.units import Units
from .frames import Frames, cropped
from .survey import Survey

Batch = tuple[Tensor, ...]
_FEWEST_TO_HOLD_OUT = 40


class TestSet(NamedTuple):
    """What is translated when training ends, and what to compare that with."""

    source: Path
    real: Path
    images: int  # how many the source has
    labels: Path | None = None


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

    config: Config
    device: torch.device
    units: Units
    train: dict[str, Frames]  # by domain
    held_out: dict[str, Frames]
    surveys: dict[str, Survey]
    test: TestSet | None
    summary: str
    is_paired: bool

    @abstractmethod
    def __init__(self, root: Path, config: Any, device: torch.device, stored: Units | None) -> None:
        """Reads and checks every file. A resumed run passes the units that it `stored`."""

    @abstractmethod
    def load(self, position: int, held_out: bool = False) -> Batch:
        """Returns the whole frames of a sample, from an endless shuffled order. It may run on other threads."""

    @abstractmethod
    def crop(self, frames: Batch, rng: np.random.Generator | None, size: int | None = None) -> Batch:
        """Returns a sample's two crops on the device. Without `rng` they are central, and not augmented.

        Each is float32 in the file's units, followed by its further channels. `size` is by default that of training.
        """

    @property
    def crop_size(self) -> int:
        assert self.units.crop
        return self.units.crop

    @property
    def has_missing(self) -> bool:
        """Whether any crop can have missing pixels."""
        return any(
            any(extent.has_missing for extent in frames.extents) or min(frames.shorter_sides) < self.crop_size
            for frames in (*self.train.values(), *self.held_out.values())
        )

    def _crop_of(self, name: str, frame: Tensor, corner: tuple[int, int], size: int) -> Tensor:
        """Crops a frame of domain "A" or "B", and gives it that domain's number of channels."""
        crop, channels = cropped(frame, corner, size, self.device), self.units.domains[name].channels
        return brightness(*crop)[None] if len(crop) > channels else crop.expand(channels, -1, -1)
