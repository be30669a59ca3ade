"""The definition, in plain PyTorch. It serves whatever the kernels do not.

It computes in float64, where E[x^2] - E[x]^2 keeps the variance of a flat image, and which neither autocast
nor TF32 touches. Equation numbers are those of the paper cited in docs/maths.md.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .settings import LARGEST_RANGE, Settings
from .windows import Window

# Below this, a factor of MS-SSIM goes on as a hyperbola that stays positive. The same stands in csrc/multiscale.h.
SMALL_FACTOR = 0.01
# Resizing or blurring a mask of 0 and 1 overshoots by its rounding. The same stands in csrc/weights.h.
WEIGHT_SLACK = 0.01


def result_dtype(x: Tensor, y: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (x.dtype, y.dtype) else torch.float32


def blur(image: Tensor, window: Window) -> Tensor:
    """Return the weighted sum over each window that fits. Shifted slices take far less memory than a convolution."""
    for dim, taps in enumerate(window.along_axes(image.ndim - 2), 2):
        length = image.shape[dim] - len(taps) + 1
        total = taps[0] * image.narrow(dim, 0, length)
        for i in range(1, len(taps)):
            total.add_(image.narrow(dim, i, length), alpha=taps[i])
        image = total
    return image


def pad(image: Tensor, window: Window, padding: str, mode_of_same: str = "constant") -> Tensor:
    if padding == "valid":
        return image
    sizes = [len(taps) for taps in window.along_axes(image.ndim - 2)]
    sides = [side for size in reversed(sizes) for side in ((size - 1) // 2, size // 2)]
    return F.pad(image, sides, "reflect" if padding == "reflect" else mode_of_same)


def similarity(
    x: Tensor, y: Tensor, mask: Tensor | None, window: Window, settings: Settings
) -> tuple[Tensor, Tensor | None]:
    """Return Eq. 7 with the weights of Eq. 16-18 for each window and, under a mask, how much of each is kept."""
    x, y = pad(x, window, settings.padding), pad(y, window, settings.padding)
    weights = None if mask is None else pad(mask, window, settings.padding, "replicate")
    kept = None if weights is None else blur(weights, window)

    def local_mean(values: Tensor) -> Tensor:
        if weights is None or kept is None:
            return blur(values, window)
        return blur(weights * values, window) / kept.where(kept != 0, 1)

    mean_x, mean_y = local_mean(x), local_mean(y)
    variances = window.variance_factor * (local_mean(x * x + y * y) - mean_x**2 - mean_y**2)
    covariance = window.variance_factor * (local_mean(x * y) - mean_x * mean_y)

    w_m, w_s, w_c, c1, c2 = settings.w_m, settings.w_s, settings.w_c, settings.k1**2, settings.k2**2
    numerator = (2 * w_m**2 * mean_x * mean_y + c1) * (2 * w_c * covariance + c2)
    denominator = (w_m**2 * (mean_x**2 + mean_y**2) + c1) * (w_s**2 * variances + c2)
    return numerator / (denominator if kept is None else denominator.where(kept != 0, 1)), kept


def mean(values: Tensor, weights: Tensor | None, settings: Settings) -> Tensor:
    if settings.reduction == "map":
        return values if weights is None else values.where(weights != 0, math.nan)
    dims = list(range(("batch", "image", "plane").index(settings.reduction), values.ndim))
    if weights is None:
        return values.mean(dims)
    total = weights.sum(dims)
    means = (weights * values).sum(dims) / total.where(total != 0, 1)
    return means if settings.as_loss else means.where(total != 0, math.nan)


def sum_over_windows(x: Tensor, y: Tensor, mask: Tensor | None, settings: Settings) -> Tensor:
    """Return Eq. 15, or the same sum of similarities, for images in [0, 1]."""
    terms = []
    for window in settings.windows():
        scores, kept = similarity(x, y, mask, window, settings)
        terms.append(window.weight * mean(1 - scores if settings.as_loss else scores, kept, settings))
    if settings.l1_weight:
        terms.append(settings.l1_weight * mean((x - y).abs(), mask, settings))
    return sum(terms[1:], terms[0])


def halve(image: Tensor) -> Tensor:
    """Return the mean of each block of 2 x 2, or 2 x 2 x 2. An odd last slice, row or column is dropped."""
    return F.avg_pool2d(image, 2) if image.ndim == 4 else F.avg_pool3d(image, 2)


def product_over_scales(x: Tensor, y: Tensor, exponents: tuple[float, ...], settings: Settings) -> Tensor:
    """Return MS-SSIM (Wang, Simoncelli and Bovik, 2003) for images in [0, 1]."""
    fields: dict[str, Any] = dict(zip(Settings._fields, settings, strict=True)) | {"reduction": "plane"}
    with_luminance = Settings(**fields)
    fields |= {"w_m": 0.0, "k1": 1.0}
    without_luminance = Settings(**fields)
    powers = []
    for scale, exponent in enumerate(exponents):
        if scale:
            x, y = halve(x), halve(y)
        factor = sum_over_windows(x, y, None, with_luminance if scale == len(exponents) - 1 else without_luminance)
        hyperbola = SMALL_FACTOR**2 / (2 * SMALL_FACTOR - factor.clamp(max=SMALL_FACTOR))
        powers.append(hyperbola.where(factor < SMALL_FACTOR, factor) ** exponent)
    scores = torch.stack(powers).prod(0)
    return scores.mean() if settings.reduction == "batch" else scores.mean(1)


def to_unit_range(image: Tensor, ends: tuple[float, ...], ranges: Tensor | None, mask: Tensor | None) -> Tensor:
    image = (image.double() - ends[0]) / (ends[1] - ends[0])
    if ranges is not None:
        image = image / ranges.where((ranges >= 1 / LARGEST_RANGE) & (ranges <= LARGEST_RANGE), math.nan)
    return image if mask is None else image.where(mask != 0, 0)


def compute(x: Tensor, y: Tensor, mask: Tensor | None, ranges: Tensor | None, settings: Settings) -> Tensor:
    """Compute what the kernels do, for (N, C, H, W) or (N, C, D, H, W) tensors."""
    if x.device.type == "mps":  # has no float64
        mask, ranges = (None if tensor is None else tensor.cpu() for tensor in (mask, ranges))
        return compute(x.cpu(), y.cpu(), mask, ranges, settings).to(x.device)
    dtype = result_dtype(x, y)
    if mask is not None:
        mask = mask.double()
        mask = mask.clamp(min=0).where((mask >= -WEIGHT_SLACK) & (mask <= 1 + WEIGHT_SLACK), math.nan)
    x, y = to_unit_range(x, settings.x_range, ranges, mask), to_unit_range(y, settings.y_range, ranges, mask)
    if settings.scale_weights:
        return product_over_scales(x, y, settings.scale_weights, settings).to(dtype)
    return sum_over_windows(x, y, mask, settings).to(dtype)
