"""A CycleGAN's data: trainA and trainB, and optionally testA and testB."""

import numpy as np
import torch
from torch import Tensor

from .dataset import Batch, Data
from .frames import crop_corner


class UnpairedData(Data):
    """Its two domains are shuffled and cropped independently."""

    IS_PAIRED = False

    def __str__(self) -> str:
        return f"{len(self.train['A'])} source and {len(self.train['B'])} infrared images"

    def crop(self, frames: Batch, rng: np.random.Generator | None, size: int | None = None) -> Batch:
        return tuple(
            self._crop(name, frame, rng, size or self.crop_size) for name, frame in zip("AB", frames, strict=True)
        )

    def _crop(self, name: str, frame: Tensor, rng: np.random.Generator | None, size: int) -> Tensor:
        corner = crop_corner(frame, size, rng)
        crop = self._crop_of(name, frame, corner, size)
        if rng and self.config.contrast:
            crop = crop.clamp(*self.units.domains[name].limits)
            crop = crop.lerp(crop.nanmean(), rng.uniform(-self.config.contrast, self.config.contrast))
        if rng and self.config.rotate and rng.random() < 0.5:
            crop = crop.rot90(3, (1, 2))
        if rng and self.config.flip and rng.random() < 0.5:
            crop = crop.flip(2)
        further = self.units.further_channels(crop[None], None, corner[0], frame.shape[1])
        return torch.cat([crop[None], *further], 1)[0] if further else crop
