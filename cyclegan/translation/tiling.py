"""Runs a translation over an image of any size. Tiles that overlap by the generator's reach join exactly."""

import itertools
import math

import torch
from torch import Tensor

from ..images.pixels import filled
from ..model.noise import Noise
from .module import Translation


def _spans(length: int, step: int, reach: int) -> list[tuple[slice, range, slice]]:
    """Returns each tile's own lines, the lines that it needs, and where its own lie among those."""
    spans = []
    for start in range(0, length, step):
        needed = range(max(0, start - reach), min(start + step + reach, length))
        spans.append((slice(start, start + step), needed, slice(start - needed.start, start - needed.start + step)))
    return spans


def translate_frame(
    translation: Translation, image: Tensor, noise: Noise | None, labels: Tensor | None, tile: int, device: torch.device
) -> Tensor:
    """Does what `translation(image, noise, labels)` does, for one frame of any type and with missing pixels.

    The work is done on the translation's `device`, in tiles if the frame has more pixels than `tile` squared.
    The result is on the image's device. It has the target's type, or is float32 if pixels are missing.
    """
    generator, (height, width) = translation.generator, image.shape[2:]
    has_missing = image.is_floating_point() and bool(image.amax().isnan())

    def inputs(rows: range, columns: range) -> tuple[Tensor, list[Tensor]]:
        place = ..., slice(rows.start, rows.stop), slice(columns.start, columns.stop)
        # On a CPU, the norm of a channels-last tensor loses the variance of flat images.
        part = image[place].to(device).float().expand(-1, generator.colours, -1, -1).contiguous()
        classes = None if labels is None else labels[place].to(device)
        further = translation.units.further_channels(part, classes, rows.start, height)
        return filled(part) if has_missing else part, further

    in_tiles = height * width > tile**2
    step = max(tile - 2 * generator.reach, generator.reach) // 4 * 4 if in_tiles else max(height, width)
    dtype = torch.float32 if has_missing else getattr(torch, translation.target.domain.dtype)
    result = image.new_empty(1, generator.outputs, height, width, dtype=dtype)
    tiles = itertools.product(_spans(height, step, generator.reach), _spans(width, step, generator.reach))
    with generator.taking(height, width, lambda *window: translation.encoded(*inputs(*window), None)[0], in_tiles):
        for (rows, down, inner_rows), (columns, across, inner_columns) in tiles:
            output = translation.locally(*inputs(down, across), noise and noise.window(down, across))
            result[..., rows, columns] = output[..., inner_rows, inner_columns]
    return result.masked_fill_(image[:, :1].isnan(), math.nan) if has_missing else result
