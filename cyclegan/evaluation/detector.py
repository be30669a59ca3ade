"""A classifier that tries to tell patches of one set from those of another, in scenes that it has not seen."""

import numpy as np

from ..images.pixels import filled_image
from ..images.raster import Image
from .bootstrap import Estimate, mean_of
from .pairs import binomial_blur
from .spectrum import Values

PATCH = 32
MOST_PATCHES, MOST_IMAGES = 6000, 600  # of one set
FOLDS = 3
_MOST_MISSING = 0.05


def patch_features(image: Image, most: int, seed: int) -> Values:
    """Returns a row for each of up to `most` patches: the size and shape of seven filters' results."""
    rows, columns = (side // PATCH for side in image.shape)
    places = np.random.default_rng(seed).permutation(rows * columns)[:most]

    def cut(whole: Image) -> Image:
        grid = whole[: rows * PATCH, : columns * PATCH].reshape(rows, PATCH, columns, PATCH)
        return grid[places // max(columns, 1), :, places % max(columns, 1)]

    patches = cut(image)
    if (missing := np.isnan(patches).mean((1, 2))).any():
        patches = cut(filled_image(image))[missing <= _MOST_MISSING]
    sharp = patches - patches.mean((1, 2), keepdims=True)
    across, down = np.diff(sharp, axis=2), np.diff(sharp, axis=1)
    responses = [across, down, np.diff(across, axis=1)]
    for order in 2, 6:
        smooth, margin = binomial_blur(sharp, order), order // 2
        responses.append(sharp[:, margin:-margin, margin:-margin] - smooth)
        sharp = smooth
    responses += [sharp, np.diff(sharp[:, ::2, ::2], axis=1)]
    features = []
    for response in responses:
        values = response.reshape(len(patches), response.shape[1] * response.shape[2])
        size = np.sqrt(np.square(values).mean(1)) + 1e-9
        scaled, typical = values / size[:, None], np.sort(abs(values), axis=1)[:, values.shape[1] // 2]
        features += [
            np.log(size),
            np.log(typical + size / 20),
            10 * abs(scaled).mean(1),
            (scaled * scaled * scaled).mean(1),
        ]
    return np.stack(features, 1).round(2)  # or trees would tell the sets by how float32 rounds their counts


def detector_accuracy(first: list[Values], second: list[Values]) -> Estimate | None:
    """Returns how often boosted trees name a patch's set: 0.5 if the sets look alike, and 1 if they never do.

    Each list has the `patch_features` of a set's images, in their order. Each third of a set is judged by trees that
    learned from the other two, since neighbours in a sequence show the same scene. It is None for too few patches.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    sets = [[rows for rows in images if len(rows)] for images in (first, second)]
    if min(map(len, sets)) < 2 * FOLDS:
        return None
    images = [rows for side in sets for rows in side]
    counts, features = [len(rows) for rows in images], np.concatenate(images)
    image_sides = np.repeat([0, 1], [len(side) for side in sets])
    sides = np.repeat(image_sides, counts)
    folds = np.repeat(np.concatenate([np.arange(len(side)) * FOLDS // len(side) for side in sets]), counts)
    right = np.zeros(len(sides))
    for fold in range(FOLDS):
        trees = HistGradientBoostingClassifier(
            max_iter=40, learning_rate=0.2, max_bins=63, early_stopping=False, class_weight="balanced", random_state=0
        )
        trees.fit(features[folds != fold], sides[folds != fold])
        right[folds == fold] = trees.predict(features[folds == fold]) == sides[folds == fold]
    by_image = np.add.reduceat(right, np.cumsum([0, *counts[:-1]])) / counts
    a, b = (mean_of(by_image[image_sides == side]) for side in (0, 1))  # each set counts half
    value, margin = (a.value + b.value) / 2, float(np.hypot(a.high - a.low, b.high - b.low)) / 4
    return Estimate(value, max(0, value - margin), min(1, value + margin))
