"""The noise from which the plain generator makes texture and sensor noise."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

WHITE_CHANNELS = 3
# The maps are white noise and four widths of grain, then the sensor's columns, rows and pixels, and last a fine and a
# coarse map that make the texture's strength uneven.
GRAIN_MAPS, SENSOR_MAPS, MODULATOR_MAPS = slice(1, 5), slice(5, 8), slice(8, 10)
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


def with_stripes(white: Tensor) -> Tensor:
    """Adds two channels to (N, 3, H, W) of standard normal noise: one constant in each column, and one in each row.

    Everything after this step is local, so tiles may be cut from its result.
    """
    last = white[:, 2:]
    return torch.cat([white, last[:, :, :1].expand_as(last), last[..., :1].expand_as(last)], 1)


def dither(noise: Tensor) -> Tensor:
    """Returns (N, 1, H, W) of uniform noise between -0.5 and 0.5, from white noise with or without stripes."""
    return torch.erf(noise[:, 2:3] * 0.5**0.5) / 2


def _blurred(x: Tensor, step: int) -> Tensor:
    x = F.pad(x, (step,) * 4)
    x = torch.add(x[:, :, : -2 * step] + x[:, :, 2 * step :], x[:, :, step:-step], alpha=2)
    return torch.add(x[..., : -2 * step] + x[..., 2 * step :], x[..., step:-step], alpha=2)


def noise_maps(noise: Tensor) -> Tensor:
    """Turns the result of `with_stripes` into (N, 10, H, W), each of variance 1 away from the edges."""
    blurred, levels = noise[:, :2], []
    for step, deviation in zip(_STEPS, _DEVIATIONS, strict=True):
        blurred = _blurred(blurred, step)
        levels.append(blurred / deviation)
    grains = [noise[:, :1], *(level[:, :1] for level in levels[:4])]
    return torch.cat([*grains, noise[:, 3:], noise[:, 2:3], levels[1][:, 1:], levels[4][:, 1:]], 1)
