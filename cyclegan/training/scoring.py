"""Scores a run now and then on held-out images, and keeps the best model."""

import math
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..common.errors import UserError
from ..data.dataset import Data
from ..evaluation.pairs import against_truth, edge_agreement
from ..evaluation.spectrum import common_spectra, compare_spectra, spectrum_or_nan
from ..images.raster import Image
from ..model.format import load_description
from ..model.saved import BEST_FILE, Model, model_file, save_model
from .step import Stepper

_SIDE, _MOST_CROPS = 128, 64
# A later model is better in ways that these scores miss, so it wins unless its score is worse by more than this.
MARGIN = 0.5
_EDGE_WEIGHT = 3.0  # in dB for an edge agreement of 0
_COLLAPSED = 0.02  # of the contrast in the sources and in the real images


class Scores(NamedTuple):
    """The measures of one checkpoint."""

    measures: dict[str, float]
    has_collapsed: bool

    @property
    def badness(self) -> float:
        """One number in dB, of which less is better."""
        if "psnr" in self.measures:
            return -self.measures["psnr"]
        return self.measures.get("spectrum_distance", math.inf) + _EDGE_WEIGHT * (1 - self.measures["edge_agreement"])


def why_useless(run: Path) -> str | None:
    """Says what is gravely wrong with a run's best model on the held-out images, if anything is."""
    scores = load_description(model_file(run), "model").get("scores", {})
    if scores.get("level_error", 0) > 1:
        return "its images are far brighter or darker than the real ones"
    if scores.get("edge_agreement", 1) < 0.1:
        return "the edges of the source are not in its images"
    if "psnr" not in scores and scores.get("spectrum_distance", 0) > 8:  # pairs train for the smooth, expected image
        return f"its spectrum is {scores['spectrum_distance']:.0f} dB from the real one"
    return None


class Scorer:
    """Holds crops of held-out frames: the middle of each and, if the frames are few, other parts too."""

    def __init__(self, run: Path, data: Data) -> None:
        self.path, self.data, sets = run / BEST_FILE, data, data.held_out.values()
        shorter, frames = min(images.typical_side for images in sets), max(map(len, sets))
        side = max(data.crop_size, min(_SIDE, shorter // 4 * 4))
        count = min(max(16, _MOST_CROPS * _SIDE**2 // side**2), _MOST_CROPS, frames * max(1, shorter // side) ** 2)
        rng = np.random.default_rng(0)
        self.samples = [data.crop(data.load(i, held_out=True), None if i < frames else rng, side) for i in range(count)]
        self.real = [data.units.domains["B"].to_unit_range(y[0].cpu().numpy()) for _, y in self.samples]
        # Scores on other images, as after a resume with other data, cannot be compared with these.
        self.images = zlib.crc32(b"".join(crop.cpu().numpy().tobytes() for sample in self.samples for crop in sample))
        self.lowest = math.inf
        with suppress(UserError, OSError):  # a missing or damaged best model is replaced
            best = load_description(self.path, "model")
            self.lowest = best["lowest_badness"] if best.get("scored_images") == self.images else math.inf

    @torch.no_grad()
    def _translated(self, stepper: Stepper) -> tuple[list[Image], list[Image]]:
        """Returns the sources and their translations, on a scale of 0 to 1. The noise is the same each time."""
        objective, sources, results = stepper.objective, [], []
        for seed, (x, y) in enumerate(self.samples):
            crops = objective.encode_with_seed((x[None], y[None]), seed)["A"]
            image = stepper.exported["AtoB"].render(crops.input(), crops.noise)
            values = objective.encoder("B").decode(image)[0, 0].masked_fill(x[0].isnan(), torch.nan)
            sources.append((crops.image[0].mean(0) / 2 + 0.5).masked_fill(x[0].isnan(), torch.nan).cpu().numpy())
            results.append(self.data.units.domains["B"].to_unit_range(values.cpu().numpy()))
        return sources, results

    def __call__(self, stepper: Stepper) -> Scores:
        """Measures the generator that would be exported now."""
        sources, generated = self._translated(stepper)
        measures = {"edge_agreement": float(np.mean([*map(edge_agreement, generated, sources)]))}
        spectra = common_spectra([np.array([*map(spectrum_or_nan, images)]) for images in (generated, self.real)])
        usable = [rows[np.isfinite(rows[:, -1])] for rows in spectra]
        if all(map(len, usable)):
            measures["spectrum_distance"] = compare_spectra(*(rows.mean(0) for rows in usable))["spectrum_distance"]
        if self.data.IS_PAIRED and (errors := [e["psnr"] for e in map(against_truth, generated, self.real) if e]):
            measures["psnr"] = float(np.mean(errors))
        if all(np.isfinite(np.stack(images)).any() for images in (generated, self.real)):
            low, middle, high = np.nanquantile(self.real, [0.01, 0.5, 0.99])
            measures["level_error"] = float(abs(np.nanmedian(generated) - middle) / max(high - low, 1e-9))
        before, after, wanted = (
            np.mean([float(np.nanstd(image)) for image in images if np.isfinite(image).any()] or [0])
            for images in (sources, generated, self.real)
        )
        return Scores(measures, bool(after < _COLLAPSED * min(before, wanted) - 1e-7))

    def keep_if_best(self, scores: Scores, model: Model) -> None:
        """Writes the model as the run's best, unless an earlier one scored clearly better."""
        if scores.badness <= self.lowest + MARGIN:
            self.lowest = min(self.lowest, scores.badness)
            save_model(self.path, model, scores=scores.measures, lowest_badness=self.lowest, scored_images=self.images)
