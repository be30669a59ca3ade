"""Scores of realism that share no code with the package's own, for grey images on a scale of 0 to 255."""

import itertools

import numpy as np
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingClassifier

BAND_EDGES, PATCH = np.geomspace(1 / 64, 0.5, 25), 32


def spectrum(image):
    """The power in dB of (image - mean) / mean, in 24 bands."""
    window = np.outer(*map(np.hanning, image.shape))
    power = abs(np.fft.rfft2(window * (image / np.average(image, weights=window) - 1))) ** 2 / (window**2).sum()
    radii = np.hypot(np.fft.fftfreq(image.shape[0])[:, None], np.fft.rfftfreq(image.shape[1]))
    sums, counts = (np.histogram(radii, BAND_EDGES, weights=weights)[0] for weights in (power, np.ones_like(power)))
    filled = np.flatnonzero(counts)
    return np.interp(range(len(counts)), filled, 10 * np.log10(sums[filled] / counts[filled] + 1e-20))


def spectrum_distance(real, generated):
    ours, theirs = (np.mean([spectrum(np.float64(image)) for image in images], 0) for images in (generated, real))
    return np.sqrt(np.mean((ours - theirs) ** 2))


def patch_features(image):
    """For each patch: its level, and the energy, median size and skew of six filters' responses."""
    image = np.float32(image)
    rows, columns = (side // PATCH for side in image.shape)

    def patches(values):
        return (
            values[: rows * PATCH, : columns * PATCH]
            .reshape(rows, PATCH, columns, PATCH)
            .swapaxes(1, 2)
            .reshape(-1, PATCH**2)
        )

    blurs = [image, *(ndimage.gaussian_filter(image, sigma) for sigma in (0.7, 1.5, 3))]
    across, down = np.diff(image, axis=1, append=image[:, -1:]), np.diff(image, axis=0, append=image[-1:])
    responses = [a - b for a, b in itertools.pairwise(blurs)] + [
        across,
        down,
        np.diff(across, axis=0, append=across[-1:]),
    ]
    features = [patches(image).mean(1)]
    for response in map(patches, responses):
        energy = np.sqrt((response**2).mean(1)) + 0.1
        features += [np.log(energy), np.log(np.median(abs(response), 1) + 0.1), (response**3).mean(1) / energy**3]
    return np.stack(features, 1)


def classifier_accuracy(real, generated):
    """Boosted trees learn from the even images' patches, and are tried on the odd ones'."""

    def table(start):
        parts = [np.concatenate([*map(patch_features, images[start::2])]) for images in (real, generated)]
        return np.concatenate(parts), np.repeat([0, 1], [*map(len, parts)])

    return HistGradientBoostingClassifier(max_iter=60, random_state=0).fit(*table(0)).score(*table(1))


def psnr(truth, generated):
    errors = [np.mean((np.float64(a) - b) ** 2) for a, b in zip(truth, generated, strict=True)]
    return np.mean(10 * np.log10(255**2 / np.array(errors)))
