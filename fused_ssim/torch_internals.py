"""The private names of torch that this package uses. Each has no public counterpart, or a much slower one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _in_torch_func_transform() -> bool:
    return torch._C._are_functorch_transforms_active()


# Old versions of torch.compile cannot trace it. This is assume_constant_result, less the import of the compiler.
_in_torch_func_transform._dynamo_marked_constant = True  # type: ignore[attr-defined]


def wants_more_than_backward() -> bool:
    """Return whether a torch.func transform or forward-mode differentiation is active."""
    return _in_torch_func_transform() or forward_ad._current_level >= 0


def has_dispatch_mode() -> bool:
    """Return whether something, such as a tracer of fake tensors, must see every operator."""
    return torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()


def has_storage(tensor: Tensor) -> bool:
    """Return False for the wrappers that torch.func and batched gradients put around tensors."""
    return torch._C._has_storage(tensor)


def current_stream_handle(device_index: int) -> int:
    """Return `torch.cuda.current_stream(device_index).cuda_stream`, without building a Stream object."""
    return torch._C._cuda_getCurrentRawStream(device_index)


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Return `function.apply` without its wrapper, which serves torch.func and takes 5 microseconds."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc,no-any-return]
