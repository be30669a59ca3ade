"""What every generator has in common: its description, and the form of its output."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from .units import Units


@dataclass(frozen=True)
class Architecture:
    """The settings that fix a generator's weights. They are stored with the model."""

    networks: str
    width: int
    blocks: int
    skips: bool = True


class Rendering(NamedTuple):
    """A generator's output, of shape (N, outputs, H, W)."""

    clean: Tensor  # what follows from the input
    texture: Tensor | None = None  # what noise adds to that

    @property
    def image(self) -> Tensor:
        return self.clean if self.texture is None else self.clean + self.texture


class Generator(nn.Module):
    """`generator(x, noise)` turns (N, inputs, H, W) into a `Rendering`. H and W are multiples of 4.

    `noise` is None, or the result of `noise.noise_maps`.
    """

    NOISE_CHANNELS: ClassVar[int] = 0  # of the white noise from which its maps are made
    IS_LOCAL: ClassVar[bool] = True  # whether a pixel depends on nothing beyond the reach
    reach: int  # how far an output pixel looks, as a multiple of 4

    def __init__(self, architecture: Architecture, units: Units, direction: str) -> None:
        super().__init__()
        self.architecture = architecture
        self.colours = units.domains[direction[0]].channels
        self.inputs = self.colours + units.class_count + units.heights  # the image, the labels, the height
        self.outputs = units.domains[direction[-1]].channels
        # If so, the network computes only a change, and may round it.
        self.follows_input = units.calibration.start == "input"

    def start(self, x: Tensor) -> Tensor:
        """Returns the (N, 1, H, W) image whose levels the output should keep."""
        return x[:, : self.colours].mean(1, keepdim=True)

    def padded(self, frames: Tensor) -> Tensor:
        """Extends (N, C, H, W) below and to the right, to a size that the generator takes."""
        height, width = frames.shape[2:]
        return F.pad(frames, (0, (width + 3) // 4 * 4 - width, 0, (height + 3) // 4 * 4 - height), mode="replicate")

    def taking(self, frame: Tensor, encode: Callable[[Tensor], Tensor], in_tiles: bool) -> AbstractContextManager[None]:
        """Returns a context in which to translate a (C, H, W) frame. `encode` turns crops of it into inputs."""
        return nullcontext()
