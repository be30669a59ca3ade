"""Calls the native module. This is the only file that handles addresses, and it vouches for them."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .settings import Settings
from .windows import make_window

_REINSTALL = "run `pip install .` in the checkout of fused_ssim"
try:
    import _fused_ssim
except ModuleNotFoundError as error:
    raise ImportError(f"fused_ssim's native module is not built: {_REINSTALL}") from error
if _fused_ssim.INTERFACE_VERSION != 2:
    raise ImportError(f"fused_ssim's native module is from another version: {_REINSTALL}")

MAX_CPU_WINDOW: int = _fused_ssim.MAX_CPU_WINDOW
MAX_CUDA_WINDOW: int = _fused_ssim.MAX_CUDA_WINDOW
HAS_CUDA: bool = bool(_fused_ssim.CUDA_VERSION) and torch.version.hip is None
DTYPES = {getattr(torch, name): dtype for name, dtype in _fused_ssim.Dtype.__members__.items()}

Needs = tuple[bool, bool]  # whether x and y get a gradient
Gradients = tuple[Tensor | None, Tensor | None]
Layout = tuple[torch.Size, tuple[int, ...], torch.dtype, torch.device]


def build_info() -> dict[str, Any]:
    """The back ends in this installation, and the CUDA version and architectures that it was compiled for."""
    architectures = []
    for entry in _fused_ssim.CUDA_ARCHITECTURES.split():
        number = entry.removesuffix("-real")
        architectures += [f"sm_{number}"] if entry != number else [f"sm_{number}", f"compute_{number}"]
    return {
        "backends": ["cpu", "cuda"] if HAS_CUDA else ["cpu"],
        "cuda_version": _fused_ssim.CUDA_VERSION or None,
        "cuda_architectures": architectures,
    }


def value_shape(shape: torch.Size, settings: Settings) -> tuple[int, ...]:
    if settings.reduction != "map":
        return tuple(shape[: ("batch", "image", "plane").index(settings.reduction)])
    lost = settings.window_sizes[0] - 1 if settings.padding == "valid" else 0
    return shape[0], shape[1], shape[2] - lost, shape[3] - lost


def empty_gradient(image: Tensor) -> Tensor:
    """In float32, since a half-precision gradient would underflow before the loss is scaled."""
    return torch.empty_like(image, dtype=torch.float32)


class _Plan(NamedTuple):
    run: Callable[..., None]
    value_shape: tuple[int, ...]
    workspace_length: int  # in float32
    extents: tuple[int, ...]  # how many elements x, y, the mask and the upstream gradient each span


def _layout(tensor: Tensor) -> Layout:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device


def _extent(layout: Layout | None) -> int:
    return 0 if layout is None else 1 + sum((n - 1) * stride for n, stride in zip(*layout[:2], strict=True))


def _dense_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


@functools.lru_cache(maxsize=1024)
def _plan(
    x: Layout,
    y: Layout,
    mask: Layout | None,
    upstream: Layout | None,
    gradient_strides: tuple[tuple[int, ...], ...],
    settings: Settings,
    threads: int,
) -> _Plan:
    shape, _, _, device = x
    if len(shape) != 4 or device.type not in ("cpu", "cuda"):
        raise ValueError(f"x must have four dimensions and be on a CPU or GPU, but is {x}")
    if (upstream is not None) != (settings.reduction == "map" and bool(gradient_strides)):
        raise ValueError("upstream must be given for the gradients of a map, and only then")
    result_shape = value_shape(shape, settings)
    for name, layout, wanted_shape, dtypes in (
        ("x", x, shape, DTYPES),
        ("y", y, shape, DTYPES),
        ("mask", mask, shape, [torch.bool]),
        ("upstream", upstream, result_shape, [torch.float32]),
    ):
        if layout and (layout[0] != wanted_shape or layout[2] not in dtypes or layout[3] != device):
            raise ValueError(
                f"{name} must have shape {wanted_shape}, a dtype in {[*dtypes]} and be on {device}: {layout}"
            )

    windows = zip(settings.window_sizes, settings.sigmas, settings.window_weights, strict=True)
    problem = _fused_ssim.Problem(
        shape=shape,
        x=_fused_ssim.Input(DTYPES[x[2]], x[1], *settings.x_range),
        y=_fused_ssim.Input(DTYPES[y[2]], y[1], *settings.y_range),
        mask=mask and mask[1],
        map=None if settings.reduction != "map" else upstream[1] if upstream else _dense_strides(result_shape),
        gradients=gradient_strides,
        windows=[_fused_ssim.Window(*make_window(size, sigma), weight) for size, sigma, weight in windows],
        w_m=settings.w_m,
        w_s=settings.w_s,
        w_c=settings.w_c,
        k1=settings.k1,
        k2=settings.k2,
        l1_weight=settings.l1_weight,
        padding=getattr(_fused_ssim.Padding, settings.padding),
        reduction=getattr(_fused_ssim.Reduction, settings.reduction),
        as_loss=settings.as_loss,
    )
    if device.type == "cuda":
        plan = _on_device(device.index, _fused_ssim.cuda_plan, problem, device.index)
    else:
        plan = _fused_ssim.cpu_plan(problem, threads)
    extents = tuple(map(_extent, (x, y, mask, upstream)))
    return _Plan(plan.run, (0,) if upstream else result_shape, plan.workspace_bytes // 4, extents)


def _on_device(index: int, call: Callable[..., Any], *arguments: Any) -> Any:
    """torch's guard rather than a native one, since it goes back to an unused GPU without starting a context there."""
    if index == torch._C._cuda_getDevice():
        return call(*arguments)
    with torch.cuda.device(index):
        return call(*arguments)


