"""The closed-form baseline, which a trained model must beat: a tone curve, a radial filter, and the real noise."""

import dataclasses

import numpy as np
from scipy import fft

from ..common.parallel import spread_over
from ..images.image_set import ImageSet
from ..images.pixels import filled_image, nearest_samples
from ..images.raster import Image
from ..images.tones import match_histograms
from .sensor import sensor_measures
from .spectrum import FREQUENCIES, common_spectra, spectrum_or_nan

MOST_FITTED, MOST_TRANSLATED = 200, 200
_MOST_GAIN = 30.0  # in dB


def sampled_pixels(images: ImageSet) -> Image:
    """Returns the pixels of a grid over each image, in the files' units."""
    return np.array([*images.each(lambda index: nearest_samples(images.read(index), 48, 48), "Fitting")], float)


def baseline_set(title: str, source: ImageSet, fitted_source: ImageSet, fitted_real: ImageSet) -> ImageSet:
    """Returns some of `source` with the histogram, mean spectrum and noise that turn one fitted set into the other.

    The result is in the units of `fitted_real`, and `source` is in those of `fitted_source`.
    """
    ours, theirs, domain = fitted_source.thinned(MOST_FITTED), fitted_real.thinned(MOST_FITTED), fitted_real.domain

    inputs, outputs = match_histograms(sampled_pixels(ours), sampled_pixels(theirs))

    def toned(image: Image) -> Image:
        return np.interp(image, inputs, outputs).astype(np.float32)

    before, wanted = common_spectra(
        [
            np.array([*ours.each(lambda i: spectrum_or_nan(domain.to_unit_range(toned(ours.read(i)))), "Fitting")]),
            np.array([*theirs.each(lambda i: spectrum_or_nan(theirs[i]), "Fitting")]),
        ]
    )
    before, wanted = (rows[np.isfinite(rows[:, -1])] for rows in (before, wanted))
    measured = [[*sensor_measures(theirs[i]).values()] for i in spread_over(len(theirs), 30)]
    strengths = np.nan_to_num(np.median([row for row in measured if row] or [[0, 0, 0]], axis=0))
    gains = np.zeros(len(FREQUENCIES))
    if len(before) and len(wanted):  # the filter gives what the noise leaves
        gains = 10 * np.log10(np.maximum(10 ** (wanted.mean(0) / 10) - strengths[0] ** 2, 1e-20)) - before.mean(0)
    known, some = np.isfinite(gains), source.thinned(MOST_TRANSLATED)
    curve = [0, *FREQUENCIES[known]], 10 ** (np.array([0, *gains[known]]).clip(-_MOST_GAIN, _MOST_GAIN) / 20)

    def read(index: int) -> Image:
        image = toned(some.read(index))
        missing = np.isnan(image)
        down, across = (np.arange(side, dtype=np.float32) / 2 / side for side in image.shape)
        factors = np.interp(np.sqrt(down[:, None] ** 2 + across**2), *curve).astype(np.float32)
        result: Image = fft.idctn(fft.dctn(filled_image(image) if missing.any() else image) * factors)
        rng = np.random.default_rng(index)
        for strength, shape in zip(strengths, (image.shape, (1, image.shape[1]), (len(image), 1)), strict=True):
            result += 2 * domain.radius * strength * rng.standard_normal(shape, np.float32)
        if domain.dtype != "float32":
            result = result.round().clip(np.iinfo(domain.dtype).min, np.iinfo(domain.dtype).max)
        result[missing] = np.nan
        return result

    return dataclasses.replace(some, title=title, domain=domain, read=read)
