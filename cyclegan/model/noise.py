"""The noise from which the plain generator makes texture and sensor noise."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

WHITE_CHANNELS = 3
# The maps are white noise and four widths of grain, then the sensor's columns, rows and pixels, and last a fine and a
# coarse map that make the texture's strength uneven.
CLUTTER_MAPS, SENSOR_MAPS, MODULATOR_MAPS = slice(1, 5), slice(5, 8), slice(8, 10)
TEXTURE_MAPS = slice(0, 7)  # all that a generator without a camera shapes
MODULATORS = 2
_STEPS = 1, 2, 4, 8, 16


def _deviations() -> list[float]:
    """Returns the standard deviation that white noise keeps after each blur."""
    kernel, deviations = np.ones(1), []
    for step in _STEPS:
        kernel = np.convolve(kernel, np.bincount([0, step, step, 2 * step]))
        deviations.append(float(kernel @ kernel))
    return deviations


_DEVIATIONS = _deviations()


class Noise(NamedTuple):
    """The layers of a frame's noise, each standard normal."""

    clutter: Tensor  # (N, 2, H, W), which belongs to the ground
    pixels: Tensor  # (N, 1, H, W), which is new in each frame
    columns: Tensor  # (N, 1, 1, W), which belongs to the sensor
    rows: Tensor  # (N, 1, H, 1), likewise

    @classmethod
    def drawn(cls, count: int, height: int, width: int, chance: torch.Generator) -> "Noise":
        white = torch.randn(count, WHITE_CHANNELS, height, width, generator=chance, device=chance.device)
        columns, rows = white[:, 2:, :1].clone(), white[:, 2:, :, :1].clone()
        for line in white[:, 2, 0], white[:, 2, :, 0]:  # or their noise would add to that of their stripes
            line.normal_(generator=chance)
        return cls(white[:, :2], white[:, 2:], columns, rows)

    def stacked(self) -> Tensor:
        """Returns (N, 5, H, W)."""
        return torch.cat([self.clutter, self.pixels, *(part.expand_as(self.pixels) for part in self[2:])], 1)

    def window(self, rows: range, columns: range) -> "Noise":
        """Returns a part of the frame. Noise that is smaller than the frame repeats."""
        if (len(rows), len(columns)) == self.pixels.shape[2:] and rows.start == columns.start == 0:
            return self
        down, across = (torch.arange(part.start, part.stop) for part in (rows, columns))
        return Noise(*(layer[:, :, down % layer.shape[2]][..., across % layer.shape[3]] for layer in self))


def with_stripes(white: Tensor) -> Tensor:
    """Does what `Noise.stacked` does for (N, 3, H, W) of white noise whose first row and column will be cut off."""
    return Noise(white[:, :2], white[:, 2:], white[:, 2:, :1], white[:, 2:, :, :1]).stacked()


def dither(pixels: Tensor) -> Tensor:
    """Turns standard normal noise into uniform noise between -0.5 and 0.5."""
    return torch.erf(pixels * 0.5**0.5) / 2


def _blurred(x: Tensor, step: int) -> Tensor:
    x = F.pad(x, (step,) * 4)
    x = torch.add(x[:, :, : -2 * step] + x[:, :, 2 * step :], x[:, :, step:-step], alpha=2)
    return torch.add(x[..., : -2 * step] + x[..., 2 * step :], x[..., step:-step], alpha=2)


def noise_maps(noise: Tensor) -> Tensor:
    """Turns the result of `Noise.stacked` into (N, 10, H, W), each of variance 1 away from the edges."""
    blurred, levels = noise[:, :2], []
    for step, deviation in zip(_STEPS, _DEVIATIONS, strict=True):
        blurred = _blurred(blurred, step)
        levels.append(blurred / deviation)
    grains = [noise[:, :1], *(level[:, :1] for level in levels[:4])]
    return torch.cat([*grains, noise[:, 3:], noise[:, 2:3], levels[1][:, 1:], levels[4][:, 1:]], 1)
