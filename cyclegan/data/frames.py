"""A folder of images for training. It is read once, kept on the device as far as it fits, and streamed beyond that."""

import copy
import functools
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..common.devices import to_device
from ..images.folders import find_images
from ..images.pixels import resized, scaled_shape, to_tensor
from ..images.ranges import Extent
from ..images.raster import Image
from ..images.reader import Reader


class Cache:
    """The room on the device that a run's folders share."""

    def __init__(self, device: torch.device, gib: float | None) -> None:
        self.device = device
        if gib is None:
            gib = torch.cuda.mem_get_info(device)[0] / 2**30 / 2 if device.type == "cuda" else 1
        self.bytes_left = gib * 2**30

    def keep(self, frame: Tensor) -> Tensor | None:
        """Returns the frame on the device, or None if there is no room for it."""
        if frame.nbytes > self.bytes_left:
            return None
        self.bytes_left -= frame.nbytes
        return frame.to(self.device)


class Frames:
    """`frames[index]` is a (C, H, W) tensor at the model's scale, in the file's units. Threads may ask for it."""

    def __init__(self, folder: Path, reader: Reader, resize: int | None, cache: Cache) -> None:
        self.folder, self._reader, self._resize = folder, reader, resize
        self.extents: list[Extent] = []
        self._kept: list[Tensor | None] = []
        for extent, raster in reader.read_all(find_images(folder), f"Reading {folder}"):
            self.extents.append(extent)
            self._kept.append(cache.keep(self._scaled(raster.image)) if cache.bytes_left > 0 else None)

    def __len__(self) -> int:
        return len(self.extents)

    def __getitem__(self, index: int) -> Tensor:
        kept = self._kept[index]
        return kept if kept is not None else self._scaled(self._reader.read_again(self.extents[index]))

    def _scaled(self, image: Image) -> Tensor:
        return to_tensor(resized(image, *scaled_shape(image.shape, self._resize)))

    @property
    def shorter_sides(self) -> list[int]:
        return [min(scaled_shape(extent.shape, self._resize)) for extent in self.extents]

    def subset(self, indices: list[int]) -> "Frames":
        """Returns the frames with these indices, in this order."""
        part = copy.copy(self)
        part.extents, part._kept = [self.extents[i] for i in indices], [self._kept[i] for i in indices]
        return part


@functools.lru_cache(maxsize=8)
def _epoch_order(count: int, seed: int, stream: int, epoch: int) -> list[int]:
    return list(np.random.default_rng([seed, stream, epoch, count]).permutation(count))


def shuffled(position: int, count: int, seed: int, stream: int = 0) -> int:
    """Returns the item at a position in an endless run of shuffled epochs, so a checkpoint needs no state for it."""
    return _epoch_order(count, seed, stream, position // count)[position % count]


def crop_corner(frame: Tensor, size: int, rng: np.random.Generator | None) -> tuple[int, int]:
    """Returns the top and the left of a crop of a (C, H, W) frame: at random or, without `rng`, in the middle."""
    spare = [max(0, side - size) for side in frame.shape[1:]]
    top, left = (int(rng.integers(room + 1)) if rng else room // 2 for room in spare)
    return top, left


def cropped(frame: Tensor, corner: tuple[int, int], size: int, device: torch.device) -> Tensor:
    """Returns (C, size, size) as float32 on the device. What lies outside a small frame is missing."""
    top, left = corner
    crop = to_device(frame[:, top : top + size, left : left + size], device).float()
    below, after = size - crop.shape[1], size - crop.shape[2]
    return F.pad(crop, (0, after, 0, below), value=math.nan) if below or after else crop
