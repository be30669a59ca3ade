"""Runs a generator over an image of any size.

Instance norm ties each pixel to the whole image, so tiles translated by themselves would differ in tone. Here all
tiles share statistics from crops spread over the image. The generator is then a plain convolutional network,
and tiles that overlap by its reach join exactly.
"""

import copy
import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .networks import EPSILON, Generator, InstanceNorm

DEFAULT_TILE = 1536  # a 1080p frame has fewer pixels than this, squared
SMALLEST_SIDE = 8  # the residual blocks need 2 x 2 values
SAMPLE_SIDE = 256


class FrozenNorm(nn.Module):
    """Keeps the statistics of its first batch."""

    def __init__(self) -> None:
        super().__init__()
        self.statistics: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.statistics is None:
            variance, mean = torch.var_mean(x, (0, 2, 3), correction=0)
            self.statistics = mean, variance
        return F.batch_norm(x, *self.statistics, eps=EPSILON)


def _samples(image: Tensor, tile: int) -> Tensor:
    """Crops from the middles of a grid over the image, with about a tile's pixels in all."""
    height, width = image.shape[1:]
    side = min(SAMPLE_SIDE, tile // 16 * 4)
    rows, columns = min(side, height), min(side, width)
    count = tile**2 // (rows * columns)
    down = min(max(1, round(math.sqrt(count * height / width))), math.ceil(height / rows), count)
    tops, lefts = (
        [min(max(0, int((i + 0.5) * length / n - crop / 2)), length - crop) for i in range(n)]
        for length, crop, n in ((height, rows, down), (width, columns, count // down))
    )
    return torch.stack([image[:, top : top + rows, left : left + columns] for top in tops for left in lefts])


def _in_tiles(generator: Generator, image: Tensor, tile: int, device: torch.device) -> Tensor:
    generator = copy.deepcopy(generator)
    for module in list(generator.modules()):
        for name, child in module.named_children():
            if isinstance(child, InstanceNorm):
                setattr(module, name, FrozenNorm())
    generator(_samples(image, tile).to(device))

    reach, (height, width) = generator.reach, image.shape[1:]
    step = max(tile - 2 * reach, reach) // 4 * 4
    result = image.new_empty(generator.architecture["outputs"], height, width)
    for top, left in itertools.product(range(0, height, step), range(0, width, step)):
        above, before = min(top, reach), min(left, reach)
        part = image[None, :, top - above : top + step + reach, left - before : left + step + reach]
        output = generator(part.to(device))[0]
        result[:, top : top + step, left : left + step] = output[:, above : above + step, before : before + step]
    return result


def apply_generator(generator: Generator, image: Tensor, tile: int = DEFAULT_TILE) -> Tensor:
    """From (C, H, W) to (C, H, W), both on the CPU. An image with more pixels than `tile` squared goes in tiles."""
    device, (height, width) = next(generator.parameters()).device, image.shape[1:]
    below, after = (max(-side % 4, SMALLEST_SIDE - side) for side in (height, width))
    if below or after:
        image = F.pad(image, (0, after, 0, below), mode="reflect" if min(height, width) > 4 else "replicate")
    image = image.contiguous()  # on a CPU, the norm of a channels-last tensor loses the variance of flat images
    with torch.inference_mode():
        if height * width <= tile**2:
            result: Tensor = generator(image[None].to(device))[0].cpu()
        else:
            result = _in_tiles(generator, image, tile, device)
    return result[:, :height, :width]
