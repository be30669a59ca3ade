"""What every generator has in common: its description, and the form of its output."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn


@dataclass(frozen=True)
class Architecture:
    """Everything that is needed to build a generator. It is stored with the model."""

    inputs: int = 1  # the image's channels, then those of the labels, then the height in the frame
    outputs: int = 1
    width: int = 64
    blocks: int = 9
    skips: bool = True
    networks: str = "paper"
    # Only the plain generator has the rest.
    colours: int = 1  # how many of the inputs are the image
    input_contrast: float = 1.0  # the typical local contrast, in the networks' units
    output_contrast: float = 1.0
    # The output starts from the input if this is empty, and otherwise from this polynomial in the height.
    profile: tuple[float, ...] = ()
    detail_gain: float = 0.0  # the share of the input's detail that is added to that polynomial

    @property
    def follows_input(self) -> bool:
        """Whether the input bypasses the network, which then computes only the change."""
        return self.networks == "plain" and not self.profile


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

    def __init__(self, architecture: Architecture, reach: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.reach = reach  # how far an output pixel looks, as a multiple of 4
