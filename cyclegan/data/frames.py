"""A folder of images for training: surveyed once, kept on the device as far as they fit, and streamed beyond that."""

import functools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..config import Config
from ..images.files import Image, resized, scaled_shape
from ..images.folders import find_images
from ..images.ranges import Domain, Extent
from ..images.reader import Reader


def to_tensor(image: Image) -> Tensor:
    """(C, H, W), in the file's dtype."""
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)


def to_network_values(frame: Tensor, domain: Domain) -> Tensor:
    return ((frame.float() - domain.middle) / domain.radius).clamp_(-1, 1).expand(domain.channels, -1, -1)


class Cache:
    """The room on the device that a run's folders share."""

    def __init__(self, device: torch.device, gib: float) -> None:
        self.device, self.bytes_left = device, gib * 2**30

    def keep(self, frame: Tensor) -> Tensor | None:
        if frame.nbytes > self.bytes_left:
            return None
        self.bytes_left -= frame.nbytes
        return frame.to(self.device)


class Frames:
    def __init__(self, folder: Path, reader: Reader, config: Config, cache: Cache) -> None:
        self.folder, self._reader, self._config = folder, reader, config
        self.extents: list[Extent] = []
        self._kept: list[Tensor | None] = []
        for extent, image in reader.read_all(find_images(folder), f"Reading {folder}"):
            self.extents.append(extent)
            self._kept.append(cache.keep(self._prepare(image)))

    def __len__(self) -> int:
        return len(self.extents)

    def __getitem__(self, index: int) -> Tensor:
        """At the model's scale, in the file's units. Threads may call this: it does no work on a GPU."""
        kept, page = self._kept[index], self.extents[index].page
        return kept if kept is not None else self._prepare(self._reader.read_page(page))

    def _prepare(self, image: Image) -> Tensor:
        return to_tensor(resized(image, *scaled_shape(image.shape, self._config.resize, self._config.size)))


@functools.lru_cache(maxsize=8)
def _epoch_order(count: int, seed: int, stream: int, epoch: int) -> list[int]:
    return list(np.random.default_rng([seed, stream, epoch, count]).permutation(count))


def shuffled(position: int, count: int, seed: int, stream: int = 0) -> int:
    """The item at a position in an endless run of shuffled epochs. It has no state that a checkpoint would need."""
    return _epoch_order(count, seed, stream, position // count)[position % count]


def crop_window(frame: Tensor, size: int, rng: np.random.Generator | None) -> tuple[slice, slice, slice]:
    """At random or, without `rng`, in the middle."""
    top, left = (int(rng.integers(side - size + 1)) if rng else (side - size) // 2 for side in frame.shape[1:])
    return slice(None), slice(top, top + size), slice(left, left + size)
