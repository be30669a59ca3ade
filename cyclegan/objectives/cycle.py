"""The CycleGAN's objective: Eq. 14 of the paper, and the terms that the default preset adds to it."""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import CycleConfig
from ..data.survey import Survey
from ..images.pixels import filled
from ..model.paper import PatchGAN
from ..model.plain import EnergyDiscriminator, PlainGenerator, patch_means
from ..model.units import Units
from .base import Crops, Losses, Network, Objective, known_in_both, with_holes
from .pool import ImagePool, Replay
from .terms import Reconstruction, SpectrumTerm, correlation

OPPOSITE = {"AtoB": "BtoA", "BtoA": "AtoB"}

# The cycle cannot see two generators that both swap hot and cold. This term can, and is 0 for any output
# whose correlation with its input reaches the margin.
POLARITY_WEIGHT, POLARITY_MARGIN = 10.0, 0.5
# The cycle does not see the noise, so this term keeps it as weak as the discriminator allows.
TEXTURE_WEIGHT = 2.0


class CycleObjective(Objective):
    """Two generators and two discriminators."""

    def __init__(self, config: CycleConfig, units: Units, has_missing: bool = False) -> None:
        super().__init__(config, units, has_missing, [*OPPOSITE])
        assert units.crop
        self.config, size = config, units.crop
        self.discriminators, self.pools, self.spectra = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        self.cycle_losses, self.direct_losses = {}, {}
        limit = max(self.encoder(name).limit for name in "AB")
        for direction in OPPOSITE:
            source, target = direction[0], direction[-1]
            colours = units.domains[target].channels
            inputs = colours + units.heights
            if self.is_plain:
                contrast = units.calibration.contrasts[target]
                self.discriminators[direction] = EnergyDiscriminator(inputs, colours, config.width, contrast)
                self.pools[direction] = Replay(config.pool, config.batch, (2 * inputs, size, size))
            else:
                self.discriminators[direction] = PatchGAN(inputs, config.width)
                self.pools[direction] = ImagePool(config.pool, config.batch, (inputs, size, size))
            if config.spectrum_weight:
                self.spectra[direction] = SpectrumTerm(size)
            gain = self.gain(source)
            self.cycle_losses[direction] = Reconstruction(config, config.ssim_weight, config.cycle_weight, gain, limit)
            self.direct_losses[direction] = Reconstruction(config, config.direct_ssim_weight, 0, gain, limit)

    def losses(
        self, direction: str, crops: dict[str, Crops], generators: Mapping[str, Network], discriminator: Network
    ) -> Losses:
        """Returns one direction's half of L_GAN + lambda L_cyc + beta L_SSIM + alpha L_identity, and of our terms."""
        config, source, target = self.config, direction[0], direction[-1]
        x, y, there, back = crops[source], crops[target], generators[direction], generators[OPPOSITE[direction]]
        terms = {}
        if config.identity_weight and not self.is_plain:  # one batch of two is quicker than two batches
            clean, same = there(torch.cat([x.input(), y.input()])).clean.chunk(2)
            texture = None
        else:
            clean, texture = self.render(direction, x, generators)
            same = there(y.input()).clean if config.identity_weight else None
        fake = returning = clean
        if texture is not None:
            # Real images have been through a file, and a discriminator would notice if generated ones had not.
            encoder = self.encoder(target)
            fake = encoder.as_stored(clean + texture, y.dither)
            returning = encoder.as_stored(clean, y.dither) if encoder.dithers else clean
            terms["texture"] = TEXTURE_WEIGHT * x.mean(texture.square()) / self.units.calibration.contrasts[target] ** 2

        known = known_in_both(x, y)
        shown_fake, shown_real = x.input(with_holes(fake, known)), y.input(with_holes(y.image, known))
        terms["gan"] = config.gan_weight * self._generator_loss(discriminator(shown_fake))
        terms["cycle"], terms["ssim"] = self.cycle_losses[direction](
            back(x.input(with_holes(returning, x.known))).clean, x
        )
        if same is not None:
            terms["identity"] = config.identity_weight * self.gain(target) * y.mean((same - y.image).abs())
        likeness = correlation(self.gain(target) * with_holes(clean, x.known), self.gain(source) * x.image)
        terms |= self._further_terms(direction, x, clean, fake, likeness)

        discriminator_loss = self._discriminator_loss(direction, discriminator, shown_real, shown_fake.detach())
        metrics = {**terms, "discriminator": discriminator_loss, "correlation": likeness.mean()}
        return Losses(torch.stack([*terms.values()]).sum(), discriminator_loss, metrics)

    def _further_terms(
        self, direction: str, x: Crops, clean: Tensor, fake: Tensor, likeness: Tensor
    ) -> dict[str, Tensor]:
        config, generator, gain, terms = self.config, self.generator(direction), self.gain(direction[-1]), {}
        if config.assumes_polarity and not self.is_plain:
            terms["polarity"] = POLARITY_WEIGHT * F.relu(POLARITY_MARGIN - likeness).mean()
        if config.direct_ssim_weight:
            terms["direct"] = self.direct_losses[direction](clean, x)[1]
        if config.anchor_weight and (config.assumes_polarity or (self.is_plain and self.units.heights)):
            change = clean - (
                generator.start(x.input()) if isinstance(generator, PlainGenerator) else x.image.mean(1, True)
            )
            change = change if x.known is None else change * x.known
            terms["anchor"] = config.anchor_weight * gain * patch_means(change, 8).abs().mean()
        if config.spectrum_weight:
            images = gain * with_holes(fake, x.known), self.gain(direction[0]) * x.image
            terms["spectrum"] = config.spectrum_weight * self.spectra[direction](*images, x.known)
        return terms

    def _generator_loss(self, on_fake: Tensor) -> Tensor:
        return (F.logsigmoid(-on_fake) if self.config.gan_loss == "log" else (on_fake - 1).square()).mean()

    def _discriminator_loss(self, direction: str, discriminator: Network, real: Tensor, fake: Tensor) -> Tensor:
        """The loss is halved, as in CycleGAN's paper."""
        pool = self.pools[direction]
        shown = pool(torch.cat([real, fake], 1)).chunk(2, 1) if self.is_plain else (real, pool(fake))
        on_real, on_fake = discriminator(torch.cat(shown)).chunk(2)
        if self.config.gan_loss == "log":
            return -(F.logsigmoid(on_real) + F.logsigmoid(-on_fake)).mean() / 2
        loss: Tensor = ((on_real - 1).square() + on_fake.square()).mean() / 2
        return loss

    def adapt_to(self, surveys: Mapping[str, Survey]) -> None:
        terms = [term for term in self.spectra.values() if isinstance(term, SpectrumTerm)]
        if terms:
            source, real = (self._mean_spectrum(terms[0], name, surveys[name].crops) for name in "AB")
            terms[0].needed.copy_(real - source)
            terms[1].needed.copy_(source - real)

    def _mean_spectrum(self, term: SpectrumTerm, name: str, crops: Tensor) -> Tensor:
        chance, parts = torch.Generator().manual_seed(0), []
        for values in crops.split(max(1, 2**18 // crops[0].numel())):
            known = ~values.isnan() if self.has_missing else None
            dither = torch.rand(values.shape, generator=chance) - 0.5
            image = self.encoder(name).encode(values if known is None else filled(values), dither)
            parts.append(term.log_spectra(self.gain(name) * image, known))
        spectra, shares = map(torch.cat, zip(*parts, strict=True))
        return (spectra * shares).sum(0) / shares.sum().clamp_min(1e-6)

    def prepare(self, step: int, rng: np.random.Generator) -> None:
        for pool in self.pools.values():
            assert isinstance(pool, ImagePool)
            pool.prepare(step, rng)
        super().prepare(step, rng)

    def preview(self, crops: dict[str, Crops], generators: Mapping[str, Network]) -> dict[str, Tensor]:
        columns: dict[str, Tensor] = {}
        for direction, titles in (
            ("AtoB", ("source", "to infrared", "and back")),
            ("BtoA", ("infrared", "to source", "and back ")),
        ):
            x = crops[direction[0]]
            rendering = self.render(direction, x, generators)
            returned = generators[OPPOSITE[direction]](x.input(rendering.clean)).clean
            columns |= dict(zip(titles, (x.image, rendering.image, returned), strict=True))
        return columns
