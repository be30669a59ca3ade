"""The kernels under autograd: a Function for eager calls, and an operator for compilers and tensor subclasses.

A mean's gradient is known up to a factor, so the forward pass computes it and the backward pass scales it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import native, reference
from .native import Needs, Results
from .settings import Settings
from .torch_internals import direct_apply, has_dispatch_mode, has_storage

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
Gradients = Sequence[Tensor | None]  # of x and y


def _is_plain(tensor: Tensor | None) -> bool:
    """Return whether the tensor's values simply lie at its address."""
    if tensor is None:
        return True
    return type(tensor) in PLAIN_TYPES and has_storage(tensor) and not (tensor.is_meta or tensor.is_neg())


def _broadcast(upstream: Tensor, gradient: Tensor) -> Tensor:
    return upstream.reshape(upstream.shape + (1,) * (gradient.ndim - upstream.ndim))


def _scale(gradient: Tensor, upstream: Tensor) -> Tensor:
    return gradient * _broadcast(upstream, gradient)


def _scale_in_place(gradient: Tensor, upstream: Tensor) -> Tensor:
    return gradient.mul_(_broadcast(upstream, gradient)) if upstream.ndim else native.scale_in_place(gradient, upstream)


def _reference_gradients(ctx: Any, upstream: Tensor) -> Gradients:
    """Return gradients that can themselves be differentiated."""
    x, y, mask, ranges = ctx.saved_tensors[:4]
    needs, create_graph = ctx.needs_input_grad[:2], torch.is_grad_enabled()
    with torch.enable_grad():
        x, y = x.view_as(x), y.view_as(y)  # so that each gets only its own part when one depends on the other
        value = reference.compute(x, y, mask, ranges, ctx.settings)
    wanted = [image for image, needed in zip((x, y), needs, strict=True) if needed]
    gradients = torch.autograd.grad(value, wanted, upstream, create_graph=create_graph)
    return gradients[0] if needs[0] else None, gradients[-1] if needs[1] else None


def _kernel_gradients(
    ctx: Any,
    upstream: Tensor,
    stored: Gradients | None,
    run: Callable[..., Results],
    scale: Callable[[Tensor, Tensor], Tensor],
) -> Gradients:
    if ctx.settings.reduction == "map":
        return run(*ctx.saved_tensors[:4], upstream, ctx.needs_input_grad[:2], ctx.settings)[1:]
    x, y = stored or run(*ctx.saved_tensors[:4], None, ctx.needs_input_grad[:2], ctx.settings)[1:]
    return None if x is None else scale(x, upstream), None if y is None else scale(y, upstream)


def _forward_needs(needs: Needs, settings: Settings) -> Needs:
    """A map's gradients cannot be known before the backward pass."""
    return (False, False) if settings.reduction == "map" else needs


class FusedSSIM(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, y: Tensor, mask: Tensor | None, ranges: Tensor | None, settings: Settings
    ) -> Tensor:
        needs = _forward_needs(ctx.needs_input_grad[:2], settings)
        value, gradient_x, gradient_y = native.run(x, y, mask, ranges, None, needs, settings)
        ctx.stored, ctx.settings = (gradient_x, gradient_y), settings
        ctx.save_for_backward(x, y, mask, ranges)
        return value  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # The stored gradients are given away, so autograd need not copy them. A second backward computes them anew.
        stored, ctx.stored = ctx.stored, None
        if torch.is_grad_enabled() or not has_storage(upstream):  # create_graph, or a batch of upstreams
            x, y = _reference_gradients(ctx, upstream)
        elif type(upstream) is Tensor and not upstream.is_neg():
            x, y = _kernel_gradients(ctx, upstream, stored, native.run, _scale_in_place)
        else:
            x, y = _kernel_gradients(ctx, upstream, stored, _run_operator, _scale)
        return x, y, None, None, None


_apply: Callable[..., Tensor] = direct_apply(FusedSSIM)

# Exported programs store this schema, so it may only gain arguments with defaults. A schema has no records, so the
# fields of Settings stand in it one by one.
torch.library.define(
    "fused_ssim::evaluate",
    "(Tensor x, Tensor y, Tensor? mask, Tensor? upstream, bool needs_x, bool needs_y, int[] window_sizes, "
    "float[] window_weights, float[] sigmas, float[] x_range, float[] y_range, float w_m, float w_s, float w_c, "
    "float k1, float k2, float l1_weight, str padding, str reduction, bool as_loss, int spatial_dims=2, "
    "float[]? scale_weights=None, Tensor? ranges=None, int[]? depth_sizes=None) -> (Tensor, Tensor, Tensor)",
    tags=(torch.Tag.needs_fixed_stride_order, torch.Tag.pt2_compliant_tag),
)
_RANGES_AT = Settings._fields.index("depth_sizes")  # the place of `ranges` among those fields


