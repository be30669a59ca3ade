"""Runs a generator over an image of any size.

Instance norm ties each pixel to the whole input. Over a frame much larger than the training crops it divides by
more contrast than the generator ever saw, which washes the result out; and tiles by themselves would differ in tone.
So the norms take their statistics from crops spread over the frame, and keep them. The generator is then a plain
convolutional network, and tiles that overlap by its reach join exactly.
"""

import copy
import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..common.limits import DEFAULT_TILE
from ..model.networks import EPSILON, Generator, InstanceNorm

SMALLEST_SIDE = 8  # the residual blocks need 2 x 2 values
SAMPLED_PIXELS = 2**20


class FrozenNorm(nn.Module):
    """Keeps the mean of its first batch, and either the variance within a crop or that of the whole batch."""

    def __init__(self, within_crops: bool) -> None:
        super().__init__()
        self.within_crops = within_crops
        self.statistics: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.statistics is None:
            means = x.mean((2, 3), keepdim=True)
            centres = means if self.within_crops else means.mean(0, keepdim=True)
            self.statistics = means.mean((0, 2, 3)), (x - centres).square_().mean((0, 2, 3))
        # The layout in which convolutions need not reorder their input.
        return F.batch_norm(x, *self.statistics, eps=EPSILON).contiguous(memory_format=torch.channels_last)


def _samples(image: Tensor, side: int) -> Tensor:
    """Crops from the middles of a grid over the image."""
    height, width = image.shape[1:]
    rows, columns = min(side, height), min(side, width)
    most = max(4, SAMPLED_PIXELS // (rows * columns))
    down, across = round(height / rows), round(width / columns)
    if down * across > most:
        down = min(max(1, round(math.sqrt(most * down / across))), most)
        across = most // down
    tops, lefts = (
        [min(max(0, int((i + 0.5) * length / count - crop / 2)), length - crop) for i in range(count)]
        for length, crop, count in ((height, rows, down), (width, columns, across))
    )
    return torch.stack([image[:, top : top + rows, left : left + columns] for top in tops for left in lefts])


def _frozen(generator: Generator, samples: Tensor, within_crops: bool) -> Generator:
    generator = copy.deepcopy(generator, {id(parameter): parameter for parameter in generator.parameters()})
    for module in list(generator.modules()):
        for name, child in module.named_children():
            if isinstance(child, InstanceNorm):
                setattr(module, name, FrozenNorm(within_crops))
    generator.features(samples)
    return generator


def _in_tiles(generator: Generator, image: Tensor, tile: int, device: torch.device) -> Tensor:
    reach, (height, width) = generator.reach, image.shape[1:]
    step = max(tile - 2 * reach, reach) // 4 * 4
    result = image.new_empty(generator.architecture["outputs"], height, width)
    for top, left in itertools.product(range(0, height, step), range(0, width, step)):
        above, before = min(top, reach), min(left, reach)
        part = image[None, :, top - above : top + step + reach, left - before : left + step + reach]
        output = generator(part.to(device))[0]
        result[:, top : top + step, left : left + step] = output[:, above : above + step, before : before + step]
    return result


@torch.inference_mode()
def apply_generator(generator: Generator, image: Tensor, crop: int | None, tile: int = DEFAULT_TILE) -> Tensor:
    """From (C, H, W) to (C, H, W), both on the CPU. An image with more pixels than `tile` squared goes in tiles.

    `crop` is the side of the training crops. Without it, the norms follow the whole image.
    """
    device, (height, width) = next(generator.parameters()).device, image.shape[1:]
    below, after = (max(-side % 4, SMALLEST_SIDE - side) for side in (height, width))
    if below or after:
        image = F.pad(image, (0, after, 0, below), mode="reflect" if min(height, width) > 4 else "replicate")
    image = image.contiguous()  # on a CPU, the norm of a channels-last tensor loses the variance of flat images

    whole = height * width <= tile**2
    if not whole or (crop and height * width > 2 * crop**2):
        generator = _frozen(generator, _samples(image, crop or 256).to(device), within_crops=crop is not None)
    result: Tensor = generator(image[None].to(device))[0].cpu() if whole else _in_tiles(generator, image, tile, device)
    return result[:, :height, :width]
