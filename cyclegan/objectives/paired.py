"""The paired objective: a Wasserstein critic with zero-centred gradient penalties, L1, and optionally SSIM."""

import torch
from torch import Tensor, nn

from ..config import PairedConfig
from ..model.networks import Generator, critic
from ..model.saved import Units
from .base import Batch, Losses, Network, Objective, reconstruction_loss


def scores_and_penalties(discriminator: Network, images: Tensor, power: float) -> tuple[Tensor, Tensor]:
    """For each image: D, the mean of its patches' scores, and the norm of D's gradient to the given power."""
    images = images.detach().requires_grad_()
    scores = discriminator(images).flatten(1).mean(1)
    (slopes,) = torch.autograd.grad(scores.sum(), images, create_graph=True)
    return scores, torch.linalg.vector_norm(slopes.flatten(1), dim=1) ** power


class PairedObjective(Objective):
    compiles_discriminators = False  # torch.compile has no double backward, which the penalties need

    def __init__(self, config: PairedConfig, units: Units) -> None:
        super().__init__(config, units)
        self.config, self.colours, self.classes = config, units.domains["A"].channels, units.class_count
        inputs = self.colours + self.classes + units.heights
        self.generators = nn.ModuleDict({"AtoB": Generator(inputs, 1, config.width, config.blocks, config.skips)})
        self.discriminators = nn.ModuleDict({"AtoB": critic(config.width)})
        self.reconstruction_loss = reconstruction_loss(config, config.ssim_weight, config.l1_weight)

    def losses(self, direction: str, batch: Batch, generators: dict[str, Network], discriminator: Network) -> Losses:
        """G lowers -D(G(X, Z)) + alpha L1 + beta L_SSIM. The critic raises D(Y) - D(G(X, Z)), less the penalties."""
        x, y = batch
        fake = generators[direction](x)
        gan, reconstruction = -discriminator(fake).mean(), self.reconstruction_loss(fake, y)

        scores, penalties = scores_and_penalties(
            discriminator, torch.cat([y, fake.detach()]), self.config.penalty_power
        )
        on_real, on_fake = scores.chunk(2)
        distance = (on_real - on_fake).mean()
        penalty = self.config.penalty_weight * penalties.sum() / len(y)
        metrics = {"gan": gan, "reconstruction": reconstruction, "critic": distance, "penalty": penalty}
        return Losses(gan + reconstruction, penalty - distance, metrics)

    def preview(self, batch: Batch) -> list[Tensor]:
        x, y = batch
        columns = [x[:, : self.colours], self.generators["AtoB"](x), y]
        if self.classes:
            labels = x.narrow(1, self.colours, self.classes).argmax(1, keepdim=True)
            columns.insert(1, labels * 2 / max(self.classes - 1, 1) - 1)
        return columns
