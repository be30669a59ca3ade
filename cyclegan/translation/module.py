"""Translation as one `nn.Module`, from the source's units to the target's."""

import torch
from torch import Tensor, nn

from ..model.noise import dither, noise_maps, with_stripes
from ..model.saved import Model


class Translation(nn.Module):
    """One direction of a model, with its scaling and its tone curve. `strength` scales the generator's noise."""

    def __init__(self, model: Model, direction: str, strength: float = 1.0) -> None:
        super().__init__()
        self.generator, self.units, self.strength = model.generators[direction], model.units, strength
        self.source, self.target = model.units.encoder(direction[0]), model.units.encoder(direction[-1])
        self.noise_channels = self.generator.NOISE_CHANNELS if strength else 0

    def forward(self, image: Tensor, noise: Tensor | None = None, labels: Tensor | None = None) -> Tensor:
        """Translates float32 (N, C, H, W) of any size, without missing pixels.

        `noise` is (N, noise_channels, H, W) and standard normal. `labels` is (N, 1, H, W) of channel numbers.
        """
        return self.locally(self.gathered(image, noise, labels))[:, :, : image.shape[2], : image.shape[3]]

    def gathered(self, image: Tensor, noise: Tensor | None, labels: Tensor | None) -> Tensor:
        """Returns all inputs as one tensor, whose sides are multiples of 4. Tiles may be cut from it."""
        further = self.units.further_channels(image, labels, 0, image.shape[2])
        return self.generator.padded(torch.cat([image, *further, *([] if noise is None else [with_stripes(noise)])], 1))

    def encoded(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Turns the result of `gathered` into the generator's two arguments."""
        colours, count = self.source.domain.channels, self.generator.inputs
        noise = inputs[:, count:] if inputs.shape[1] > count else None
        image = self.source.encode(
            inputs[:, :colours], None if noise is None else min(self.strength, 1) * dither(noise)
        )
        return torch.cat([image, inputs[:, colours:count]], 1), None if noise is None else noise_maps(noise)

    def locally(self, inputs: Tensor) -> Tensor:
        """Translates the result of `gathered`, or a tile of it."""
        return self.target.decode(self.generator.render(*self.encoded(inputs), self.strength))
