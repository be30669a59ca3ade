"""Measures each set, and compares it with the real one."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.errors import UserError
from ..images.files import Image
from ..images.reader import Reader
from . import pairs
from .bootstrap import Estimates, bootstrap, means
from .embedding import THUMBNAIL, middle_square, neighbour_accuracy, principal_components
from .image_sets import Images, ImageSet, open_set
from .spectrum import FREQUENCIES, Values, compare_spectra, fit_line, radial_spectrum

REAL, SOURCE = "real", "source"
PairMeasure = Callable[[Image, Image], dict[str, float]]


@dataclass
class MeasuredSet:
    """Each array has one row for each image."""

    images: ImageSet
    spectra: Values  # all NaN for an image that has none
    points: Values  # thumbnails, and then their principal components
    columns: dict[str, Values]  # brightness, contrast, and the measures against a partner
    features: Values | None = None
    partners: dict[str, list[int]] = dataclasses.field(default_factory=dict)  # in the source and the real set
    metrics: Estimates = dataclasses.field(default_factory=dict)

    @property
    def has_spectrum(self) -> Values:
        return np.isfinite(self.spectra[:, -1])

    @property
    def left_out(self) -> list[str]:
        return [self.images.names[index] for index in np.flatnonzero(~self.has_spectrum)]


@dataclass
class Evaluation:
    """The real set's distances are those between two random halves of it: what sampling alone gives."""

    sets: dict[str, MeasuredSet]  # the real one, the source if there is one, and then the generated ones

    @property
    def generated(self) -> list[str]:
        return [name for name in self.sets if name not in (REAL, SOURCE)]

    def to_json(self) -> dict[str, Any]:
        sets = {
            name: {
                "images": len(measured.images),
                "range": [measured.images.domain.low, measured.images.domain.high],
                "left_out_of_spectrum": measured.left_out,
                "metrics": {metric: estimate._asdict() for metric, estimate in measured.metrics.items()},
                "spectrum_db": [
                    float(value) if np.isfinite(value) else None
                    for value in (
                        measured.spectra[measured.has_spectrum].mean(0) if measured.has_spectrum.any() else []
                    )
                ],
            }
            for name, measured in self.sets.items()
        }
        return {"frequencies": FREQUENCIES.tolist(), "sets": sets}


def _measure(images: ImageSet) -> MeasuredSet:
    spectra = np.full((len(images), len(FREQUENCIES)), np.nan)
    thumbnails = np.empty((len(images), THUMBNAIL**2), np.float32)

    def measure_one(index: int) -> tuple[float, float]:
        image = images[index]
        if (spectrum := radial_spectrum(image)) is not None:
            spectra[index] = spectrum
        thumbnails[index] = middle_square(image, THUMBNAIL).ravel()
        return float(image.mean()), float(image.std())

    brightness, contrast = np.array(list(images.each(measure_one, "Measuring"))).T
    return MeasuredSet(images, spectra, thumbnails, {"brightness": brightness, "contrast": contrast})


def _measure_pairs(measured: MeasuredSet, other: ImageSet, measure: PairMeasure) -> None:
    images, partners = measured.images, measured.partners[other.title]
    rows = list(images.each(lambda index: measure(images[index], other[partners[index]]), "Comparing"))
    measured.columns |= {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _describe(measured: MeasuredSet) -> Estimates:
    def line(spectra: Values) -> dict[str, float]:
        return dict(zip(("slope", "departure_from_line"), fit_line(spectra.mean(0)), strict=True))

    spectra = measured.spectra[measured.has_spectrum]
    return means(measured.columns) | (bootstrap(line, spectra) if len(spectra) else {})


def _distances(measured: MeasuredSet, real: MeasuredSet) -> Estimates:
    def sides(rows: Values, real_rows: Values) -> tuple[Values, Values]:
        if measured is not real:
            return rows, real_rows
        shuffled = np.random.default_rng(0).permutation(rows)
        return shuffled[: len(rows) // 2], shuffled[len(rows) // 2 :]

    estimates: Estimates = {}
    spectra = sides(measured.spectra[measured.has_spectrum], real.spectra[real.has_spectrum])
    if min(map(len, spectra)) > 0:
        estimates |= bootstrap(lambda ours, theirs: compare_spectra(ours.mean(0), theirs.mean(0)), *spectra)
    points = sides(measured.points, real.points)
    if min(map(len, points)) > 1:
        estimates["neighbour_accuracy"] = neighbour_accuracy(*points)
    if measured.features is not None and real.features is not None:
        from .features import feature_distances

        estimates |= feature_distances(*sides(measured.features, real.features))
    return estimates


def evaluate(
    real: Images,
    generated: Images | Mapping[str, Images],
    source: Images | None = None,
    *,
    paired: bool = False,
    features: str | None = None,
    resize: int | None = None,
    intensity_range: tuple[float, float] | None = None,
    false_colour_to_grey: bool = False,
) -> Evaluation:
    """Compares one generated set, or several by name, with real images. Each set is a folder, or arrays.

    Generated images are in the real ones' units. They are matched with their `source`, and if `paired` with the true
    images in `real`, by file name or by position. `features` is the hub name or the folder of DINOv2-small.
    `resize` scales each image's shorter side, as it does in training.
    """
    named = generated if isinstance(generated, Mapping) else {"generated": generated}
    if taken := {REAL, SOURCE} & set(named):
        raise UserError(f"a generated set cannot be named {taken.pop()!r}")
    if intensity_range and not -np.inf < intensity_range[0] < intensity_range[1] < np.inf:
        raise UserError(f"--range must be a low and then a higher value, but is {intensity_range}")
    if resize is not None and resize < 1:
        raise UserError(f"--resize must be positive, but is {resize}")
    if features:
        from .features import FeatureExtractor

        extract = FeatureExtractor(features)

    infrared = Reader(refuses_colour=not false_colour_to_grey)
    opened = {REAL: open_set(REAL, real, infrared, resize, ends=intensity_range)}
    if source is not None:
        opened[SOURCE] = open_set(SOURCE, source, Reader(), resize)
    opened |= {name: open_set(name, images, infrared, resize, opened[REAL].domain) for name, images in named.items()}

    pair_measures: dict[str, PairMeasure] = {SOURCE: pairs.against_source} if source is not None else {}
    pair_measures |= {REAL: pairs.against_truth} if paired else {}
    partners = {
        name: {other: images.partners_in(opened[other]) for other in pair_measures if name not in (REAL, other)}
        for name, images in opened.items()
    }

    sets = {name: _measure(images) for name, images in opened.items()}
    for (name, measured), points in zip(
        sets.items(), principal_components([m.points for m in sets.values()]), strict=True
    ):
        measured.points, measured.partners = points, partners[name]
        for other in measured.partners:
            _measure_pairs(measured, opened[other], pair_measures[other])
        if features:
            measured.features = extract(measured.images)

    # Every number is taken over the frequencies that all images have.
    unknown = np.any([np.isnan(m.spectra[m.has_spectrum]).any(0) for m in sets.values()], axis=0)
    for measured in sets.values():
        measured.spectra[:, unknown] = np.nan
    for measured in sets.values():
        measured.metrics = _describe(measured) | _distances(measured, sets[REAL])
    return Evaluation(sets)
