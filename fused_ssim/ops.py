"""The kernels under autograd: a Function for eager calls, and an operator for compilers and tensor subclasses.

A mean's gradient is known up to a factor, so the forward pass computes it and the backward pass scales it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import native, reference
from .native import Gradients, Needs
from .settings import Settings

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def in_torch_func_transform() -> bool:
    return torch._C._are_functorch_transforms_active()


# Old versions of torch.compile cannot trace it. This is assume_constant_result, less the import of the compiler.
in_torch_func_transform._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_plain(tensor: Tensor) -> bool:
    """Whether its values simply lie at its address."""
    return type(tensor) in _PLAIN_TYPES and torch._C._has_storage(tensor) and not (tensor.is_meta or tensor.is_neg())


def _per_image(upstream: Tensor) -> Tensor:
    return upstream.reshape(upstream.shape + (1,) * (4 - upstream.ndim))


def _reference_gradients(ctx: Any, upstream: Tensor) -> Gradients:
    """Gradients that can themselves be differentiated."""
    x, y, mask = ctx.saved_tensors[:3]
    needs, create_graph = ctx.needs_input_grad[:2], torch.is_grad_enabled()
    with torch.enable_grad():
        x, y = x.view_as(x), y.view_as(y)  # so that each gets only its own part when one depends on the other
        value = reference.evaluate(x, y, mask, ctx.settings)
    wanted = [image for image, needed in zip((x, y), needs, strict=True) if needed]
    gradients = torch.autograd.grad(value, wanted, upstream, create_graph=create_graph)
    return gradients[0] if needs[0] else None, gradients[-1] if needs[1] else None


def _input_gradients(
    ctx: Any,
    upstream: Tensor,
    stored: Gradients | None,
    evaluate: Callable[..., tuple[Tensor, Gradients]],
    scale: Callable[[Tensor, Tensor], Tensor],
) -> Gradients:
    needs = ctx.needs_input_grad[:2]
    if ctx.settings.reduction == "map":
        return evaluate(*ctx.saved_tensors[:3], upstream, needs, ctx.settings)[1]
    x, y = stored or evaluate(*ctx.saved_tensors[:3], None, needs, ctx.settings)[1]
    return None if x is None else scale(x, upstream), None if y is None else scale(y, upstream)


def _scale_in_place(gradient: Tensor, upstream: Tensor) -> Tensor:
    return gradient.mul_(_per_image(upstream)) if upstream.ndim else native.scale_in_place(gradient, upstream)


def _forward_needs(needs: Needs, settings: Settings) -> Needs:
    """A map's gradients cannot be known before the backward pass."""
    return (False, False) if settings.reduction == "map" else needs


class FusedSSIM(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, mask: Tensor | None, settings: Settings) -> Tensor:
        needs = _forward_needs(ctx.needs_input_grad[:2], settings)
        value, ctx.stored = native.evaluate(x, y, mask, None, needs, settings)
        ctx.settings = settings
        ctx.save_for_backward(x, y, mask)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # The stored gradients are given away, so autograd need not copy them. A second backward computes them anew.
        stored, ctx.stored = ctx.stored, None
        if torch.is_grad_enabled() or not torch._C._has_storage(upstream):  # create_graph, or a batch of upstreams
            gradients = _reference_gradients(ctx, upstream)
        elif is_plain(upstream):
            gradients = _input_gradients(ctx, upstream, stored, native.evaluate, _scale_in_place)
        else:
            gradients = _input_gradients(ctx, upstream, stored, _call_operator, _scale)
        return *gradients, None, None


# Function.apply first serves torch.func, whose tensors never come this way, and takes 5 microseconds over it.
_apply: Callable[..., Tensor] = super(torch.autograd.Function, FusedSSIM).apply

