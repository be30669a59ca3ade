"""What the training loop needs from an objective, and what the two objectives share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..config import Config
from ..data.dataset import Batch
from ..data.survey import Survey
from ..images.pixels import filled
from ..model.encoding import Encoder
from ..model.generator import Architecture, Generator
from ..model.noise import dither, noise_maps, with_stripes
from ..model.saved import build_generator
from ..model.units import USUAL_CONTRAST, Units

Network = Callable[..., Any]
_THIN_BAND = 0.05  # below this contrast, bfloat16 would lose the detail of an image that passes through a network
_NOISE_MARGIN = 16  # noise is made for a larger crop, so that it is as strong at the edges as within


class Crops(NamedTuple):
    """One domain's part of a batch, as the networks see it. Each tensor is (N, channels, H, W)."""

    image: Tensor  # with missing pixels filled in
    further: Tensor  # labels and heights, if there are any
    known: Tensor | None  # False at missing pixels
    noise: Tensor | None  # the noise maps with which these crops are translated
    dither: Tensor | None  # for a generated image of this domain

    def input(self, image: Tensor | None = None) -> Tensor:
        """Returns a network's input: these crops, or another `image` of the same places, and the further channels."""
        image = self.image if image is None else image
        return torch.cat([image, self.further], 1) if self.further.shape[1] else image

    def mean(self, values: Tensor) -> Tensor:
        """Returns the mean of (N, channels, H, W) over the pixels that are not missing."""
        return (
            values.mean()
            if self.known is None
            else (values * self.known).mean() / self.known.float().mean().clamp_min(1e-6)
        )


def known_in_both(x: Crops, y: Crops) -> Tensor | None:
    """Returns where neither has a missing pixel, or None if the data has none."""
    return None if x.known is None or y.known is None else x.known & y.known


def with_holes(image: Tensor, known: Tensor | None) -> Tensor:
    """Fills in the pixels that are not `known`. Real and generated images get the same holes, so those tell nothing."""
    return image if known is None else filled(image.masked_fill(~known, torch.nan))


class Networks(NamedTuple):
    """What one direction's losses call. These may be compiled forms of the objective's own networks."""

    there: Network
    back: Network  # the generator of the opposite direction, if there is one
    discriminator: Network


class GeneratorPass(NamedTuple):
    """What one direction finds when it translates a batch."""

    terms: dict[str, Tensor]  # the generators lower their sum
    real: Tensor  # as the discriminator is shown it
    fake: Tensor
    measures: dict[str, Tensor]  # which are only logged


class Objective(nn.Module, ABC):
    """The networks of a run, and their losses. Its directions, one for each discriminator, may run side by side.

    Every parameter and buffer is part of the checkpoint. Parameters are equal in all processes, and buffers are not.
    """

    DIRECTIONS: ClassVar[tuple[str, ...]]
    WARM_UP_STEPS: ClassVar[int] = 50  # over which the learning rate rises
    AVERAGE_DECAY: ClassVar[float] = 0.99  # of the running average of the generators' weights, or 0 for none
    discriminators: nn.ModuleDict  # by the direction whose output they see
    white_noise: Tensor

    def __init__(self, config: Config, units: Units, has_missing: bool) -> None:
        super().__init__()
        assert units.crop
        self.units = units
        self.has_missing = has_missing
        self.encoders = nn.ModuleDict({name: units.encoder(name) for name in "AB"})
        architecture = Architecture(config.networks, config.width, config.blocks, config.skips, config.camera)
        self.generators = nn.ModuleDict({d: build_generator(architecture, units, d) for d in self.DIRECTIONS})
        self.register_buffer("white_noise", torch.zeros(self._noise_shape(config.batch, units.crop)), persistent=False)

    def _noise_shape(self, count: int, side: int) -> tuple[int, ...]:
        return 2 * count, self.generator("AtoB").NOISE_CHANNELS, side + 2 * _NOISE_MARGIN, side + 2 * _NOISE_MARGIN

    def generator(self, direction: str) -> Generator:
        """Returns the generator of "AtoB" or "BtoA"."""
        generator = self.generators[direction]
        assert isinstance(generator, Generator)
        return generator

    def encoder(self, name: str) -> Encoder:
        """Returns the encoder of domain "A" or "B"."""
        encoder = self.encoders[name]
        assert isinstance(encoder, Encoder)
        return encoder

    def gain(self, name: str) -> float:
        """Returns the factor that gives a domain's differences the size that they have in an 8-bit picture."""
        return USUAL_CONTRAST / self.units.calibration.contrasts[name]

    @property
    def needs_full_precision(self) -> bool:
        """Whether bfloat16 and TF32 would lose the data's detail."""
        return min(self.units.calibration.contrasts.values()) < _THIN_BAND and not self.generator("AtoB").follows_input

    def adapt_to(self, surveys: Mapping[str, Survey]) -> None:
        """Takes what it needs to know about the training images, before the first step."""

    def prepare(self, step: int, rng: np.random.Generator) -> None:
        """Makes a step's random choices, which a CUDA graph cannot."""
        chance = torch.Generator(self.white_noise.device).manual_seed(int(rng.integers(2**63)))
        self.white_noise.normal_(generator=chance)

    def encode(self, batch: Batch, white_noise: Tensor | None = None) -> dict[str, Crops]:
        """Turns a batch of crops in the files' units into each domain's `Crops`, with this step's noise or another."""
        parts: list[Any] = [(None, None)] * 2
        white = self.white_noise if white_noise is None else white_noise
        if white.numel():
            inner = ..., slice(_NOISE_MARGIN, -_NOISE_MARGIN), slice(_NOISE_MARGIN, -_NOISE_MARGIN)
            parts = [
                *zip(noise_maps(with_stripes(white))[inner].chunk(2), dither(white[:, 2:][inner]).chunk(2), strict=True)
            ]
        if self.generator("AtoB").camera:  # its optics would blur a dither away, or sharpen it into noise
            parts = [(maps, None) for maps, _ in parts]
        crops = {}
        for name, values, (noise, own), (_, other) in zip("AB", batch, parts, parts[::-1], strict=True):
            channels = self.units.domains[name].channels
            image, known = values[:, :channels], None
            if self.has_missing:
                image, known = filled(image), ~image[:, :1].isnan()
            crops[name] = Crops(self.encoder(name).view(image, own), values[:, channels:], known, noise, other)
        return crops

    def encode_with_seed(self, batch: Batch, seed: int) -> dict[str, Crops]:
        """Does the same for square crops of any number and size, with the noise of a `seed`."""
        shape = self._noise_shape(len(batch[0]), batch[0].shape[2])
        return self.encode(batch, torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(batch[0].device))

    @abstractmethod
    def generator_pass(self, direction: str, x: Crops, y: Crops, networks: Networks) -> GeneratorPass:
        """Translates the crops `x` into the domain of `y`, and returns that direction's terms."""

    @abstractmethod
    def discriminator_pass(
        self, direction: str, real: Tensor, fake: Tensor, discriminator: Network
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns a discriminator's loss, and what to log of it."""


class PaperRecipe(Objective):
    """The papers train with no warm-up and no average, and take differences as they are."""

    WARM_UP_STEPS = 1
    AVERAGE_DECAY = 0.0

    def gain(self, name: str) -> float:
        return 1.0
