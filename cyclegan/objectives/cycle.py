"""The CycleGAN's objectives: Eq. 14 of the paper, and the default. G makes a crop x like y, F goes back, D judges."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ..config import CycleConfig
from ..data.survey import Survey
from ..images.pixels import filled
from ..model.paper import PatchGAN
from ..model.plain import EnergyDiscriminator, patch_means
from ..model.units import Units
from .base import Crops, GeneratorPass, Network, Networks, Objective, PaperRecipe, known_in_both, with_holes
from .pool import ImagePool, Replay
from .terms import Reconstruction, SpectrumTerm, correlation

# The cycle cannot see two generators that both swap hot and cold. This term can, and is 0 for any output
# whose correlation with its input reaches the margin.
POLARITY_WEIGHT, POLARITY_MARGIN = 10.0, 0.5
# The cycle does not see the noise, so this term keeps it as weak as the discriminator allows.
TEXTURE_WEIGHT = 2.0
# Before a camera, the square of the power counts too. That spares even clutter, but not specks like targets.
CLUTTER_WEIGHT, SPECK_WEIGHT = 0.2, 0.6


class CycleObjective(Objective):
    """What both recipes share: two generators, two discriminators, the adversarial losses and the optional terms."""

    DIRECTIONS = "AtoB", "BtoA"

    def __init__(self, config: CycleConfig, units: Units, has_missing: bool = False) -> None:
        super().__init__(config, units, has_missing)
        assert units.crop
        self.config = config
        self.discriminators, self.pools, self.spectra = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        self.cycle_losses, self.direct_losses = {}, {}
        limit = max(self.encoder(name).limit for name in "AB")
        for direction in self.DIRECTIONS:
            channels = units.domains[direction[-1]].channels + units.heights
            self.discriminators[direction], self.pools[direction] = self.adversary(direction[-1], channels, units.crop)
            if config.spectrum_weight:
                self.spectra[direction] = SpectrumTerm(units.crop, with_sensor=config.camera)
            gain = self.gain(direction[0])
            self.cycle_losses[direction] = Reconstruction(config, config.ssim_weight, config.cycle_weight, gain, limit)
            self.direct_losses[direction] = Reconstruction(
                config, config.direct_ssim_weight, config.direct_l1_weight, gain, limit
            )

    @abstractmethod
    def adversary(self, domain: str, channels: int, size: int) -> tuple[nn.Module, ImagePool]:
        """Returns the discriminator of a domain, and its pool of earlier images."""

    def shown(self, x: Crops, y: Crops, fake: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the real and the generated image as a discriminator takes them."""
        known = known_in_both(x, y)
        return y.input(with_holes(y.image, known)), x.input(with_holes(fake, known))

    def adversarial_term(self, on_fake: Tensor) -> Tensor:
        losses = logsigmoid(-on_fake) if self.config.gan_loss == "log" else (on_fake - 1).square()
        return self.config.gan_weight * losses.mean()

    def identity_term(self, direction: str, same: Tensor, y: Crops) -> Tensor:
        return self.config.identity_weight * self.gain(direction[-1]) * y.mean((same - y.image).abs())

    def likeness(self, direction: str, x: Crops, clean: Tensor) -> Tensor:
        """Returns each crop's correlation with its translation."""
        return correlation(self.gain(direction[-1]) * with_holes(clean, x.known), self.gain(direction[0]) * x.image)

    def optional_terms(self, direction: str, x: Crops, seen: Tensor, clean: Tensor, fake: Tensor) -> dict[str, Tensor]:
        """Returns the terms that either recipe may have.

        `seen` is the generator's start as its optics show it. `fake` is its output, and `clean` is that without noise.
        """
        config, gain, terms = self.config, self.gain(direction[-1]), {}
        # The way back from a camera must be free to undo its blur.
        if config.ties_to_source and not (config.camera and direction == "BtoA"):
            terms["direct"] = torch.add(
                *self.direct_losses[direction](clean, x._replace(image=seen) if config.camera else x)
            )
        if config.anchor_weight:
            change = clean - seen
            change = change if x.known is None else change * x.known
            terms["anchor"] = config.anchor_weight * gain * patch_means(change, 8).abs().mean()
        if config.spectrum_weight:
            images = gain * with_holes(fake, x.known), self.gain(direction[0]) * x.image
            terms["spectrum"] = config.spectrum_weight * self.spectra[direction](*images, x.known)
        return terms

    def discriminator_pass(
        self, direction: str, real: Tensor, fake: Tensor, discriminator: Network
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss is halved, as in CycleGAN's paper."""
        on_real, on_fake = discriminator(torch.cat(self.pools[direction](real, fake))).chunk(2)
        if self.config.gan_loss == "log":
            loss = -(logsigmoid(on_real) + logsigmoid(-on_fake)).mean() / 2
        else:
            loss = ((on_real - 1).square() + on_fake.square()).mean() / 2
        return loss, {"discriminator": loss}

    def adapt_to(self, surveys: Mapping[str, Survey]) -> None:
        terms = [term for term in self.spectra.values() if isinstance(term, SpectrumTerm)]
        if terms:
            source, real = (self._mean_spectrum(terms[0], name, surveys[name].crops) for name in "AB")
            terms[0].needed.copy_(real - source)
            terms[1].needed.copy_(source - real)

    def _mean_spectrum(self, term: SpectrumTerm, name: str, crops: Tensor) -> Tensor:
        chance, parts = torch.Generator().manual_seed(0), []
        for values in crops.to(self.white_noise.device).split(max(1, 2**18 // crops[0].numel())):
            known = ~values.isnan() if self.has_missing else None
            dither = torch.rand(values.shape, generator=chance).to(values.device) - 0.5
            image = self.encoder(name).view(
                values if known is None else filled(values), None if self.config.camera else dither
            )
            parts.append(term.log_spectra(self.gain(name) * image, known))
        spectra, shares = map(torch.cat, zip(*parts, strict=True))
        return (spectra * shares).sum(0) / shares.sum().clamp_min(1e-6)

    def prepare(self, step: int, rng: np.random.Generator) -> None:
        for pool in self.pools.values():
            assert isinstance(pool, ImagePool)
            pool.prepare(step, rng)
        super().prepare(step, rng)


class PaperCycle(PaperRecipe, CycleObjective):
    """The PatchGAN, CycleGAN's pool, and Eq. 14."""

    def adversary(self, domain: str, channels: int, size: int) -> tuple[nn.Module, ImagePool]:
        config = self.config
        return PatchGAN(channels, config.width), ImagePool(config.pool, config.batch, (channels, size, size))

    def generator_pass(self, direction: str, x: Crops, y: Crops, networks: Networks) -> GeneratorPass:
        """One direction's half of L_GAN + lambda L_cyc + beta L_SSIM + alpha L_identity."""
        G, F, D = networks
        if self.config.identity_weight:  # one batch of two is quicker than two batches
            fake, same = G(torch.cat([x.input(), y.input()])).clean.chunk(2)
        else:
            fake = G(x.input()).clean
        shown_real, shown_fake = self.shown(x, y, fake)
        terms = {"gan": self.adversarial_term(D(shown_fake))}
        terms["cycle"], terms["ssim"] = self.cycle_losses[direction](F(x.input(with_holes(fake, x.known))).clean, x)
        if self.config.identity_weight:
            terms["identity"] = self.identity_term(direction, same, y)
        likeness = self.likeness(direction, x, fake)
        if self.config.assumes_polarity:
            terms["polarity"] = POLARITY_WEIGHT * (POLARITY_MARGIN - likeness).relu().mean()
        terms |= self.optional_terms(direction, x, self.generator(direction).start(x.input()), fake, fake)
        return GeneratorPass(terms, shown_real, shown_fake, {"correlation": likeness.mean()})


class DefaultCycle(CycleObjective):
    """The energy discriminator, its replay, and the table in docs/training.md."""

    def adversary(self, domain: str, channels: int, size: int) -> tuple[nn.Module, ImagePool]:
        config, colours = self.config, self.units.domains[domain].channels
        discriminator = EnergyDiscriminator(channels, colours, config.width, self.units.calibration.contrasts[domain])
        return discriminator, Replay(config.pool, config.batch, (2 * channels, size, size))

    def seen(self, direction: str, *scenes: Tensor) -> tuple[Tensor, ...]:
        """Returns scenes as a direction's optics show them. Those learn only from what tells real from generated."""
        camera = self.generator(direction).camera
        return camera.through_fixed_optics(torch.cat(scenes, 1)).split(1, 1) if camera else scenes

    def texture_term(self, direction: str, x: Crops, texture: Tensor) -> Tensor:
        power = (texture / self.units.calibration.contrasts[direction[-1]]).square()
        if self.generator(direction).camera:
            return x.mean(CLUTTER_WEIGHT * power + SPECK_WEIGHT * power.square())
        return TEXTURE_WEIGHT * x.mean(power)

    def generator_pass(self, direction: str, x: Crops, y: Crops, networks: Networks) -> GeneratorPass:
        """Only the adversarial and the spectrum term see the noise, since no reconstruction could guess it."""
        G, F, D = networks
        generator, encoder = self.generator(direction), self.encoder(direction[-1])
        scene = G(x.input(), x.noise)
        start, clean = self.seen(direction, generator.start(x.input()), scene.clean)
        same = self.seen(direction, G(y.input()).clean)[0] if self.config.identity_weight else None
        # Real images have been through a file, and a discriminator would notice if generated ones had not.
        fake = encoder.as_stored(generator.image(scene, x.noise), y.dither)
        returning = encoder.as_stored(clean, y.dither) if encoder.dithers else clean
        terms = {"texture": self.texture_term(direction, x, scene.texture)}
        shown_real, shown_fake = self.shown(x, y, fake)
        terms["gan"] = self.adversarial_term(D(shown_fake))
        back = F(x.input(with_holes(returning, x.known))).clean
        (returned,) = self.seen(f"{direction[-1]}to{direction[0]}", back)
        terms["cycle"], terms["ssim"] = self.cycle_losses[direction](returned, x)
        if same is not None:
            terms["identity"] = self.identity_term(direction, same, y)
        terms |= self.optional_terms(direction, x, start, clean, fake)
        return GeneratorPass(terms, shown_real, shown_fake, {"correlation": self.likeness(direction, x, clean).mean()})
