"""The loss as a torch.nn.Module."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import dispatch
from .settings import DataRange, Keywords, Padding, Reduction, WindowKind, resolve


class WeightedMultiWindowSSIM(torch.nn.Module):
    """The loss sum_i w_i (1 - SSIM_i) + l1_weight * mean |prediction - target|, over windows i.

    In each window, with means m, variances v and covariance c of the images mapped to [0, 1]:

        SSIM = (2 w_m^2 mx my + k1^2) / (w_m^2 (mx^2 + my^2) + k1^2) * (2 w_c c + k2^2) / (w_s^2 (vx + vy) + k2^2)

    so identical images have loss 0 only if w_c = w_s^2.

    Args:
        window_sizes: The sides of the windows, even or odd.
        window_weights: The w_i, which are used as given. By default they are equal shares of 1.
        w_m, w_s, w_c: The factors on the mean, the standard deviation and the covariance.
        window: "gaussian", or "uniform", which uses sample statistics.
        sigmas: The standard deviations of the Gaussians. By default each is 1.5 * size / 11.
        data_range: What is mapped to [0, 1]: a number L for [0, L], a pair (low, high), or a tensor with one L, or one
            for each image. By default it is [0, 1] for floats and the dtype's span for integers.
        padding: "valid", "same" (zeros) or "reflect".
        reduction: "mean", or "none" for one value for each image.
        k1, k2: The constants that keep the two fractions stable.
        l1_weight: The weight of the mean absolute error, which is computed in the same pass.
        spatial_dims: 2 for images, or 3 for volumes. By default only tensors of five dimensions are volumes.
        depth_sizes: For volumes, each window's size along D, from 1: one number, or one for each window. Its sigma is
            in proportion. By default the windows are cubes.

    >>> prediction, target = torch.rand(2, 1, 64, 64, requires_grad=True), torch.rand(2, 1, 64, 64)
    >>> WeightedMultiWindowSSIM()(prediction, target).backward()
    >>> prediction.grad.shape
    torch.Size([2, 1, 64, 64])
    """

    # For modules that were pickled without them.
    spatial_dims: int | None = None
    depth_sizes: int | Sequence[int] | None = None

    def __init__(
        self,
        window_sizes: int | Sequence[int] = (11, 22),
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
        l1_weight: float = 0.0,
        spatial_dims: int | None = None,
        depth_sizes: int | Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        # Read on every call, so that a schedule may change them.
        self.window_sizes, self.window_weights = _hashable(window_sizes), _hashable(window_weights)
        self.w_m, self.w_s, self.w_c = w_m, w_s, w_c
        self.window, self.sigmas = window, _hashable(sigmas)
        self.data_range, self.padding, self.reduction = _hashable(data_range), padding, reduction
        self.k1, self.k2, self.l1_weight = k1, k2, l1_weight
        self.spatial_dims, self.depth_sizes = spatial_dims, _hashable(depth_sizes)
        static_range = None if isinstance(data_range, Tensor) else data_range
        resolve(self._keywords(), static_range, torch.float32, torch.float32, 5)  # reports a bad keyword now

    def _keywords(self) -> Keywords:
        return Keywords(
            window_sizes=self.window_sizes,
            window_weights=self.window_weights,
            w_m=self.w_m,
            w_s=self.w_s,
            w_c=self.w_c,
            window=self.window,
            sigmas=self.sigmas,
            padding=self.padding,
            reduction=self.reduction,
            k1=self.k1,
            k2=self.k2,
            l1_weight=self.l1_weight,
            spatial_dims=self.spatial_dims,
            depth_sizes=self.depth_sizes,
            result="loss",
        )

    def forward(
        self, prediction: Tensor, target: Tensor, mask: Tensor | None = None, data_range: DataRange = None
    ) -> Tensor:
        """Return the loss, as a scalar or with the shape (N,).

        Args:
            prediction, target: Images of shape (H, W), (C, H, W) or (N, C, H, W), or volumes with a depth D in front
                of H.
            mask: Booleans, or weights from 0 to 1, that broadcast to that shape. A window's statistics are taken over
                its kept pixels, and it counts in the mean by how much of it is kept.
            data_range: The range for this call, in place of the module's.
        """
        data_range = self.data_range if data_range is None else data_range
        return dispatch.compare(prediction, target, mask, data_range, self._keywords(), ("prediction", "target"))

    def extra_repr(self) -> str:
        keywords = {name: value for name, value in vars(self).items() if name[0] != "_" and name != "training"}
        return ", ".join(f"{name}={value!r}" for name, value in keywords.items() if value is not None)


def _hashable(value: Any) -> Any:
    """A list, as configuration files give, becomes a tuple."""
    return tuple(value) if isinstance(value, list) else value
