"""The paired objective: a Wasserstein critic with zero-centred gradient penalties, L1, and optionally SSIM."""

import torch
from torch import Tensor, nn

from ..config import PairedConfig
from ..model.paper import Critic
from ..model.plain import local_mean
from ..model.units import Units
from .base import Crops, GeneratorPass, Network, Networks, Objective, PaperRecipe, known_in_both, with_holes
from .terms import Reconstruction


class PairedObjective(Objective):
    """One generator and its critic."""

    DIRECTIONS = ("AtoB",)

    def __init__(self, config: PairedConfig, units: Units, has_missing: bool = False) -> None:
        super().__init__(config, units, has_missing)
        self.config = config
        self.discriminators = nn.ModuleDict({"AtoB": Critic(config.width)})
        weights = config.ssim_weight, config.l1_weight
        self.reconstruction = Reconstruction(config, *weights, self.gain("B"), self.encoder("B").limit)

    def generator_pass(self, direction: str, x: Crops, y: Crops, networks: Networks) -> GeneratorPass:
        """G lowers -D(G(X, Z)) + alpha L1 + beta L_SSIM."""
        known = known_in_both(x, y)
        fake = self.generator(direction).image(networks.there(x.input(), x.noise), x.noise)
        l1, ssim = self.reconstruction(fake, y._replace(known=known))
        shown_real, shown_fake = (self.shown(with_holes(image, known), x) for image in (y.image, fake))
        terms = {"gan": -networks.discriminator(shown_fake)[0].mean(), "reconstruction": l1, "ssim": ssim}
        return GeneratorPass(terms, shown_real, shown_fake, {})

    def discriminator_pass(
        self, direction: str, real: Tensor, fake: Tensor, discriminator: Network
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The critic raises D(Y) - D(G(X, Z)), less the penalties."""
        scores, slopes = discriminator(torch.cat([real, fake]), True)
        on_real, on_fake = scores.chunk(2)
        distance = (on_real - on_fake).mean()
        norms = torch.linalg.vector_norm(slopes.flatten(1), dim=1)
        penalty = self.config.penalty_weight * (norms**self.config.penalty_power).sum() / len(fake)
        return penalty - distance, {"critic": distance, "penalty": penalty}

    def shown(self, image: Tensor, x: Crops) -> Tensor:
        """The critic sees an image less the level that the generator starts from."""
        return self.gain("B") * (image - local_mean(self.generator("AtoB").start(x.input())))


class PaperPaired(PaperRecipe, PairedObjective):
    """The same losses for the paper's generator, whose critic sees an image as it is."""

    def shown(self, image: Tensor, x: Crops) -> Tensor:
        return image
