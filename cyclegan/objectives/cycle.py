"""The paper's objective, Eq. 14."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import CycleConfig
from ..model.networks import Generator, patch_gan
from ..model.saved import Units
from .base import Batch, Losses, Network, Objective, reconstruction_loss
from .pool import ImagePool

OPPOSITE = {"AtoB": "BtoA", "BtoA": "AtoB"}

# The cycle cannot see two generators that both swap hot and cold. This term can, and is 0 for any output
# whose correlation with its input reaches the margin.
POLARITY_WEIGHT, POLARITY_MARGIN = 10.0, 0.5


def correlation(x: Tensor, y: Tensor) -> Tensor:
    """Pearson's, for each image. Images with less contrast than a grey level tend to 0."""
    x, y = (image.flatten(1) - image.flatten(1).mean(1, keepdim=True) for image in (x, y))
    return (x * y).mean(1) * ((x.square().mean(1) + 1e-5) * (y.square().mean(1) + 1e-5)).rsqrt()


class CycleObjective(Objective):
    def __init__(self, config: CycleConfig, units: Units) -> None:
        super().__init__(config, units)
        self.config = config
        self.generators = nn.ModuleDict(
            {d: Generator(1, 1, config.width, config.blocks, config.skips) for d in OPPOSITE}
        )
        self.discriminators = nn.ModuleDict({d: patch_gan(config.width) for d in OPPOSITE})
        self.pools = nn.ModuleDict({d: ImagePool(config.pool, config.batch, config.size) for d in OPPOSITE})
        self.cycle_loss = reconstruction_loss(config, config.ssim_weight, config.cycle_weight)
        self.direct_loss = reconstruction_loss(config, config.direct_ssim_weight, 0)

    def prepare(self, step: int, rng: np.random.Generator) -> None:
        for pool in self.pools.values():
            assert isinstance(pool, ImagePool)
            pool.prepare(step, rng)

    def losses(self, direction: str, batch: Batch, generators: dict[str, Network], discriminator: Network) -> Losses:
        """One direction's half of Eq. 14: L_GAN + lambda L_cyc + beta L_SSIM + alpha L_identity."""
        x, y = batch if direction == "AtoB" else batch[::-1]
        there, back = generators[direction], generators[OPPOSITE[direction]]
        fake, same = there(torch.cat([x, y])).chunk(2)
        terms = {
            "gan": self.generator_loss(discriminator(fake)),
            "cycle": self.cycle_loss(back(fake), x),  # lambda L_cyc + beta L_SSIM
            "identity": self.config.identity_weight * F.l1_loss(same, y),
        }
        likeness = correlation(fake, x)
        if self.config.keep_polarity:
            terms["polarity"] = POLARITY_WEIGHT * F.relu(POLARITY_MARGIN - likeness).mean()
        if self.config.direct_ssim_weight:
            terms["direct"] = self.direct_loss(fake, x)

        discriminator_loss = self.discriminator_loss(
            *discriminator(torch.cat([y, self.pools[direction](fake.detach())])).chunk(2)
        )
        metrics = {**terms, "discriminator": discriminator_loss, "correlation": likeness.mean()}
        return Losses(torch.stack([*terms.values()]).sum(), discriminator_loss, metrics)

    def generator_loss(self, on_fake: Tensor) -> Tensor:
        return (F.logsigmoid(-on_fake) if self.config.gan_loss == "log" else (on_fake - 1).square()).mean()

    def discriminator_loss(self, on_real: Tensor, on_fake: Tensor) -> Tensor:
        """Halved, as in CycleGAN's paper."""
        if self.config.gan_loss == "log":
            return -(F.logsigmoid(on_real) + F.logsigmoid(-on_fake)).mean() / 2
        return ((on_real - 1).square() + on_fake.square()).mean() / 2

    def preview(self, batch: Batch) -> list[Tensor]:
        columns = []
        for image, (direction, opposite) in zip(batch, OPPOSITE.items(), strict=True):
            fake = self.generators[direction](image)
            columns += [image, fake, self.generators[opposite](fake)]
        return columns
