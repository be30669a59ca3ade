"""SSIM as functions. docs/interface.md describes the keywords that they share with the module."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from . import dispatch
from .inputs import check_images
from .settings import DataRange, Padding, Reduction, WindowKind, resolve


def ssim(
    x: Tensor,
    y: Tensor,
    window_sizes: int | Sequence[int] = (11,),
    window_weights: Sequence[float] | None = None,
    w_m: float = 1.0,
    w_s: float = 1.0,
    w_c: float = 1.0,
    *,
    window: WindowKind = "gaussian",
    sigmas: float | Sequence[float] | None = None,
    data_range: DataRange = None,
    padding: Padding = "valid",
    reduction: Reduction = "mean",
    k1: float = 0.01,
    k2: float = 0.03,
    mask: Tensor | None = None,
) -> Tensor:
    """The similarity of two images, the sum of w_i SSIM_i. By default it is Wang et al.'s SSIM.

    `x` and `y` are (H, W), (C, H, W) or (N, C, H, W). The result is a scalar or, with `reduction="none"`, one value
    for each image. It is NaN if the mask leaves no window.

    >>> image = torch.rand(2, 3, 64, 64)
    >>> ssim(image, image, reduction="none")
    tensor([1., 1.])
    """
    check_images(x, y, ("x", "y"))
    settings = resolve(
        x.dtype, y.dtype, window_sizes, window_weights, w_m, w_s, w_c,
        window, sigmas, data_range, padding, reduction, k1, k2,
    )  # fmt: skip
    return dispatch.evaluate(x, y, mask, settings, "x")


def ssim_map(
    x: Tensor,
    y: Tensor,
    window_sizes: int | Sequence[int] = (11,),
    *,
    w_m: float = 1.0,
    w_s: float = 1.0,
    w_c: float = 1.0,
    window: WindowKind = "gaussian",
    sigmas: float | Sequence[float] | None = None,
    data_range: DataRange = None,
    padding: Padding = "valid",
    k1: float = 0.01,
    k2: float = 0.03,
    mask: Tensor | None = None,
) -> Tensor:
    """The SSIM of each window of one size; NaN where it touches a dropped pixel.

    The map has the shape of `x`, less size - 1 rows and columns under valid padding.

    >>> ssim_map(torch.rand(3, 64, 64), torch.rand(3, 64, 64)).shape
    torch.Size([3, 54, 54])
    """
    check_images(x, y, ("x", "y"))
    settings = resolve(
        x.dtype, y.dtype, window_sizes, None, w_m, w_s, w_c,
        window, sigmas, data_range, padding, "mean", k1, k2, 0.0, False, "map",
    )  # fmt: skip
    if len(settings.window_sizes) != 1:
        raise ValueError(f"a map is of one window, but window_sizes is {window_sizes!r}")
    return dispatch.evaluate(x, y, mask, settings, "x")


def fused_ssim(img1: Tensor, img2: Tensor, padding: Literal["same", "valid"] = "same", train: bool = True) -> Tensor:
    """The function of that name in rahul-goel/fused-ssim: the mean SSIM with an 11-tap Gaussian, for a range of 1.

    As there, `img2` gets no gradient. With `train=False`, `img1` gets none either.

    >>> image = torch.rand(1, 3, 64, 64)
    >>> fused_ssim(image, image)
    tensor(1.)
    """
    check_images(img1, img2, ("img1", "img2"))
    if padding not in ("same", "valid"):
        raise ValueError(f"padding must be 'same' or 'valid', but is {padding!r}")
    with torch.set_grad_enabled(train and torch.is_grad_enabled()):
        return ssim(img1, img2.detach(), data_range=1.0, padding=padding)
