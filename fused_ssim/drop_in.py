"""The names of rahul-goel/fused-ssim, which is imported as `fused_ssim` too, with their signatures and meanings.

They use a Gaussian window of 11 and a range of 1. `img2` gets no gradient, and with `train=False` nor does `img1`.
"""

from typing import Literal

from torch import Tensor

from . import dispatch
from .settings import Keywords

Padding = Literal["same", "valid"]


def _compare(img1: Tensor, img2: Tensor, train: bool, keywords: Keywords) -> Tensor:
    if keywords.padding not in ("same", "valid"):
        raise ValueError(f"padding must be 'same' or 'valid', but is {keywords.padding!r}")
    if isinstance(img2, Tensor) and img2.requires_grad:
        img2 = img2.detach()
    if isinstance(img1, Tensor) and not train:
        img1 = img1.detach()
    return dispatch.compare(img1, img2, None, 1.0, keywords, ("img1", "img2"))


def fused_ssim(img1: Tensor, img2: Tensor, padding: Padding = "same", train: bool = True) -> Tensor:
    """Return the mean SSIM of two batches of images, each of shape (N, C, H, W).

    >>> import torch
    >>> image = torch.rand(1, 3, 64, 64)
    >>> fused_ssim(image, image)
    tensor(1.)
    """
    return _compare(img1, img2, train, Keywords(padding=padding))


def fused_ssim3d(img1: Tensor, img2: Tensor, padding: Padding = "same", train: bool = True) -> Tensor:
    """Return the mean SSIM of two batches of volumes, each of shape (N, C, D, H, W).

    >>> import torch
    >>> volume = torch.rand(1, 1, 16, 16, 16)
    >>> fused_ssim3d(volume, volume)
    tensor(1.)
    """
    return _compare(img1, img2, train, Keywords(padding=padding, spatial_dims=3))


class FusedSSIMMap:
    """Stands in for the autograd Function of that name, of which programs call only `apply`."""

    @staticmethod
    def apply(
        C1: float,
        C2: float,
        img1: Tensor,
        img2: Tensor,
        padding: Padding = "same",
        train: bool = True,
        spatial_dims: int = 2,
    ) -> Tensor:
        """Return the SSIM of each window, for the constants C1 = k1² and C2 = k2².

        The map has the shape of the images, less 10 pixels along each side under valid padding.

        >>> import torch
        >>> image = torch.rand(1, 3, 64, 64)
        >>> FusedSSIMMap.apply(0.01**2, 0.03**2, image, image).shape
        torch.Size([1, 3, 64, 64])
        """
        if C1 < 0 or C2 < 0:
            raise ValueError(f"C1 and C2 must not be negative, but are {C1!r} and {C2!r}")
        keywords = Keywords(padding=padding, k1=C1**0.5, k2=C2**0.5, spatial_dims=spatial_dims, result="map")
        return _compare(img1, img2, train, keywords)
