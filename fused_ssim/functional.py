"""SSIM as functions."""

from collections.abc import Sequence

from torch import Tensor

from . import dispatch
from .settings import DataRange, Keywords, Padding, Reduction, WindowKind

SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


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
    spatial_dims: int | None = None,
    depth_sizes: int | Sequence[int] | None = None,
) -> Tensor:
    """Return the similarity of two images, the sum of w_i SSIM_i. With the defaults it is Wang et al.'s SSIM.

    Args:
        x, y: Images of shape (H, W), (C, H, W) or (N, C, H, W), or volumes with a depth D in front of H.
        mask: Booleans, or weights from 0 to 1, that broadcast to the shape of x.

    The other arguments are those of `WeightedMultiWindowSSIM`.

    Returns:
        A scalar or, with `reduction="none"`, one value for each image. It is NaN if the mask keeps no pixel.

    >>> import torch
    >>> image = torch.rand(2, 3, 64, 64)
    >>> ssim(image, image, reduction="none")
    tensor([1., 1.])
    """
    keywords = Keywords(
        window_sizes=window_sizes,
        window_weights=window_weights,
        w_m=w_m,
        w_s=w_s,
        w_c=w_c,
        window=window,
        sigmas=sigmas,
        padding=padding,
        reduction=reduction,
        k1=k1,
        k2=k2,
        spatial_dims=spatial_dims,
        depth_sizes=depth_sizes,
    )
    return dispatch.compare(x, y, mask, data_range, keywords)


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
    spatial_dims: int | None = None,
    depth_sizes: int | Sequence[int] | None = None,
) -> Tensor:
    """Return the SSIM of each window of one size. The arguments are those of `ssim`.

    Returns:
        A tensor with the shape of x. Under valid padding, each side is shorter by the window's size less 1.
        It is NaN at a window of which the mask keeps no pixel.

    >>> import torch
    >>> ssim_map(torch.rand(3, 64, 64), torch.rand(3, 64, 64)).shape
    torch.Size([3, 54, 54])
    """
    keywords = Keywords(
        window_sizes=window_sizes,
        w_m=w_m,
        w_s=w_s,
        w_c=w_c,
        window=window,
        sigmas=sigmas,
        padding=padding,
        k1=k1,
        k2=k2,
        spatial_dims=spatial_dims,
        depth_sizes=depth_sizes,
        result="map",
    )
    return dispatch.compare(x, y, mask, data_range, keywords)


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
    spatial_dims: int | None = None,
    depth_sizes: int | Sequence[int] | None = None,
) -> Tensor:
    """Return multi-scale SSIM (Wang, Simoncelli and Bovik, 2003). The arguments are those of `ssim`.

    For each channel it is the product over scales of a factor to the power of its entry in `scale_weights`. The factor
    is the mean contrast-structure term, and at the coarsest scale the mean SSIM. A factor f below 0.01 counts as
    0.01² / (0.02 - f), which is positive, so that unrelated images have a gradient too.

    >>> import torch
    >>> image = torch.rand(1, 3, 176, 176)
    >>> ms_ssim(image, image)
    tensor(1.)
    """
    keywords = Keywords(
        window_sizes=window_sizes,
        window=window,
        sigmas=sigmas,
        padding=padding,
        reduction=reduction,
        k1=k1,
        k2=k2,
        spatial_dims=spatial_dims,
        depth_sizes=depth_sizes,
        scale_weights=scale_weights,
        result="multiscale",
    )
    return dispatch.compare(x, y, None, data_range, keywords)
