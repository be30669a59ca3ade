"""Sends checked images to the kernels or, where those do not apply, to the reference."""

import functools
import warnings

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import inputs, native, ops, reference
from .settings import Settings


@functools.cache
def _warn_once_of_missing_cuda() -> None:
    warnings.warn(
        "fused_ssim was built without its CUDA kernels, so tensors on the GPU take a much slower path. Install "
        "NVIDIA's CUDA toolkit, put its nvcc on the PATH, and run `pip install .` again in the checkout of fused_ssim.",
        stacklevel=2,
    )


def _has_kernel(x: Tensor, y: Tensor, settings: Settings) -> bool:
    if x.is_cuda and not native.HAS_CUDA:
        if not torch.compiler.is_compiling():
            _warn_once_of_missing_cuda()
        return False
    return (
        (x.is_cuda or x.is_cpu or x.is_meta)
        and x.dtype != torch.float64
        and y.dtype != torch.float64
        and max(settings.window_sizes) <= (native.MAX_CPU_WINDOW if x.is_cpu else native.MAX_CUDA_WINDOW)
        # The kernels give first derivatives in reverse mode, and no more.
        and not ops.in_torch_func_transform()
        and forward_ad._current_level < 0
    )


def evaluate(x: Tensor, y: Tensor, mask: Tensor | None, settings: Settings, name: str) -> Tensor:
    """For images that have passed `inputs.check_images`. `name` is the caller's for x."""
    inputs.check_size(x, name, settings)
    if mask is not None:
        mask = inputs.broadcast_mask(mask, x, name)
    added = 4 - x.ndim
    if added:
        batch = (None,) * added
        x, y, mask = x[batch], y[batch], None if mask is None else mask[batch]

    if _has_kernel(x, y, settings):
        x, y = x if x.dtype in native.DTYPES else x.float(), y if y.dtype in native.DTYPES else y.float()
        value = ops.evaluate(x, y, mask, settings)
    else:
        value = reference.evaluate(x, y, mask, settings)
    return value[(0,) * min(added, value.ndim)] if added and value.ndim else value
