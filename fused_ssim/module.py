"""The loss as a torch.nn.Module."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import dispatch
from .inputs import check_images
from .settings import DataRange, Padding, Reduction, Settings, WindowKind, resolve


class WeightedMultiWindowSSIM(torch.nn.Module):
    """The loss sum_i w_i (1 - SSIM_i) + l1_weight * mean |prediction - target|, over windows i.

    In each window, with means m, variances v and covariance c of the images mapped to [0, 1]:

        SSIM = (2 w_m^2 mx my + k1^2) / (w_m^2 (mx^2 + my^2) + k1^2) * (2 w_c c + k2^2) / (w_s^2 (vx + vy) + k2^2)

    so identical images have loss 0 only if w_c = w_s^2.

    Args:
        window_sizes: the sides of the windows, even or odd.
        window_weights: the w_i, used as given; by default equal shares of 1.
        w_m, w_s, w_c: factors on the mean, the standard deviation and the covariance.
        window: "gaussian", or "uniform", which uses sample statistics.
        sigmas: of the Gaussians; by default 1.5 * size / 11.
        data_range: L for [0, L], or (low, high); by default [0, 1] for floats and the dtype's span for integers.
        padding: "valid", "same" (zeros) or "reflect".
        reduction: "mean", or "none" for one value per image.

    >>> prediction, target = torch.rand(2, 1, 64, 64, requires_grad=True), torch.rand(2, 1, 64, 64)
    >>> WeightedMultiWindowSSIM()(prediction, target).backward()
    >>> prediction.grad.shape
    torch.Size([2, 1, 64, 64])
    """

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
    ) -> None:
        super().__init__()
        # Read on every call, so that a schedule may change them.
        self.window_sizes, self.window_weights = _hashable(window_sizes), _hashable(window_weights)
        self.w_m, self.w_s, self.w_c = w_m, w_s, w_c
        self.window, self.sigmas = window, _hashable(sigmas)
        self.data_range, self.padding, self.reduction = _hashable(data_range), padding, reduction
        self.k1, self.k2, self.l1_weight = k1, k2, l1_weight
        self._settings(torch.float32, torch.float32)  # reports a bad keyword now

    def _settings(self, x_dtype: torch.dtype, y_dtype: torch.dtype) -> Settings:
        return resolve(
            x_dtype, y_dtype, self.window_sizes, self.window_weights, self.w_m, self.w_s, self.w_c,
            self.window, self.sigmas, self.data_range, self.padding, self.reduction, self.k1, self.k2,
            self.l1_weight, True,
        )  # fmt: skip

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        """For (H, W), (C, H, W) or (N, C, H, W) images. Windows that touch a False of `mask` are left out."""
        check_images(prediction, target, ("prediction", "target"))
        return dispatch.evaluate(prediction, target, mask, self._settings(prediction.dtype, target.dtype), "prediction")

    def extra_repr(self) -> str:
        keywords = {name: value for name, value in vars(self).items() if name[0] != "_" and name != "training"}
        return ", ".join(f"{name}={value!r}" for name, value in keywords.items() if value is not None)


def _hashable(value: Any) -> Any:
    """A list, as configuration files give, becomes a tuple."""
    return tuple(value) if isinstance(value, list) else value
