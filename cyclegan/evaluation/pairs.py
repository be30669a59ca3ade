"""Measures of two aligned (H, W) images, both on a scale of 0 to 1. A pixel that either lacks is left out."""

import math

import numpy as np
import torch

from fused_ssim import ssim

from ..images.raster import Image

HIGHEST_PSNR = 100.0  # in place of infinity, for equal images
_TARGETS_AN_IMAGE, _SURROUND = 4, 5  # a target is compared with the pixels this far from its middle


def _correlation(x: Image, y: Image) -> float:
    if not (known := np.isfinite(x + y)).all():
        x, y = x[known], y[known]
    if x.size == 0:
        return 0.0
    x, y = x - x.mean(), y - y.mean()
    spread = math.sqrt(float(np.square(x).mean()) * float(np.square(y).mean()))
    return float((x * y).mean()) / spread if spread > 1e-14 else 0.0


def binomial_blur(images: Image, order: int) -> Image:
    """Blurs the last two axes with a variance of `order` / 4, and leaves each `order` pixels shorter."""
    for _ in range(order):
        images = images[..., 1:, :] + images[..., :-1, :]
        images = images[..., 1:] + images[..., :-1]
    return images * 0.25**order


def _edge_strength(image: Image) -> Image:
    smooth = binomial_blur(image, 5)
    falling, rising = smooth[1:, 1:] - smooth[:-1, :-1], smooth[1:, :-1] - smooth[:-1, 1:]
    strength: Image = np.sqrt(falling * falling + rising * rising)
    return strength


def edge_agreement(generated: Image, source: Image) -> float:
    """Returns the correlation of the two images' edge strengths, which ignores the sign of an edge."""
    return _correlation(_edge_strength(generated), _edge_strength(source))


def similarity(x: Image, y: Image) -> float:
    """Returns Wang et al.'s SSIM."""
    known = np.isfinite(x + y)
    mask = None if known.all() else torch.from_numpy(known)
    a, b = torch.from_numpy(x), torch.from_numpy(y)
    return float(ssim(a, b, padding="valid" if min(x.shape) >= 11 else "same", mask=mask))


def against_source(generated: Image, source: Image) -> dict[str, float]:
    """Returns how much of the source survives in its translation."""
    correlation = _correlation(generated, source)
    return {
        "source_ssim": similarity(generated, source),
        "edge_agreement": edge_agreement(generated, source),
        "correlation": correlation,
        "inverted_share": float(correlation < 0),
    }


def against_truth(generated: Image, truth: Image) -> dict[str, float]:
    """Returns how near a translation is to the true image. It is empty if they have no pixel in common."""
    error = generated - truth
    if (error := error[np.isfinite(error)]).size == 0:
        return {}
    return {
        "psnr": -10 * math.log10(max(float(np.square(error).mean()), 10 ** (-HIGHEST_PSNR / 10))),
        "ssim": similarity(generated, truth),
        "mean_absolute_error": float(np.abs(error).mean()),
        "truth_correlation": _correlation(generated, truth),
    }


def _middles_and_surrounds(image: Image) -> tuple[Image, list[Image]]:
    """Returns the mean of each 2 x 2 block away from the edges, and those of the eight blocks around it."""
    means, reach = binomial_blur(image, 1), _SURROUND
    height, width = (max(0, side - 2 * reach) for side in means.shape)
    views = [
        means[top : top + height, left : left + width]
        for top in (0, reach, 2 * reach)
        for left in (0, reach, 2 * reach)
    ]
    return views.pop(4), views


def find_targets(source: Image) -> list[tuple[int, int]]:
    """Returns the places of the few small spots that stand out most from everything around them."""
    middles, surrounds = _middles_and_surrounds(source)
    highest = surrounds[0].copy()
    for surround in surrounds[1:]:
        np.maximum(highest, surround, out=highest)
    lead = np.nan_to_num(middles - highest, copy=False)
    places: list[tuple[int, int]] = []
    least = max(0.25 * float(lead.max(initial=0)), 1e-4)
    while lead.size and len(places) < _TARGETS_AN_IMAGE and lead.flat[best := lead.argmax()] > least:
        row, column = divmod(int(best), lead.shape[1])
        places.append((row, column))
        lead[max(0, row - _SURROUND) : row + _SURROUND + 1, max(0, column - _SURROUND) : column + _SURROUND + 1] = 0
    return places


def target_contrast(image: Image, places: list[tuple[int, int]]) -> float:
    """Returns how far the spots that `find_targets` found lie above their surroundings in this image, on average."""
    side = 2 * _SURROUND + 2
    spots = [_middles_and_surrounds(image[row : row + side, column : column + side]) for row, column in places]
    return float(np.mean([middle - np.mean(surrounds) for middle, surrounds in spots])) if spots else math.nan
