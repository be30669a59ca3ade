"""Takes each image's measures, in one pass over a set."""

import numpy as np

from ..common.parallel import spread_over
from ..images.image_set import ImageSet
from ..images.pixels import filled_image, nearest_samples
from ..images.raster import Image
from ..images.tones import vertical_trend
from . import detector, pairs
from .embedding import THUMBNAIL, middle_square
from .results import REAL, SOURCE, MeasuredSet
from .sensor import sensor_measures
from .spectrum import FREQUENCIES, Values, spectrum_or_nan, weighted_mean

_PARTS = 256  # into which an image's sorted pixels are cut
_MOST_SEARCHED = 300  # images in which targets are looked for


def _target_measures(image: Image, source: Image, truth: Image | None, span: float) -> dict[str, float]:
    places = pairs.find_targets(source)
    images = {"target_contrast": image, "source_target_contrast": source, "true_target_contrast": truth}
    return {name: span * pairs.target_contrast(each, places) for name, each in images.items() if each is not None}


def measure_set(
    images: ImageSet, others: dict[str, ImageSet], partners: dict[str, list[int]], span: float
) -> MeasuredSet:
    """Measures each image by itself, and against its `partners` in the `others`, which are the source and the truth.

    `span` is the width of the real set's range, in whose units noise, striping and targets are given.
    """
    count = len(images)
    spectra, thumbnails = np.empty((count, len(FREQUENCIES))), np.empty((count, THUMBNAIL**2), np.float32)
    pixels = np.full((count, _PARTS), np.nan, np.float32)
    means = np.empty(count)
    patches: dict[int, Values] = dict.fromkeys(spread_over(count, detector.MOST_IMAGES), np.empty(0))
    searched = set(spread_over(count, _MOST_SEARCHED))

    def measure(index: int) -> dict[str, float]:
        image = images[index]
        known = image[np.isfinite(image)] if images.extents[index].missing else image
        whole = filled_image(image) if known.size < image.size else image
        thumbnails[index] = middle_square(whole, THUMBNAIL).ravel()
        spectra[index], means[index] = spectrum_or_nan(image), weighted_mean(whole)
        if index in patches:
            patches[index] = detector.patch_features(image, detector.MOST_PATCHES // len(patches), index)
        if known.size == 0:
            return {}
        sums = np.cumulative_sum(np.sort(known, axis=None), dtype=float, include_initial=True)
        cuts = np.linspace(0, known.size, _PARTS + 1)
        below = cuts.astype(int).clip(max=known.size - 1)
        pixels[index] = np.diff(sums[below] + (cuts - below) * (sums[below + 1] - sums[below])) * _PARTS / known.size
        row = {"brightness": float(known.mean()), "contrast": float(known.std())}
        row["blank_share"] = float(known.min() == known.max())
        row["vertical_trend"] = vertical_trend(nearest_samples(image, 48, 48))
        row |= {name: span * value for name, value in sensor_measures(image).items()}
        source, truth = (others[name][partners[name][index]] if name in partners else None for name in (SOURCE, REAL))
        row |= {} if source is None else pairs.against_source(image, source)
        row |= {} if truth is None else pairs.against_truth(image, truth)
        if index in searched and (source is not None or images.title == SOURCE):
            row |= _target_measures(image, image if source is None else source, truth, span)
        return row

    rows = list(images.each(measure, "Measuring"))
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}
    levels = thumbnails.reshape(count, 4, THUMBNAIL // 4, 4, THUMBNAIL // 4).mean((2, 4)).reshape(count, -1)
    return MeasuredSet(images, partners, spectra, means, thumbnails, pixels, levels, [*patches.values()], columns)
