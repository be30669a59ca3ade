"""Dtypes, layouts, shapes, padding and masks."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fused_ssim import WeightedMultiWindowSSIM, ssim

from .oracle import check_loss, differentiate
from .scenes import LAYOUTS, NEEDS, as_dtype, textured

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.uint16]


@pytest.mark.parametrize(("x_dtype", "y_dtype"), list(itertools.product(DTYPES, DTYPES)), ids=str)
def test_dtypes_mix_freely(backend, x_dtype, y_dtype):
    x, y = textured((1, 1, 20, 37), backend)
    needs = x_dtype.is_floating_point, y_dtype.is_floating_point
    result = check_loss(as_dtype(x, x_dtype), as_dtype(y, y_dtype), needs=needs, window_sizes=(11,), l1_weight=1)
    assert result.value.dtype == torch.float32


def test_float16_holding_bytes(backend):
    check_loss(*((255 * image).half() for image in textured((1, 1, 30, 40), backend)), data_range=255)


def test_every_float16_is_read_exactly(backend):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int32).to(torch.int16).view(torch.float16).to(backend)
    x = values[values.isfinite()].sort().values.view(62, 1, 32, 32)
    criterion = WeightedMultiWindowSSIM(3, l1_weight=1, reduction="none")
    assert not criterion(x, x.float()).any()
    assert (
        criterion(values[~values.isfinite()][::1023].view(-1, 1, 1, 1).expand(-1, 1, 3, 3), x[:3, :, :3, :3])
        .isnan()
        .all()
    )


@pytest.mark.parametrize(("dtype", "data_range"), [(torch.int16, None), (torch.int64, 100), (torch.bool, None)])
def test_other_dtypes_are_converted(device, dtype, data_range):
    x, y = (torch.randint(0, 100, (2, 30, 30), device=device) * (torch.rand(2, 30, 30, device=device) > 0.5)).to(dtype)
    ends = (-32768, 32767) if dtype == torch.int16 else data_range
    assert ssim(x, y, data_range=data_range) == ssim(x.float(), y.float(), data_range=ends)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("size", [11, 35])
def test_autocast_changes_nothing(device, dtype, size):
    x, y = textured((1, 1, 40, 40), device)
    criterion = WeightedMultiWindowSSIM(size)
    with torch.autocast(device, dtype):
        inside = differentiate(criterion, x, y, (True, False))
    outside = differentiate(criterion, x, y, (True, False))
    assert torch.equal(inside.value, outside.value)
    assert torch.equal(inside.gradients[0], outside.gradients[0])


def test_float16_gradients_survive_loss_scaling(device):
    x, y = (image.expand(8, -1, -1, -1) for image in textured((1, 3, 1080, 1920), device))
    criterion, scaler = WeightedMultiWindowSSIM(11), torch.amp.GradScaler(device)
    half, full = x.half().requires_grad_(), x.half().float().requires_grad_()
    for prediction in half, full:
        scaler.scale(criterion(prediction, y)).backward()
    assert (half.grad - full.grad).norm() <= 3e-4 * full.grad.norm()  # float16 rounds by up to 4.9e-4
    assert ((full.grad / scaler.get_scale()).half() == 0).float().mean() > 0.3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_either_argument(backend, layout):
    x, y = textured((2, 3, 24, 29), backend)
    check_loss(LAYOUTS[layout](x), y, needs=(True, True))
    check_loss(x, LAYOUTS[layout](y), needs=(False, True))


def test_lazily_negated_tensor(device):
    x, y = textured((1, 1, 20, 20), device)
    lazy = torch.complex(x, -x).conj().imag
    assert lazy.is_neg()
    assert ssim(lazy, y) == ssim(x, y)


@pytest.mark.parametrize("shape", [(30, 40), (3, 30, 40)])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_one_image_needs_no_batch(device, shape, reduction):
    x, y = textured(shape, device)
    mask = torch.rand(30, 40, device=device) > 0.003
    batched = check_loss(x.view(1, -1, 30, 40), y.view(1, -1, 30, 40), mask)
    criterion = WeightedMultiWindowSSIM(reduction=reduction)
    alone = differentiate(lambda a, b: criterion(a, b, mask), x, y, (True, False))
    assert torch.equal(alone.value, batched.value)
    assert torch.equal(alone.gradients[0], batched.gradients[0].view(shape))


@pytest.mark.parametrize("sizes", [(3,), (5, 8), (11, 22)])
def test_a_rectangular_mask_is_a_crop(backend, sizes):
    x, y = textured((2, 1, 45, 70), backend)
    inside = (..., slice(9, 40), slice(9, 61))
    mask = torch.zeros(45, 70, dtype=torch.bool, device=backend)
    mask[inside] = True
    keywords = {"needs": (True, True), "window_sizes": sizes, "l1_weight": 0.5}
    crop = check_loss(x[inside], y[inside], **keywords)
    masked = check_loss(x.where(mask, math.nan), y.where(mask, math.inf), mask, **keywords)
    assert abs(masked.value - crop.value) <= 1e-6
    for gradient in masked.gradients:
        assert not gradient[..., ~mask.cpu()].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_mask_that_leaves_no_window(backend, dtype):
    x, y = (image.to(dtype) for image in textured((2, 1, 30, 30), backend))
    mask = torch.tensor([False, True], device=backend).view(2, 1, 1, 1)
    result = check_loss(x, y, mask, reduction="none", l1_weight=1, k2=0.0001)
    assert result.value[0] == 0
    assert not result.gradients[0][0].any()
    assert ssim(x, y, mask=mask, reduction="none").isnan().tolist() == [True, False]
    assert abs(ssim(x, y, mask=mask) - ssim(x[1], y[1])) <= 1e-6


@st.composite
def problems(draw):
    sizes = tuple(draw(st.lists(st.integers(3, 33), min_size=1, max_size=3)))
    padding = draw(st.sampled_from(["valid", "same", "reflect"]))
    least = {"valid": max(sizes), "same": 2, "reflect": max(sizes) // 2 + 1}[padding]
    shape = (
        draw(st.integers(1, 2)),
        draw(st.integers(1, 3)),
        draw(st.integers(least, 45)),
        draw(st.integers(least, 120)),
    )
    torch.manual_seed(draw(st.integers(0, 1000)))
    images = [as_dtype(image, draw(st.sampled_from(DTYPES))) for image in textured(shape)]
    layouts = [LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))] for _ in images]
    mask_shape = draw(st.sampled_from([None, shape, shape[2:], (shape[0], 1, *shape[2:]), (shape[1], 1, shape[3])]))
    mask = mask_shape and torch.rand(mask_shape) > draw(st.sampled_from([0.001, 0.02]))
    factor = st.sampled_from([1, 0.5, 20])
    keywords = {
        "needs": [
            need and image.is_floating_point() for need, image in zip(draw(st.sampled_from(NEEDS)), images, strict=True)
        ],
        "window_sizes": sizes,
        "window_weights": tuple(draw(st.sampled_from([0.3, 1.0])) for _ in sizes),
        "window": draw(st.sampled_from(["gaussian", "uniform"])),
        "padding": padding,
        "reduction": draw(st.sampled_from(["mean", "none"])),
        "l1_weight": draw(st.sampled_from([0, 0.8])),
        **draw(st.sampled_from([{}, {"w_m": draw(factor), "w_s": draw(factor), "w_c": draw(factor)}])),
    }
    return images, layouts, mask, keywords


@settings(max_examples=80)
@given(problem=problems())
def test_any_problem_matches_float64(backend, problem):
    images, layouts, mask, keywords = problem
    x, y = (layout(image.to(backend)) for image, layout in zip(images, layouts, strict=True))
    mask = None if mask is None else mask.to(backend)
    check_loss(x, y, mask, gradient_error=1e-4 if "w_m" in keywords else 1e-5, **keywords)