def _address(tensor: Tensor, extent: int) -> int:
    """A tensor keeps its shape when its storage is shrunk or freed, as sharded training does."""
    address = tensor.data_ptr()
    if not address or tensor.untyped_storage().nbytes() < (tensor.storage_offset() + extent) * tensor.itemsize:
        raise ValueError(f"an input of shape {tuple(tensor.shape)} has a storage too small for it: was it freed?")
    return address


def evaluate(
    x: Tensor, y: Tensor, mask: Tensor | None, upstream: Tensor | None, needs: Needs, settings: Settings
) -> tuple[Tensor, Gradients]:
    """The value and its float32 gradients. A map's gradients need `upstream`, and come with an empty value."""
    if needs[1] and not needs[0]:  # SSIM is symmetric, so one kernel serves either input
        swapped = settings._replace(x_range=settings.y_range, y_range=settings.x_range)
        value, (gradient, _) = evaluate(y, x, mask, upstream, (True, False), swapped)
        return value, (None, gradient)

    gradient_x = gradient_y = None
    gradient_strides: tuple[tuple[int, ...], ...] = ()
    if needs[0]:
        gradient_x = empty_gradient(x)
        gradient_strides = (gradient_x.stride(),)
    if needs[1]:
        gradient_y = empty_gradient(y)
        gradient_strides += (gradient_y.stride(),)
    on_gpu = x.is_cuda
    run, shape, workspace_length, extents = _plan(
        _layout(x),
        _layout(y),
        None if mask is None else _layout(mask),
        None if upstream is None else _layout(upstream),
        gradient_strides,
        settings,
        0 if on_gpu else torch.get_num_threads(),
    )
    value = x.new_empty(shape, dtype=torch.float32)
    workspace = value.new_empty(workspace_length)
    addresses = (
        _address(x, extents[0]),
        _address(y, extents[1]),
        0 if mask is None else _address(mask, extents[2]),
        0 if upstream is None else _address(upstream, extents[3]),
        value.data_ptr(),
        0 if gradient_x is None else gradient_x.data_ptr(),
        0 if gradient_y is None else gradient_y.data_ptr(),
        workspace.data_ptr(),
    )
    if on_gpu:
        index = x.get_device()
        _on_device(index, run, *addresses, torch._C._cuda_getCurrentRawStream(index))
    else:
        run(*addresses, 0)
    return value, (gradient_x, gradient_y)


def scale_in_place(gradient: Tensor, factor: Tensor) -> Tensor:
    """Multiplies a gradient from `evaluate` by a float32 scalar, at no cost if that is 1."""
    if gradient.is_cuda and factor.device == gradient.device and factor.dtype == torch.float32:
        index = gradient.get_device()
        arguments = gradient.data_ptr(), gradient.numel(), _address(factor, 1), index
        _on_device(index, _fused_ssim.cuda_scale, *arguments, torch._C._cuda_getCurrentRawStream(index))
    elif factor.item() != 1:
        gradient.mul_(factor)
    return gradient
