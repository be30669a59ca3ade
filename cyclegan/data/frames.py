"""Whole frames for training: where they are kept, their order, and their crops."""

import functools
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..common.devices import to_device
from ..images.raster import Page


class Cache(dict[Page, Tensor]):
    """Keeps frames on the device for as long as there is room. The rest are read again when they are needed."""

    def __init__(self, device: torch.device, gib: float | None) -> None:
        self.device = device
        if gib is None:
            gib = torch.cuda.mem_get_info(device)[0] / 2**30 / 2 if device.type == "cuda" else 1
        self.bytes_left = gib * 2**30

    def keep(self, page: Page, frame: Tensor) -> None:
        self.bytes_left -= frame.nbytes
        if self.bytes_left >= 0:
            self[page] = frame.to(self.device)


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
