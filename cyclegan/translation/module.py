"""Translation as one `nn.Module`, from the source's units to the target's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model.noise import WHITE_CHANNELS, dither, noise_maps, with_stripes
from ..model.saved import Model

_SMALLEST_SIDE = 8  # the paper's residual blocks need 2 x 2 values


class Translation(nn.Module):
    """One direction of a model, with its scaling and its tone curve. `strength` scales the generator's noise."""

    def __init__(self, model: Model, direction: str, strength: float = 1.0) -> None:
        super().__init__()
        self.generator, self.units, self.strength = model.generators[direction], model.units, strength
        self.source, self.target = model.units.encoder(direction[0]), model.units.encoder(direction[-1])
        self.noise_channels = WHITE_CHANNELS if self.generator.architecture.networks == "plain" and strength else 0

    def forward(self, image: Tensor, noise: Tensor | None = None, labels: Tensor | None = None) -> Tensor:
        """Translates float32 (N, C, H, W) of any size, without missing pixels.

        `noise` is (N, noise_channels, H, W) and standard normal. `labels` is (N, 1, H, W) of channel numbers.
        """
        return self.locally(self.gathered(image, noise, labels))[:, :, : image.shape[2], : image.shape[3]]

    def gathered(self, image: Tensor, noise: Tensor | None, labels: Tensor | None) -> Tensor:
        """Returns all inputs as one tensor, whose sides are multiples of 4. Tiles may be cut from it."""
        height, width = image.shape[2:]
        further = self.units.further_channels(image, labels, 0, height)
        inputs = torch.cat([image, *further, *([] if noise is None else [with_stripes(noise)])], 1)
        if self.generator.architecture.networks == "plain":
            return F.pad(inputs, (0, (width + 3) // 4 * 4 - width, 0, (height + 3) // 4 * 4 - height), mode="replicate")
        below, after = (max(-side % 4, _SMALLEST_SIDE - side) for side in (height, width))
        return F.pad(inputs, (0, after, 0, below), mode="reflect" if min(height, width) > 4 else "replicate")

    def encoded(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Turns the result of `gathered` into the generator's two arguments."""
        colours, count = self.source.domain.channels, self.generator.architecture.inputs
        noise = inputs[:, count:] if inputs.shape[1] > count else None
        image = self.source.encode(
            inputs[:, :colours], None if noise is None else min(self.strength, 1) * dither(noise)
        )
        return torch.cat([image, inputs[:, colours:count]], 1), None if noise is None else noise_maps(noise)

    def locally(self, inputs: Tensor) -> Tensor:
        """Translates the result of `gathered`, or a tile of it."""
        clean, texture = self.generator(*self.encoded(inputs))
        return self.target.decode(clean if texture is None else clean + self.strength * texture)
