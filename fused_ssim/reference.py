"""The definition, in plain PyTorch. It serves whatever the kernels do not.

It computes in float64, where E[x^2] - E[x]^2 keeps the variance of a flat image, and which neither autocast
nor TF32 touches. Equation numbers are those of the paper cited in docs/maths.md.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .settings import Settings
from .windows import make_window


def blur(image: Tensor, taps: list[float]) -> Tensor:
    """The weighted sum over each window that fits. Shifted slices take far less memory than a float64 conv2d."""
    for dim in (-2, -1):
        length = image.shape[dim] - len(taps) + 1
        total = taps[0] * image.narrow(dim, 0, length)
        for i in range(1, len(taps)):
            total.add_(image.narrow(dim, i, length), alpha=taps[i])
        image = total
    return image


def pad(image: Tensor, size: int, padding: str) -> Tensor:
    if padding == "valid":
        return image
    return F.pad(image, ((size - 1) // 2, size // 2) * 2, "reflect" if padding == "reflect" else "constant")


def similarity(x: Tensor, y: Tensor, kept: Tensor | None, size: int, sigma: float, settings: Settings) -> Tensor:
    """Eq. 7 with the weights of Eq. 16-18, for each window. It has no meaning where `kept` is False."""
    taps, variance_factor = make_window(size, sigma)
    x, y = pad(x, size, settings.padding), pad(y, size, settings.padding)
    mean_x, mean_y = blur(x, taps), blur(y, taps)
    variances = variance_factor * (blur(x * x + y * y, taps) - mean_x**2 - mean_y**2)
    covariance = variance_factor * (blur(x * y, taps) - mean_x * mean_y)

    w_m, w_s, w_c, c1, c2 = settings.w_m, settings.w_s, settings.w_c, settings.k1**2, settings.k2**2
    numerator = (2 * w_m**2 * mean_x * mean_y + c1) * (2 * w_c * covariance + c2)
    denominator = (w_m**2 * (mean_x**2 + mean_y**2) + c1) * (w_s**2 * variances + c2)
    return numerator / (denominator if kept is None else denominator.where(kept, 1))


def kept_windows(mask: Tensor, size: int, padding: str) -> Tensor:
    return blur(pad((~mask).float(), size, padding), [1.0] * size) == 0


def mean(values: Tensor, kept: Tensor | None, settings: Settings) -> Tensor:
    if settings.reduction == "map":
        return values if kept is None else values.where(kept, math.nan)
    dims = {"batch": (0, 1, 2, 3), "image": (1, 2, 3), "plane": (2, 3)}[settings.reduction]
    if kept is None:
        return values.mean(dims)
    count = kept.sum(dims)
    means = values.where(kept, 0).sum(dims) / count.clamp(min=1)
    return means if settings.as_loss else means.where(count > 0, math.nan)


def to_unit_range(image: Tensor, ends: tuple[float, ...], mask: Tensor | None) -> Tensor:
    image = (image.double() - ends[0]) / (ends[1] - ends[0])
    return image if mask is None else image.where(mask, 0)


def evaluate(x: Tensor, y: Tensor, mask: Tensor | None, settings: Settings) -> Tensor:
    """Eq. 15, or the same sum of similarities, for (N, C, H, W) tensors."""
    if x.device.type == "mps":  # has no float64
        return evaluate(x.cpu(), y.cpu(), None if mask is None else mask.cpu(), settings).to(x.device)
    dtype = torch.float64 if torch.float64 in (x.dtype, y.dtype) else torch.float32
    x, y = to_unit_range(x, settings.x_range, mask), to_unit_range(y, settings.y_range, mask)

    terms = []
    for size, sigma, weight in zip(settings.window_sizes, settings.sigmas, settings.window_weights, strict=True):
        kept = None if mask is None else kept_windows(mask, size, settings.padding)
        scores = similarity(x, y, kept, size, sigma, settings)
        terms.append(weight * mean(1 - scores if settings.as_loss else scores, kept, settings))
    if settings.l1_weight:
        terms.append(settings.l1_weight * mean((x - y).abs(), mask, settings))
    return sum(terms[1:], terms[0]).to(dtype)
