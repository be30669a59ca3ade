"""Checks the tensors that users pass."""

import torch
from torch import Tensor

from .settings import Settings

Names = tuple[str, str]  # what the caller's signature calls the two images
MOST_COLOUR_CHANNELS = 4
_SHAPES = {2: "(H, W), (C, H, W) or (N, C, H, W)", 3: "(D, H, W), (C, D, H, W) or (N, C, D, H, W)"}


def _check_tensor(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, but is a {type(tensor).__name__}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, but is sparse or nested (layout {tensor.layout})")
    if tensor.is_quantized or tensor.dtype.is_complex:
        raise TypeError(f"{name} must hold plain real numbers, but has dtype {tensor.dtype}")


def check_images(x: Tensor, y: Tensor, names: Names) -> None:
    """Check that x and y are dense, real tensors of one shape, on one device."""
    _check_tensor(names[0], x)
    _check_tensor(names[1], y)
    shape = x.shape
    if shape != y.shape:
        raise ValueError(f"{names[0]} has shape {tuple(shape)}, but {names[1]} has shape {tuple(y.shape)}")
    if x.numel() == 0:
        raise ValueError(f"{names[0]} is empty: it has shape {tuple(shape)}")
    if x.device != y.device:
        raise ValueError(f"{names[0]} is on {x.device}, but {names[1]} is on {y.device}")


def check_shape(x: Tensor, name: str, settings: Settings) -> None:
    """Check that x holds images or volumes, with their channels first, that are large enough for the windows."""
    shape, dims = tuple(x.shape), settings.spatial_dims
    if not dims <= len(shape) <= dims + 2:
        raise ValueError(f"{name} must be {_SHAPES[dims]} for spatial_dims={dims}, but has shape {shape}")
    # An image that is a few pixels wide and has more channels than that is surely one with its channels last.
    if len(shape) > dims and shape[-1] <= MOST_COLOUR_CHANNELS < min(shape[-dims - 1 : -1]):
        order = (*range(len(shape) - dims - 1), len(shape) - 1, *range(len(shape) - dims - 1, len(shape) - 1))
        raise ValueError(
            f"{name} has shape {shape}, which would be {shape[-dims - 1]} channels with a width of {shape[-1]}. "
            f"Its channels must come first: pass {name}.permute{order}"
        )
    halvings = len(settings.scale_weights) - 1 if settings.scale_weights else 0
    sizes = settings.largest_sides()
    fitting = {"valid": sizes, "reflect": [size // 2 + 1 for size in sizes], "same": [1] * dims}[settings.padding]
    least = [side * 2**halvings for side in fitting]
    is_short = [side < needed for side, needed in zip(shape[-dims:], least, strict=True)]
    if any(is_short):
        raise ValueError(
            f"{name} has shape {shape}, but its last {dims} sides must be at least "
            f"{least[0] if least[0] == least[1] else tuple(least)} for window_sizes={settings.window_sizes}"
            + (f" and depth_sizes={settings.depth_sizes}" if settings.depth_sizes else "")
            + f" with padding={settings.padding!r}"
            + (f" at {halvings + 1} scales" if halvings else "")
            + (". A smaller depth_sizes makes the windows thinner" if is_short == [True, False, False] else "")
        )


def broadcast_mask(mask: Tensor, x: Tensor, name: str, dtype: torch.dtype) -> Tensor:
    """Return the mask with the shape of x, as booleans or as weights of the result's `dtype`."""
    _check_tensor("mask", mask)
    if mask.dtype != torch.bool and not mask.is_floating_point():
        raise TypeError(
            f"mask must be boolean (True keeps a pixel) or hold float weights from 0 to 1, but has dtype {mask.dtype}"
        )
    if mask.device != x.device:
        raise ValueError(f"mask is on {mask.device}, but {name} is on {x.device}")
    # Not left to expand, whose error cannot be caught under torch.compile.
    sides, shape = mask.shape, x.shape
    if len(sides) > len(shape) or any(sides[-i] not in (1, shape[-i]) for i in range(1, len(sides) + 1)):
        raise ValueError(f"mask has shape {tuple(sides)}, which does not broadcast to {name}'s {tuple(shape)}")
    return (mask if mask.dtype == torch.bool else mask.to(dtype)).expand(shape)


def broadcast_ranges(ranges: Tensor, batch: Tensor, dtype: torch.dtype) -> Tensor:
    """Return one range for each image of the batch, with the shape (N, 1, ...) and the result's `dtype`."""
    _check_tensor("data_range", ranges)
    images, ones = batch.shape[0], (1,) * (batch.ndim - 1)
    if ranges.numel() != 1 and (ranges.numel() != images or ranges.shape[0] != images):
        raise ValueError(
            f"data_range must hold one number, or one for each of the {images} images, but has shape "
            f"{tuple(ranges.shape)}"
        )
    if ranges.device != batch.device and not ranges.is_cpu:
        raise ValueError(f"data_range is on {ranges.device}, but the images are on {batch.device}")
    return ranges.detach().to(batch.device, dtype, non_blocking=True).reshape(-1, *ones).expand(images, *ones)
