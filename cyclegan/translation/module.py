"""Translation as one `nn.Module`, from the source's units to the target's."""

import torch
from torch import Tensor, nn

from ..model.noise import Noise, dither, noise_maps
from ..model.saved import Model


class Translation(nn.Module):
    """One direction of a model, with its scaling and its tone curve. `strength` scales the generator's noise."""

    def __init__(self, model: Model, direction: str, strength: float = 1.0) -> None:
        super().__init__()
        self.generator, self.units, self.strength = model.generators[direction], model.units, strength
        self.source, self.target = model.units.encoder(direction[0]), model.units.encoder(direction[-1])
        self.takes_noise = bool(self.generator.NOISE_CHANNELS and strength)

    def forward(self, image: Tensor, noise: Noise | None = None, labels: Tensor | None = None) -> Tensor:
        """Translates float32 (N, C, H, W) of any size, without missing pixels. `labels` holds channel numbers."""
        further = self.units.further_channels(image, labels, 0, image.shape[2])
        return self.locally(image, further, noise)

    def encoded(self, image: Tensor, further: list[Tensor], noise: Noise | None) -> tuple[Tensor, Tensor | None]:
        """Returns the generator's two arguments, at a size that it takes."""
        if noise is None:
            return self.generator.padded(torch.cat([self.source.encode(image), *further], 1)), None
        image = self.source.encode(
            image, None if self.generator.camera else min(self.strength, 1) * dither(noise.pixels)
        )
        return self.generator.padded(torch.cat([image, *further], 1)), noise_maps(
            self.generator.padded(noise.stacked())
        )

    def locally(self, image: Tensor, further: list[Tensor], noise: Noise | None) -> Tensor:
        """Translates a frame or a tile of it."""
        result = self.generator.render(*self.encoded(image, further, noise), self.strength)
        return self.target.decode(result[:, :, : image.shape[2], : image.shape[3]])
