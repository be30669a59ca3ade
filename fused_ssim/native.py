"""Calls the native module, which checks the tensors, plans the work and runs the kernels in one call."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .settings import Settings
from .torch_internals import current_stream_handle

_REINSTALL = "run `pip install .` in the checkout of fused_ssim"
try:
    import _fused_ssim
except ModuleNotFoundError as error:
    raise ImportError(f"fused_ssim's native module is not built: {_REINSTALL}") from error
if _fused_ssim.INTERFACE_VERSION != 4:
    raise ImportError(f"fused_ssim's native module is from another version: {_REINSTALL}")

HAS_CUDA: bool = bool(_fused_ssim.CUDA_VERSION) and torch.version.hip is None
MAX_WINDOW: int = _fused_ssim.MAX_WINDOW  # for images on a CPU
MAX_UNROLLED_WINDOW: int = _fused_ssim.MAX_UNROLLED_WINDOW  # for volumes, and on a GPU
DTYPES = torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.uint16, torch.float64

Needs = tuple[bool, bool]  # whether x and y get a gradient
Results = tuple[Any, Tensor | None, Tensor | None]  # the value, or None, and the gradients of x and y


def build_info() -> dict[str, Any]:
    """Describe this installation.

    Returns:
        A dict with `backends`, which lists "cpu" and perhaps "cuda"; `cpu_kernel`, the instruction set that runs here
        ("avx512", "avx2", "neon" or "baseline"); and the `cuda_version` and `cuda_architectures` of the build.
    """
    architectures = []
    for entry in _fused_ssim.CUDA_ARCHITECTURES.split():
        number = entry.removesuffix("-real")
        architectures += [f"sm_{number}"] if entry != number else [f"sm_{number}", f"compute_{number}"]
    return {
        "backends": ["cpu", "cuda"] if HAS_CUDA else ["cpu"],
        "cpu_kernel": _fused_ssim.CPU_KERNEL,
        "cuda_version": _fused_ssim.CUDA_VERSION or None,
        "cuda_architectures": architectures,
    }


@functools.lru_cache(maxsize=256)
def evaluator(settings: Settings) -> Any:
    """Return the native object that serves these settings, and keeps their plans."""
    return _fused_ssim.Evaluator(settings)


def _on_gpu(index: int, call: Callable[..., Any], *arguments: Any) -> Any:
    """The guard is torch's rather than a native one, since it goes back to an unused GPU without starting it."""
    if index == torch.cuda.current_device():
        return call(*arguments, current_stream_handle(index))
    with torch.cuda.device(index):
        return call(*arguments, current_stream_handle(index))


def run(
    x: Tensor,
    y: Tensor,
    mask: Tensor | None,
    ranges: Tensor | None,
    upstream: Tensor | None,
    needs: Needs,
    settings: Settings,
) -> Results:
    """Compute the value and the gradients that are needed, or raise a ValueError if the kernels cannot.

    The tensors have four or five dimensions. A map's gradients need `upstream`, and come without a value.
    """
    call = evaluator(settings).evaluate
    if x.is_cuda:
        return _on_gpu(x.get_device(), call, x, y, mask, ranges, upstream, *needs, 0)  # type: ignore[no-any-return]
    return call(x, y, mask, ranges, upstream, *needs, torch.get_num_threads(), 0)  # type: ignore[no-any-return]


def scale_in_place(gradient: Tensor, factor: Tensor) -> Tensor:
    """Multiply a gradient from `run` by a scalar, at no cost if that is 1."""
    if gradient.is_cuda and factor.device == gradient.device and factor.dtype == torch.float32:
        index = gradient.get_device()
        _on_gpu(index, _fused_ssim.cuda_scale, gradient, gradient.numel(), factor, index)
    elif factor.item() != 1:
        gradient.mul_(factor)
    return gradient
