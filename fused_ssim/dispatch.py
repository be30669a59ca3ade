"""Sends a call to the kernels or, where those do not apply, to the reference."""

import functools
import warnings

import torch
from torch import Tensor

from . import inputs, native, ops, reference
from .inputs import Names
from .settings import DataRange, Keywords, Settings, resolve, resolve_cached
from .torch_internals import wants_more_than_backward

_STATIC_RANGES = type(None), float, int, tuple


@functools.cache
def _warn_once_of_missing_cuda() -> None:
    message = (
        "fused_ssim was built without its CUDA kernels, so tensors on the GPU take a much slower path. Install "
        "NVIDIA's CUDA toolkit, put its nvcc on the PATH, and run `pip install .` again in the checkout of fused_ssim."
    )
    if torch.version.hip:
        message = "fused_ssim has no kernels for AMD GPUs, so tensors on this GPU take a much slower path."
    warnings.warn(message, stacklevel=2)


def _has_kernel(x: Tensor, dtype: torch.dtype, mask: Tensor | None, settings: Settings) -> bool:
    if x.is_cuda and not native.HAS_CUDA:
        if not torch.compiler.is_compiling():
            _warn_once_of_missing_cuda()
        return False
    largest = native.MAX_WINDOW if x.is_cpu and settings.spatial_dims == 2 else native.MAX_UNROLLED_WINDOW
    return (
        (x.is_cpu or x.is_meta or (x.is_cuda and dtype == torch.float32))
        and max(settings.largest_sides()) <= largest
        # The kernels give the images' first derivatives in reverse mode, and no more.
        and not wants_more_than_backward()
        and not (mask is not None and mask.requires_grad and torch.is_grad_enabled())
    )


def _is_ordinary(x: Tensor, y: Tensor) -> bool:
    """Return whether the native module may be left to check this pair, which is much quicker."""
    return (
        not ops.is_observed()
        and type(x) in ops.PLAIN_TYPES
        and type(y) in ops.PLAIN_TYPES
        and not x.is_nested
        and len(shape := x.shape) == 4
        and shape[3] > inputs.MOST_COLOUR_CHANNELS
        and (native.HAS_CUDA or x.is_cpu)
        and not wants_more_than_backward()
    )


def compare(
    x: Tensor, y: Tensor, mask: Tensor | None, data_range: DataRange, keywords: Keywords, names: Names = ("x", "y")
) -> Tensor:
    """Serve a call of a public function. `names` are what its signature calls the two images."""
    if mask is None and type(data_range) in _STATIC_RANGES and _is_ordinary(x, y):
        try:
            return ops.call_directly(x, y, None, None, resolve_cached(keywords, data_range, x.dtype, y.dtype, 4))
        except (TypeError, ValueError):
            pass  # the checks below name the fault, or find another way

    inputs.check_images(x, y, names)
    ranges = data_range if isinstance(data_range, Tensor) else None
    settings = resolve(keywords, data_range if ranges is None else 1.0, x.dtype, y.dtype, x.ndim)
    inputs.check_shape(x, names[0], settings)
    dtype = reference.result_dtype(x, y)
    if mask is not None:
        mask = inputs.broadcast_mask(mask, x, names[0], dtype)
    added = settings.spatial_dims + 2 - x.ndim
    if added:
        batch = (None,) * added
        x, y, mask = x[batch], y[batch], None if mask is None else mask[batch]
    if ranges is not None:
        ranges = inputs.broadcast_ranges(ranges, x, dtype)

    if _has_kernel(x, dtype, mask, settings):
        readable = (dtype,) if settings.scale_weights else native.DTYPES
        x, y = x if x.dtype in readable else x.to(dtype), y if y.dtype in readable else y.to(dtype)
        value = ops.call_kernels(x, y, mask, ranges, settings)
    else:
        value = reference.compute(x, y, mask, ranges, settings)
    return value[(0,) * min(added, value.ndim)] if added and value.ndim else value
