"""Runs a translation over an image of any size.

Tiles that overlap by a plain convolutional network's reach join exactly. The paper's generator is no such network,
because instance norm ties each pixel to the whole input. Over a frame much larger than the training crops it also
divides by more contrast than the generator ever saw, which washes the result out. So its norms take their statistics
from crops spread over the frame, and keep them.
"""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model.paper import EPSILON, PaperGenerator, norms_replaced_by
from .module import Translation

SAMPLED_PIXELS = 2**20


class FrozenNorms:
    """Keeps the mean of each norm's first batch, and either the variance within a crop or that of the whole batch."""

    def __init__(self, within_crops: bool) -> None:
        self.within_crops = within_crops
        self.statistics: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def __call__(self, norm: nn.Module, x: Tensor) -> Tensor:
        if norm not in self.statistics:
            means = x.mean((2, 3), keepdim=True)
            centres = means if self.within_crops else means.mean(0, keepdim=True)
            self.statistics[norm] = means.mean((0, 2, 3)), (x - centres).square_().mean((0, 2, 3))
        # In this layout, convolutions need not reorder their input.
        return F.batch_norm(x, *self.statistics[norm], eps=EPSILON).contiguous(memory_format=torch.channels_last)


def _samples(image: Tensor, side: int) -> Tensor:
    """Returns crops from the middles of a grid over a (C, H, W) image."""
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


def _in_tiles(translation: Translation, inputs: Tensor, tile: int, device: torch.device) -> Tensor:
    reach, (height, width) = translation.generator.reach, inputs.shape[2:]
    step = max(tile - 2 * reach, reach) // 4 * 4
    result = inputs.new_empty(len(inputs), translation.generator.architecture.outputs, height, width)
    for top, left in itertools.product(range(0, height, step), range(0, width, step)):
        above, before = min(top, reach), min(left, reach)
        part = inputs[..., top - above : top + step + reach, left - before : left + step + reach]
        output = translation.locally(part.to(device))
        result[..., top : top + step, left : left + step] = output[..., above : above + step, before : before + step]
    return result


def translate_frame(
    translation: Translation,
    image: Tensor,
    noise: Tensor | None,
    labels: Tensor | None,
    tile: int,
    device: torch.device,
) -> Tensor:
    """Does what `translation(image, noise, labels)` does, for a batch of one frame.

    The result is on the image's device, and the work is done on the translation's `device`. A frame with more pixels
    than `tile` squared goes there in tiles.
    """
    height, width = image.shape[2:]
    # On a CPU, the norm of a channels-last tensor loses the variance of flat images.
    inputs, generator = translation.gathered(image, noise, labels).contiguous(), translation.generator
    whole, crop = height * width <= tile**2, translation.units.crop
    frozen = isinstance(generator, PaperGenerator) and (not whole or (crop and height * width > 2 * crop**2))
    with norms_replaced_by(FrozenNorms(within_crops=crop is not None) if frozen else None):
        if frozen and isinstance(generator, PaperGenerator):
            generator.features(translation.encoded(_samples(inputs[0], crop or 256).to(device))[0])
        result = translation.locally(inputs.to(device)) if whole else _in_tiles(translation, inputs, tile, device)
    return result[..., :height, :width].to(image.device)
