"""PCA and t-SNE of pixels, and how well nearest neighbours tell two sets apart.

scikit-learn is imported where it is used, because it takes too long for the start of a training.
"""

import numpy as np
from tqdm import tqdm

from ..images.pixels import resized
from ..images.raster import Image
from .bootstrap import Estimate, mean_of
from .spectrum import Values

THUMBNAIL = 64  # 50 components hold no finer detail than this does
COMPONENTS = 50
PERPLEXITIES = (5, 30, 50)
# These keep the time from growing faster than the number of images.
MOST_FITTED, MOST_EMBEDDED, MOST_COMPARED = 3000, 1500, 1000


def middle_square(image: Image, side: int) -> Image:
    """Returns the largest square in the middle of an (H, W) image, scaled to this side."""
    short = min(image.shape)
    top, left = ((length - short) // 2 for length in image.shape)
    return resized(image[top : top + short, left : left + short], side, side)


def some_of(rows: Values, most: int, seed: int = 0) -> Values:
    """Returns all of the rows, or a random `most` of them."""
    return rows if len(rows) <= most else rows[np.random.default_rng(seed).choice(len(rows), most, replace=False)]


def principal_components(thumbnails: list[Values]) -> list[Values]:
    """Returns each set's (images, pixels) thumbnails along the principal components of all sets together."""
    from sklearn.decomposition import PCA

    sample = np.concatenate([some_of(rows, MOST_FITTED // len(thumbnails) + 1) for rows in thumbnails])
    pca = PCA(min(COMPONENTS, len(sample)), svd_solver="randomized", random_state=0)
    with np.errstate(invalid="ignore"):  # identical images have no variance to explain
        pca.fit(sample)
    return [pca.transform(rows) for rows in thumbnails]


def neighbour_accuracy(first: Values, second: Values, draws: int = 10) -> Estimate:
    """Returns how often an image's nearest other image is of its own set: 0.5 if the sets mix, 1 if they lie apart.

    Equally many are drawn from each set, since the larger one would otherwise win most votes.
    """
    from sklearn.neighbors import NearestNeighbors

    count = min(len(first), len(second), MOST_COMPARED)
    sides = np.repeat([0, 1], count)
    outcomes = []
    for seed in range(1 if len(first) == len(second) == count else draws):
        points = np.concatenate([some_of(first, count, seed), some_of(second, count, draws + seed)])
        nearest = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(points).kneighbors(return_distance=False)
        outcomes.append(sides[nearest[:, 0]] == sides)
    # The interval is that of one draw, since the draws share their images.
    value, one = float(np.mean(outcomes)), mean_of(outcomes[0])
    return Estimate(value, max(0, value + one.low - one.value), min(1, value + one.high - one.value))


def embed(components: dict[str, Values]) -> dict[float, dict[str, Values]]:
    """Returns each set's points in one joint t-SNE, for each perplexity that the number of images allows."""
    from sklearn.manifold import TSNE

    samples = {name: some_of(rows, MOST_EMBEDDED // len(components)) for name, rows in components.items()}
    points = np.concatenate([*samples.values()])
    if len(points) < 4 or not np.ptp(points, axis=0).any():
        return {}
    ends = np.cumsum([len(rows) for rows in samples.values()])[:-1]
    perplexities = sorted({min(perplexity, (len(points) - 1) // 3) for perplexity in PERPLEXITIES})
    return {
        perplexity: dict(
            zip(samples, np.split(TSNE(perplexity=perplexity, random_state=0).fit_transform(points), ends), strict=True)
        )
        for perplexity in tqdm(perplexities, "t-SNE", leave=False, delay=1)
    }
