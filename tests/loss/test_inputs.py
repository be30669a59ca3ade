"""Dtypes, layouts, shapes, padding and masks."""

import itertools
import math
import random

import pytest
import torch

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


@pytest.mark.parametrize("first_seed", range(0, 80, 20))
def test_any_problem_matches_float64(backend, first_seed):
    """Drawn from plain seeds, since Hypothesis' examples depend on which modules are loaded."""
    for seed in range(first_seed, first_seed + 20):
        check_random_problem(seed, backend)


def check_random_problem(seed, device):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    sizes = tuple(rng.randint(3, 33) for _ in range(rng.randint(1, 3)))
    padding = rng.choice(["valid", "same", "reflect"])
    least = {"valid": max(sizes), "same": 2, "reflect": max(sizes) // 2 + 1}[padding]
    shape = rng.randint(1, 2), rng.randint(1, 3), rng.randint(least, 45), rng.randint(least, 120)
    x, y = (
        rng.choice([*LAYOUTS.values()])(as_dtype(image, rng.choice(DTYPES)).to(device)) for image in textured(shape)
    )
    mask_shape = rng.choice([None, shape, shape[2:], (shape[0], 1, *shape[2:]), (shape[1], 1, shape[3])])
    mask = mask_shape and (torch.rand(mask_shape) > rng.choice([0.001, 0.02])).to(device)
    needs = [need and image.is_floating_point() for need, image in zip(rng.choice(NEEDS), (x, y), strict=True)]
    factors = rng.choice([{}, {name: rng.choice([1, 0.5, 20]) for name in ("w_m", "w_s", "w_c")}])
    check_loss(
        x,
        y,
        mask,
        needs,
        gradient_error=1e-4 if factors else 1e-5,
        window_sizes=sizes,
        window_weights=tuple(rng.choice([0.3, 1.0]) for _ in sizes),
        window=rng.choice(["gaussian", "uniform"]),
        padding=padding,
        reduction=rng.choice(["mean", "none"]),
        l1_weight=rng.choice([0, 0.8]),
        **factors,
    )
