"""Multi-scale SSIM (Wang, Simoncelli and Bovik, 2003) on the same kernels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from . import dispatch
from .inputs import check_images, check_size
from .settings import DataRange, Padding, Reduction, Settings, WindowKind, checked_each, checked_positive, resolve

SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)

# A factor's power has an infinite slope at 0. Below this, which is float32's rounding of 1 - SSIM, it counts as 0.
_SMALLEST_FACTOR = 1e-7


def _halve(image: Tensor) -> Tensor:
    """The mean of each 2 x 2 block, in float32 or more. An odd last row or column is dropped."""
    dtype = torch.float64 if image.dtype == torch.float64 else torch.float32
    if not image.is_cpu or torch.compiler.is_compiling():
        return F.avg_pool2d(image.to(dtype), 2)
    # On a CPU, the eager avg_pool2d and its gradient take longer than SSIM itself.
    height, width = image.shape[-2:]
    if height % 2 or width % 2:
        image = image[..., : height - height % 2, : width - width % 2]
    upper, lower = image.unflatten(-2, (-1, 2)).unbind(-2)
    left, right = (upper.to(dtype) + lower.to(dtype)).unflatten(-1, (-1, 2)).unbind(-1)
    total: Tensor = left + right
    return total.mul_(0.25)


def ms_ssim(
    x: Tensor,
    y: Tensor,
    window_sizes: int | Sequence[int] = (11,),
    *,
    scale_weights: Sequence[float] = SCALE_WEIGHTS,
    window: WindowKind = "gaussian",
    sigmas: float | Sequence[float] | None = None,
    data_range: DataRange = None,
    padding: Padding = "valid",
    reduction: Reduction = "mean",
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """The product over scales of a factor to the power of its weight, for each channel, then averaged.

    The factor is the mean contrast-structure term, and at the coarsest scale the mean SSIM. A channel with a
    factor that is not positive scores 0 and gets no gradient.

    >>> image = torch.rand(1, 3, 176, 176)
    >>> ms_ssim(image, image)
    tensor(1.)
    """
    check_images(x, y, ("x", "y"))
    exponents = checked_each("scale_weights", scale_weights, checked_positive)

    def for_each_plane(w_m: float, k1: float) -> Settings:
        return resolve(
            x.dtype, y.dtype, window_sizes, None, w_m, 1.0, 1.0,
            window, sigmas, data_range, padding, reduction, k1, k2, 0.0, False, "plane",
        )  # fmt: skip

    settings, without_luminance = for_each_plane(1.0, k1), for_each_plane(0.0, 1.0)
    check_size(x, "x", settings, halvings=len(exponents) - 1)
    if x.ndim == 2:
        x, y = x[None], y[None]

    factors = []
    for _ in exponents[1:]:
        factors.append(dispatch.evaluate(x, y, None, without_luminance, "x"))
        x, y = _halve(x), _halve(y)
    factors.append(dispatch.evaluate(x, y, None, settings, "x"))

    stacked = torch.stack(factors)
    logarithms = stacked.clamp(min=_SMALLEST_FACTOR).log().unbind()
    total = exponents[0] * logarithms[0]  # Python numbers, since a tensor of them would be a copy to the GPU
    for exponent, logarithm in zip(exponents[1:], logarithms[1:], strict=True):
        total = total.add(logarithm, alpha=exponent)
    scores: Tensor = total.exp() * (stacked.amin(0) >= _SMALLEST_FACTOR)
    return scores.mean() if reduction == "mean" else scores.mean(-1)
