"""Checks the tensors that users pass."""

import torch
from torch import Tensor

from .settings import Settings

Names = tuple[str, str]  # what the caller's signature calls the two images


def _check_tensor(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, but is a {type(tensor).__name__}")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, but is sparse or nested (layout {tensor.layout})")
    if tensor.is_quantized or tensor.dtype.is_complex:
        raise TypeError(f"{name} must hold plain real numbers, but has dtype {tensor.dtype}")


def check_images(x: Tensor, y: Tensor, names: Names) -> None:
    _check_tensor(names[0], x)
    _check_tensor(names[1], y)
    shape = x.shape
    if shape != y.shape:
        raise ValueError(f"{names[0]} has shape {tuple(shape)}, but {names[1]} has shape {tuple(y.shape)}")
    if not 2 <= len(shape) <= 4:
        raise ValueError(f"{names[0]} must be (H, W), (C, H, W) or (N, C, H, W), but has shape {tuple(shape)}")
    if x.numel() == 0:
        raise ValueError(f"{names[0]} is empty: it has shape {tuple(shape)}")
    if x.device != y.device:
        raise ValueError(f"{names[0]} is on {x.device}, but {names[1]} is on {y.device}")


def check_size(x: Tensor, name: str, settings: Settings, halvings: int = 0) -> None:
    size = max(settings.window_sizes)
    least = size if settings.padding == "valid" else size // 2 + 1 if settings.padding == "reflect" else 1
    least *= 2**halvings
    shape = x.shape
    if shape[-2] < least or shape[-1] < least:
        raise ValueError(
            f"{name} has shape {tuple(shape)}, so height {shape[-2]} and width {shape[-1]}, but both must be at "
            f"least {least} for window_sizes={settings.window_sizes} with padding={settings.padding!r}"
            + (f" at {halvings + 1} scales" if halvings else "")
        )


def broadcast_mask(mask: Tensor, x: Tensor, name: str) -> Tensor:
    _check_tensor("mask", mask)
    if mask.dtype != torch.bool:
        raise TypeError(f"mask must be boolean (True keeps a pixel), but has dtype {mask.dtype}")
    if mask.device != x.device:
        raise ValueError(f"mask is on {mask.device}, but {name} is on {x.device}")
    # Not left to expand, whose error cannot be caught under torch.compile.
    sides, shape = mask.shape, x.shape
    if len(sides) > len(shape) or any(sides[-i] not in (1, shape[-i]) for i in range(1, len(sides) + 1)):
        raise ValueError(f"mask has shape {tuple(sides)}, which does not broadcast to {name}'s {tuple(shape)}")
    return mask.expand(shape)