def _settings_and_ranges(arguments: Sequence[Any]) -> tuple[Settings, Tensor | None]:
    """Read the operator's arguments from `window_sizes` on. Those at the end that have their default may be missing."""
    fields: list[Any] = [tuple(field) if isinstance(field, list) else field for field in arguments]
    ranges = fields.pop(_RANGES_AT) if len(fields) > _RANGES_AT else None
    return Settings(*fields), ranges


def _operator(
    x: Tensor, y: Tensor, mask: Tensor | None, upstream: Tensor | None, needs_x: bool, needs_y: bool, *arguments: Any
) -> tuple[Tensor, ...]:
    settings, ranges = _settings_and_ranges(arguments)
    results = native.run(x, y, mask, ranges, upstream, (needs_x, needs_y), settings)
    dtype = reference.result_dtype(x, y)
    return tuple(torch.empty(0, dtype=dtype, device=x.device) if result is None else result for result in results)


def _value_shape(shape: torch.Size, settings: Settings) -> tuple[int, ...]:
    if settings.reduction != "map":
        return tuple(shape[: ("batch", "image", "plane").index(settings.reduction)])
    if settings.padding != "valid":
        return tuple(shape)
    return *shape[:2], *[side - size + 1 for side, size in zip(shape[2:], settings.largest_sides(), strict=False)]


def _fake_operator(
    x: Tensor, y: Tensor, mask: Tensor | None, upstream: Tensor | None, needs_x: bool, needs_y: bool, *arguments: Any
) -> tuple[Tensor, ...]:
    shape = _value_shape(x.shape, _settings_and_ranges(arguments)[0]) if upstream is None else (0,)
    value = x.new_empty(shape, dtype=reference.result_dtype(x, y))
    images = (x, needs_x), (y, needs_y)
    return value, *[
        torch.empty_like(image, dtype=value.dtype) if needed else value.new_empty((0,)) for image, needed in images
    ]


def _run_operator(
    x: Tensor,
    y: Tensor,
    mask: Tensor | None,
    ranges: Tensor | None,
    upstream: Tensor | None,
    needs: Needs,
    settings: Settings,
) -> Results:
    operator = torch.ops.fused_ssim.evaluate.default
    value, gradient_x, gradient_y = operator(
        x, y, mask, upstream, *needs, *settings[:_RANGES_AT], ranges, *settings[_RANGES_AT:]
    )
    return value, gradient_x if needs[0] else None, gradient_y if needs[1] else None


def _setup_operator_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.computed = tuple(inputs[4:6])
    ctx.settings, ranges = _settings_and_ranges(inputs[6:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:3], ranges, *output[1:])


def _operator_backward(ctx: Any, upstream: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    needs = ctx.needs_input_grad[:2]
    if upstream is None:
        gradients: Gradients = (None, None)
    elif torch.is_grad_enabled():
        gradients = _reference_gradients(ctx, upstream)
    else:
        x, y = ctx.saved_tensors[4:]
        # An exported program may be asked for other gradients than those it was traced with.
        stored = (x if needs[0] else None, y if needs[1] else None) if ctx.computed == needs else None
        gradients = _kernel_gradients(ctx, upstream, stored, _run_operator, _scale)
    return *gradients, *[None] * (len(ctx.needs_input_grad) - 2)


torch.library.impl("fused_ssim::evaluate", ("cpu", "cuda") if native.HAS_CUDA else "cpu", _operator)
torch.library.register_fake("fused_ssim::evaluate", _fake_operator)
torch.library.register_autograd("fused_ssim::evaluate", _operator_backward, setup_context=_setup_operator_context)


def is_observed() -> bool:
    """Return whether a compiler or a tracer must see the call as an operator."""
    return torch.compiler.is_compiling() or has_dispatch_mode()


def call_directly(x: Tensor, y: Tensor, mask: Tensor | None, ranges: Tensor | None, settings: Settings) -> Tensor:
    """Run the kernels on plain tensors of four or five dimensions, without going through torch's dispatcher."""
    if (x.requires_grad or y.requires_grad) and torch.is_grad_enabled():
        return _apply(x, y, mask, ranges, settings)
    return native.run(x, y, mask, ranges, None, (False, False), settings)[0]  # type: ignore[no-any-return]


def call_kernels(x: Tensor, y: Tensor, mask: Tensor | None, ranges: Tensor | None, settings: Settings) -> Tensor:
    """Run the kernels on any tensors of four or five dimensions."""
    if not is_observed() and _is_plain(x) and _is_plain(y) and _is_plain(mask) and _is_plain(ranges):
        return call_directly(x, y, mask, ranges, settings)
    needs = (x.requires_grad, y.requires_grad) if torch.is_grad_enabled() else (False, False)
    return _run_operator(x, y, mask, ranges, None, _forward_needs(needs, settings), settings)[0]  # type: ignore[no-any-return]
