"""Runs a translation over an image of any size. Tiles that overlap by the generator's reach join exactly."""

import itertools

import torch
from torch import Tensor

from .module import Translation


def _in_tiles(translation: Translation, inputs: Tensor, tile: int, device: torch.device) -> Tensor:
    reach, (height, width) = translation.generator.reach, inputs.shape[2:]
    step = max(tile - 2 * reach, reach) // 4 * 4
    result = inputs.new_empty(len(inputs), translation.generator.outputs, height, width)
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
    inputs = translation.gathered(image, noise, labels).contiguous()
    whole = height * width <= tile**2
    with translation.generator.taking(inputs[0], lambda crops: translation.encoded(crops.to(device))[0], not whole):
        result = translation.locally(inputs.to(device)) if whole else _in_tiles(translation, inputs, tile, device)
    return result[..., :height, :width].to(image.device)