# Exported programs store this schema, so it may only gain arguments with defaults.
torch.library.define(
    "fused_ssim::evaluate",
    "(Tensor x, Tensor y, Tensor? mask, Tensor? upstream, bool needs_x, bool needs_y, int[] window_sizes, "
    "float[] window_weights, float[] sigmas, float[] x_range, float[] y_range, float w_m, float w_s, float w_c, "
    "float k1, float k2, float l1_weight, str padding, str reduction, bool as_loss) -> (Tensor, Tensor, Tensor)",
    tags=(torch.Tag.needs_fixed_stride_order, torch.Tag.pt2_compliant_tag),
)


def _as_settings(fields: tuple[Any, ...]) -> Settings:
    return Settings(*[tuple(field) if isinstance(field, list) else field for field in fields])  # type: ignore[arg-type]


def _operator(
    x: Tensor, y: Tensor, mask: Tensor | None, upstream: Tensor | None, needs_x: bool, needs_y: bool, *fields: Any
) -> tuple[Tensor, ...]:
    value, gradients = native.evaluate(x, y, mask, upstream, (needs_x, needs_y), _as_settings(fields))
    return value, *[value.new_empty(0) if gradient is None else gradient for gradient in gradients]


def _fake_operator(
    x: Tensor, y: Tensor, mask: Tensor | None, upstream: Tensor | None, needs_x: bool, needs_y: bool, *fields: Any
) -> tuple[Tensor, ...]:
    shape = native.value_shape(x.shape, _as_settings(fields)) if upstream is None else (0,)
    value = x.new_empty(shape, dtype=torch.float32)
    images = (x, needs_x), (y, needs_y)
    return value, *[native.empty_gradient(image) if needed else value.new_empty(0) for image, needed in images]


def _call_operator(
    x: Tensor, y: Tensor, mask: Tensor | None, upstream: Tensor | None, needs: Needs, settings: Settings
) -> tuple[Tensor, Gradients]:
    value, gradient_x, gradient_y = torch.ops.fused_ssim.evaluate.default(x, y, mask, upstream, *needs, *settings)
    return value, (gradient_x if needs[0] else None, gradient_y if needs[1] else None)


def _scale(gradient: Tensor, upstream: Tensor) -> Tensor:
    return gradient * _per_image(upstream)


def _setup_operator_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.computed, ctx.settings = tuple(inputs[4:6]), _as_settings(inputs[6:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:3], *output[1:])


def _operator_backward(ctx: Any, upstream: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    needs = ctx.needs_input_grad[:2]
    if upstream is None:
        gradients: Gradients = (None, None)
    elif torch.is_grad_enabled():
        gradients = _reference_gradients(ctx, upstream)
    else:
        x, y = ctx.saved_tensors[3:]
        # An exported program may be asked for other gradients than those it was traced with.
        stored = (x if needs[0] else None, y if needs[1] else None) if ctx.computed == needs else None
        gradients = _input_gradients(ctx, upstream, stored, _call_operator, _scale)
    return *gradients, *[None] * (len(ctx.needs_input_grad) - 2)


torch.library.impl("fused_ssim::evaluate", ("cpu", "cuda") if native.HAS_CUDA else "cpu", _operator)
torch.library.register_fake("fused_ssim::evaluate", _fake_operator)
torch.library.register_autograd("fused_ssim::evaluate", _operator_backward, setup_context=_setup_operator_context)


def evaluate(x: Tensor, y: Tensor, mask: Tensor | None, settings: Settings) -> Tensor:
    """Runs the kernels on (N, C, H, W) tensors, straight from Python unless something must see the call."""
    needs = (x.requires_grad, y.requires_grad) if torch.is_grad_enabled() else (False, False)
    if (
        torch.compiler.is_compiling()
        or not (is_plain(x) and is_plain(y) and (mask is None or is_plain(mask)))
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    ):
        return _call_operator(x, y, mask, None, _forward_needs(needs, settings), settings)[0]
    if needs[0] or needs[1]:
        return _apply(x, y, mask, settings)
    return native.evaluate(x, y, mask, None, needs, settings)[0]
