"""What every generator has in common: its description, and the form of its output."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from .camera import Camera
from .units import Units

Window = Callable[[range, range], Tensor]  # gives the input in these rows and columns of a frame


@dataclass(frozen=True)
class Architecture:
    """The settings that fix a generator's weights. They are stored with the model."""

    networks: str
    width: int
    blocks: int
    skips: bool = True
    camera: bool = False


class Rendering(NamedTuple):
    """The scene that a generator's network makes, of shape (N, outputs, H, W)."""

    clean: Tensor  # what follows from the input
    texture: Tensor | None = None  # what noise adds to that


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
        self.ends = units.encoder(direction[0]).ends  # of the values that the network sees
        has_camera = architecture.camera and direction == "AtoB"
        self.camera = Camera(units.calibration.contrasts["B"]) if has_camera else None

    def image(self, scene: Rendering, noise: Tensor | None, strength: float = 1.0) -> Tensor:
        """Returns the generator's output for the `scene` that it made with this noise, whose `strength` may change."""
        clean, texture = scene
        if texture is not None and noise is not None and strength != 1:
            texture, noise = strength * texture, strength * noise
        if self.camera:
            return self.camera.forward(clean, texture, noise)
        return clean if texture is None else clean + texture

    def render(self, x: Tensor, noise: Tensor | None, strength: float = 1.0) -> Tensor:
        """Returns the image of the scene that the generator makes from `x`."""
        return self.image(self(x, noise), noise, strength)

    def start(self, x: Tensor) -> Tensor:
        """Returns the (N, 1, H, W) image whose levels the output should keep."""
        return x[:, : self.colours].mean(1, keepdim=True)

    def padded(self, frames: Tensor) -> Tensor:
        """Extends (N, C, H, W) below and to the right, to a size that the generator takes."""
        height, width = frames.shape[2:]
        return F.pad(frames, (0, (width + 3) // 4 * 4 - width, 0, (height + 3) // 4 * 4 - height), mode="replicate")

    def taking(self, height: int, width: int, window: Window, in_tiles: bool) -> AbstractContextManager[None]:
        """Returns a context in which to translate a frame of this size."""
        return nullcontext()
