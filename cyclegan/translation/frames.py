"""Translates one frame after another with a trained model."""

import dataclasses
import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.devices import choose_device, working_on
from ..common.errors import UserError
from ..common.limits import DEFAULT_TILE
from ..images.pixels import nearest_samples, resized, scaled_shape, to_tensor
from ..images.ranges import Extent
from ..images.raster import Image
from ..images.screening import check_pixels
from ..model.noise import Noise
from ..model.saved import BEST_FILE, LAST_FILE, load_model, model_file
from .module import Translation
from .sequence import Sequence
from .tiling import translate_frame

NOISE_PERIOD = 2560  # in a larger frame the noise repeats, so that it needs no more memory


def to_arrays(batch: Tensor) -> Image:
    return batch.movedim(1, 3).squeeze(3).contiguous().cpu().numpy()


class FrameTranslator:
    """Holds a model on its device, and gives each frame the next noise. `Translator` describes the arguments."""

    def __init__(
        self,
        run: str | Path,
        direction: str = "AtoB",
        device: str | None = None,
        tile: int = DEFAULT_TILE,
        noise: float = 1.0,
        seed: int = 0,
        sequence: bool = False,
        **reading: Any,
    ) -> None:
        self.path = model_file(Path(run))
        model = load_model(self.path)
        if direction not in model.generators:
            raise UserError(f"{run} translates only {' and '.join(model.generators)}, not {direction}")
        for name, value, least in ("tile", tile, 64), ("noise", noise, 0), ("seed", seed, 0):
            if not least <= value < math.inf:
                raise UserError(f"--{name} must be finite and at least {least}, but is {value}")
        self.device, self.tile, self.seed, self.step = choose_device(device), tile, seed, model.step
        self.translation = Translation(model, direction, noise).to(self.device).requires_grad_(False)
        self.units = dataclasses.replace(model.units, reading=dataclasses.replace(model.units.reading, **reading))
        self.reader = self.units.reader(direction[0])
        self.source, self.target = model.units.domains[direction[0]], model.units.domains[direction[-1]]
        self._range_flag = f"--range-{direction[0].lower()}"
        self._frame_numbers = itertools.count()
        self.is_sequence = sequence
        self._video: Sequence | None = None

    def __str__(self) -> str:
        kind = {BEST_FILE: "the best model", LAST_FILE: "the last model"}.get(self.path.name, "the model")
        return f"{kind}, {self.path}" + (f", from step {self.step}" if self.step else "")

    def check_labels_given(self, given: bool) -> None:
        """Refuses labels for a model that has none, and the reverse."""
        if given != bool(self.units.classes):
            wanted = (
                "with label maps: give them with --labels" if self.units.classes else "without labels: leave them out"
            )
            raise UserError(f"this model was trained {wanted}")

    def check_units(self, extent: Extent) -> None:
        check_pixels([extent], self.reader, self.source.limits)
        self.source.check(extent, f"train a model whose {self._range_flag} holds it")

    def _next_noise(self, image: Tensor, flow: Tensor | None) -> Noise:
        seed = np.random.SeedSequence([self.seed, next(self._frame_numbers)]).generate_state(1, np.uint64)[0]
        chance, (height, width) = torch.Generator(self.device).manual_seed(int(seed)), image.shape[2:]
        if not self.is_sequence:
            return Noise.drawn(1, min(height, NOISE_PERIOD), min(width, NOISE_PERIOD), chance)
        self._video = self._video or Sequence(height, width, chance)
        return self._video(image[0], flow)

    @torch.no_grad()
    def translate_checked(self, array: Image, channels: Image | None, flow: Image | None = None) -> Tensor:
        """Returns (1, C, H, W) for an image that the model's reader has read, with its labels as channel numbers."""
        height, width = scaled_shape(array.shape, self.units.reading.resize)
        place = self.device if height * width <= self.tile**2 else torch.device("cpu")
        image = to_tensor(resized(array, height, width))[None].to(place)
        labels = None if channels is None else to_tensor(nearest_samples(channels, height, width))[None]
        moves = None if flow is None else to_tensor(flow.astype(np.float32) * (height / len(array)))
        noise = self._next_noise(image, moves) if self.translation.takes_noise else None
        with working_on(self.device, tuned=False, full_precision=not self.translation.generator.follows_input):
            return translate_frame(self.translation, image, noise, labels, self.tile, self.device)
