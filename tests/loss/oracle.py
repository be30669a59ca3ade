"""The loss in float64, written apart from the product: the paper's equations as printed."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F

from fused_ssim import WeightedMultiWindowSSIM


def padded(image, sizes, padding, mode_of_same="constant"):
    sides = [side for size in sizes[::-1] for side in ((size - 1) // 2, size // 2)]
    return image if padding == "valid" else F.pad(image, sides, "reflect" if padding == "reflect" else mode_of_same)


def window_sums(image, taps_of_axes):
    for dim, taps in enumerate(taps_of_axes, 2):
        image = image.unfold(dim, len(taps), 1) @ taps
    return image


def scores_and_weights(
    x,
    y,
    size,
    mask=None,
    w_m=1,
    w_s=1,
    w_c=1,
    window="gaussian",
    sigma=None,
    padding="valid",
    k1=0.01,
    k2=0.03,
    depth=None,
    nudges=None,
):
    """The map of SSIM for float64 images or volumes in [0, 1], and how much of each window the mask keeps.

    The two `nudges` are added to each pixel's (x + y)² and (x - y)², for the sake of their derivatives.
    """

    def taps_of(side):
        offsets = torch.arange(side, dtype=torch.float64) - (side - 1) / 2
        deviation = side * (sigma / size if sigma else 1.5 / 11)
        taps = torch.exp(-(offsets**2) / (2 * deviation**2)) if window == "gaussian" else offsets**0
        return taps / taps.sum()

    sizes = [depth or size, size, size][5 - x.ndim :]
    taps, count = [*map(taps_of, sizes)], math.prod(sizes)
    correction = 1 if window == "gaussian" else count / (count - 1)
    mask = torch.ones_like(x) if mask is None else mask.double().expand(x.shape)
    x, y = (padded(image.where(mask > 0, 0), sizes, padding) for image in (x, y))
    mask = padded(mask, sizes, padding, "replicate")
    kept = window_sums(mask, taps)
    a, b = (padded(nudge, sizes, padding) / 4 for nudge in nudges) if nudges else (0, 0)
    terms = x, y, x * x + (a + b), y * y + (a + b), x * y + (a - b)
    mx, my, xx, yy, xy = (window_sums(mask * term, taps) / kept.where(kept > 0, 1) for term in terms)
    vx, vy = (w_s**2 * correction * (square - mean**2) for square, mean in ((xx, mx), (yy, my)))
    covariance = w_c * correction * (xy - mx * my)
    mx, my = w_m * mx, w_m * my
    denominator = ((mx**2 + my**2 + k1**2) * (vx + vy + k2**2)).where(kept > 0, 1)
    return (2 * mx * my + k1**2) * (2 * covariance + k2**2) / denominator, kept


def scores(x, y, size, **keywords):
    values, kept = scores_and_weights(x, y, size, **keywords)
    return values.where(kept > 0, torch.nan)


def touched(mask, size):
    """Whether each window holds a pixel that the mask drops."""
    return window_sums((~mask).double(), [torch.ones(size, dtype=torch.float64)] * (mask.ndim - 2)) > 0.5


def loss(
    x,
    y,
    mask,
    window_sizes=(11, 22),
    window_weights=None,
    sigmas=None,
    reduction="mean",
    l1_weight=0,
    depth_sizes=None,
    **keywords,
):
    dims = [*range(0 if reduction == "mean" else 1, x.ndim)]
    mask = torch.ones_like(x) if mask is None else mask.double().expand(x.shape)

    def mean(values, weights):
        return (values * weights).sum(dims) / weights.sum(dims).where(weights.sum(dims) > 0, 1)

    total = l1_weight * mean((x - y).where(mask > 0, 0).abs(), mask)
    for i, size in enumerate(window_sizes):
        weight = window_weights[i] if window_weights else 1 / len(window_sizes)
        values, kept = scores_and_weights(
            x, y, size, mask, sigma=sigmas and sigmas[i], depth=depth_sizes and depth_sizes[i], **keywords
        )
        total = total + weight * mean(1 - values, kept)
    return total


def to_unit_range(image, dtype, data_range):
    if data_range is None:
        data_range = 1 if dtype.is_floating_point else torch.iinfo(dtype).max
    if isinstance(data_range, torch.Tensor):
        return image / data_range.cpu().double().view(-1, *[1] * (image.ndim - 1))
    low, high = data_range if isinstance(data_range, tuple) else (0, data_range)
    return (image - low) / (high - low)


class Result(NamedTuple):
    value: torch.Tensor
    gradients: list


def differentiate(function, x, y, needs):
    """The value, and the gradients of a weighted sum of it."""
    x, y = (image.detach().requires_grad_(needed) for image, needed in zip((x, y), needs, strict=True))
    value = function(x, y)
    wanted = [image for image in (x, y) if image.requires_grad]
    upstream = (torch.arange(value.numel()) * 0.7).cos().view(value.shape).to(value)
    gradients = torch.autograd.grad(value, wanted, upstream) if wanted else []
    return Result(value.detach().cpu(), [gradient.cpu() for gradient in gradients])


def assert_close(result, exact, value_error=1e-6, gradient_error=1e-5, floor=0):
    assert result.value.shape == exact.value.shape
    assert torch.equal(result.value.isnan(), exact.value.isnan())
    assert ((result.value - exact.value).abs() / exact.value.abs().clamp(min=1)).nan_to_num().max() <= value_error
    for gradient, wanted in zip(result.gradients, exact.gradients, strict=True):
        # A half-precision gradient is the float32 one, rounded once.
        rounding = 0 if gradient.itemsize >= 4 else 1.5 * (wanted.to(gradient.dtype) - wanted).norm()
        assert (gradient - wanted).norm() <= gradient_error * wanted.norm() + rounding + floor


def gradient_floor(x, y, mask=None, data_range=None, l1_weight=0, **keywords):
    """The part of the gradient's error that does not shrink with the gradient, as docs/maths.md states it."""
    x, y = (to_unit_range(image.cpu().double(), image.dtype, data_range) for image in (x, y))
    mask, zeros = None if mask is None else mask.cpu(), torch.zeros(x.shape, dtype=torch.float64)

    def norm(function):
        def in_unit_range(*steps):
            return function(*(to_unit_range(step, torch.float32, data_range) for step in steps))

        return sum(gradient.norm() for gradient in differentiate(in_unit_range, zeros, zeros, (True, True)).gradients)

    cancelling = norm(lambda a, b: loss(x, y, mask, nudges=(2 * (x + y) * a, 2 * (x - y) * b), **keywords))
    # A float and an integer may differ by less than float32 can tell, and then the sign of L1's gradient is unknown.
    tied = (x != y) & ((x - y).abs() < 2**-23 * x.abs())
    only_l1 = {"window_sizes": (), "l1_weight": l1_weight, "reduction": keywords.get("reduction", "mean")}
    own_rounding = 1e-10  # of the oracle, which shows where the gradient is 0
    return 3e-7 * cancelling + norm(lambda a, b: loss(1 + a * tied, b * tied, mask, **only_l1)) + own_rounding


def check_loss(x, y, mask=None, needs=(True, False), value_error=1e-6, gradient_error=1e-5, floor=0, **keywords):
    """Asserts that the module's value and gradients are the oracle's, and returns them."""
    criterion = WeightedMultiWindowSSIM(**keywords)
    result = differentiate(lambda a, b: criterion(a, b, mask=mask), x, y, needs)
    data_range = keywords.pop("data_range", None)

    def exact_loss(a, b):
        a, b = to_unit_range(a, x.dtype, data_range), to_unit_range(b, y.dtype, data_range)
        return loss(a, b, None if mask is None else mask.cpu(), **keywords)

    exact = differentiate(exact_loss, x.cpu().double(), y.cpu().double(), needs)
    assert_close(result, exact, value_error, gradient_error, floor)
    return result
