"""Measures of two aligned images, both on a scale of 0 to 1."""

import math

import cv2
import numpy as np
import torch

from fused_ssim import ssim

from ..images.files import Image

HIGHEST_PSNR = 100.0  # in place of infinity, for equal images


def _correlation(x: Image, y: Image) -> float:
    x, y = x - x.mean(), y - y.mean()
    spread = math.sqrt(float(np.square(x).mean()) * float(np.square(y).mean()))
    return float((x * y).mean()) / spread if spread > 1e-12 else 0.0


def _edge_strength(image: Image) -> Image:
    smooth = cv2.GaussianBlur(image, (0, 0), 1)
    return cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))


def similarity(x: Image, y: Image) -> float:
    return float(ssim(torch.from_numpy(x), torch.from_numpy(y), padding="valid" if min(x.shape) >= 11 else "same"))


def against_source(generated: Image, source: Image) -> dict[str, float]:
    """Edge agreement ignores the sign of an edge, so an inversion shows only in the correlation."""
    correlation = _correlation(generated, source)
    return {
        "source_ssim": similarity(generated, source),
        "edge_agreement": _correlation(_edge_strength(generated), _edge_strength(source)),
        "correlation": correlation,
        "inverted_share": float(correlation < 0),
    }


def against_truth(generated: Image, truth: Image) -> dict[str, float]:
    error = generated - truth
    psnr = -10 * math.log10(max(float(np.square(error).mean()), 10 ** (-HIGHEST_PSNR / 10)))
    return {"psnr": psnr, "ssim": similarity(generated, truth), "mean_absolute_error": float(np.abs(error).mean())}
