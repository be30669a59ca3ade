"""The paired objective: a Wasserstein critic with zero-centred gradient penalties, L1, and optionally SSIM."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..config import PairedConfig
from ..model.paper import Critic
from ..model.plain import PlainGenerator, local_mean
from ..model.units import Units
from .base import Crops, Losses, Network, Objective, known_in_both, with_holes
from .terms import Reconstruction


class PairedObjective(Objective):
    """One generator and its critic."""

    def __init__(self, config: PairedConfig, units: Units, has_missing: bool = False) -> None:
        super().__init__(config, units, has_missing, ["AtoB"])
        self.config = config
        self.discriminators = nn.ModuleDict({"AtoB": Critic(config.width)})
        weights = config.ssim_weight, config.l1_weight
        self.reconstruction = Reconstruction(config, *weights, self.gain("B"), self.encoder("B").limit)

    def losses(
        self, direction: str, crops: dict[str, Crops], generators: Mapping[str, Network], discriminator: Network
    ) -> Losses:
        """G lowers -D(G(X, Z)) + alpha L1 + beta L_SSIM. The critic raises D(Y) - D(G(X, Z)), less the penalties."""
        x, known = crops["A"], known_in_both(crops["A"], crops["B"])
        y = crops["B"]._replace(known=known)
        fake = self.render(direction, x, generators).image
        l1, ssim = self.reconstruction(fake, y)

        shown_real, shown_fake = (self._as_shown(with_holes(image, known), x) for image in (y.image, fake))
        gan = -discriminator(shown_fake)[0].mean()
        scores, slopes = discriminator(torch.cat([shown_real, shown_fake.detach()]), True)
        on_real, on_fake = scores.chunk(2)
        distance = (on_real - on_fake).mean()
        norms = torch.linalg.vector_norm(slopes.flatten(1), dim=1)
        penalty = self.config.penalty_weight * (norms**self.config.penalty_power).sum() / len(fake)
        metrics = {"gan": gan, "reconstruction": l1, "ssim": ssim, "critic": distance, "penalty": penalty}
        return Losses(gan + l1 + ssim, penalty - distance, metrics)

    def _as_shown(self, image: Tensor, x: Crops) -> Tensor:
        """The critic of the plain generator sees an image less the level that the generator starts from."""
        generator = self.generator("AtoB")
        if not isinstance(generator, PlainGenerator):
            return image
        return self.gain("B") * (image - local_mean(generator.start(x.input())))

    def preview(self, crops: dict[str, Crops], generators: Mapping[str, Network]) -> dict[str, Tensor]:
        x, classes = crops["A"], self.units.class_count
        labels = {"labels": x.further[:, :classes].argmax(1, True) * 2 / max(classes - 1, 1) - 1} if classes else {}
        return {
            "source": x.image,
            **labels,
            "generated": self.render("AtoB", x, generators).image,
            "truth": crops["B"].image,
        }
