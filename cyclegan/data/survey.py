"""Samples a domain's training images, from which its tone curve, contrast and spectrum are found."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.parallel import run_ahead, spread_over
from ..images.image_set import ImageSet
from ..images.pixels import brightness, nearest_samples
from ..images.raster import Image
from .frames import crop_corner, cropped

MOST_FRAMES, GRID = 400, 48
_CROPPED_PIXELS = 2**23


class Survey(NamedTuple):
    """Both parts are grey, in the file's units, with NaN where a pixel is missing."""

    pixels: Image  # (frames, GRID, GRID), from a grid over each frame
    crops: Tensor  # (crops, 1, size, size)


def survey(frames: ImageSet, read: Callable[[ImageSet, int], Tensor], size: int) -> Survey:
    """Samples up to MOST_FRAMES of the frames. The same frames always give the same result."""
    indices = spread_over(len(frames), MOST_FRAMES)
    crops_a_frame = min(16, max(1, _CROPPED_PIXELS // (size**2 * len(indices))))

    def grey(values: Tensor) -> Tensor:
        return values if len(values) == 1 else brightness(*values)[None]

    pixels, crops, rng = [], [], np.random.default_rng(0)
    for frame in run_ahead(lambda index: read(frames, index), indices):
        frame = frame.cpu()
        samples = nearest_samples(frame.permute(1, 2, 0).numpy(), GRID, GRID).astype(np.float32)
        pixels.append(grey(torch.from_numpy(samples).permute(2, 0, 1))[0].numpy())
        crops += [grey(cropped(frame, crop_corner(frame, size, rng), size, frame.device)) for _ in range(crops_a_frame)]
    return Survey(np.stack(pixels), torch.stack(crops))
