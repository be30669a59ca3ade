"""The paper's instance norm, and how it takes a large frame.

It ties each pixel to the whole input, so tiles would not join. Over a frame much larger than the training crops it also
divides by more contrast than the generator ever saw, which washes the result out. So the norms then take their
statistics from crops spread over the frame, and keep them.
"""

import math
from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-5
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


frozen_norms: ContextVar[FrozenNorms | None] = ContextVar("frozen_norms", default=None)


class InstanceNorm(nn.Module):
    """When it is compiled it is plain operations, which fuse and keep the channels-last layout."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            variance, mean = torch.var_mean(x.float(), (2, 3), keepdim=True, correction=0)
            return ((x - mean) * torch.rsqrt(variance + EPSILON)).to(x.dtype)
        norm = frozen_norms.get()
        return norm(self, x) if norm else F.group_norm(x, x.shape[1], eps=EPSILON)


def sampled_crops(height: int, width: int, side: int) -> list[tuple[range, range]]:
    """Returns the rows and the columns of crops from the middles of a grid over a frame."""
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
    return [(range(top, top + rows), range(left, left + columns)) for top in tops for left in lefts]
