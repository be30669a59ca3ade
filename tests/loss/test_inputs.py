"""Dtypes, layouts, shapes, padding and masks."""

import itertools

import pytest
import torch

from fused_ssim import WeightedMultiWindowSSIM, ssim

from ..emulator import SMALL_GPU
from .oracle import assert_close, check_loss, differentiate
from .scenes import LAYOUTS, as_dtype, textured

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
@pytest.mark.parametrize("size", [11, 129])
def test_autocast_changes_nothing(device, dtype, size):
    """The larger window takes the reference."""
    x, y = textured((1, 1, 135, 135), device)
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


@pytest.mark.parametrize("layout", ["dense", "expanded", "step 2"])
@pytest.mark.parametrize("spatial", [(30, 40), (12, 13, 20)], ids=["images", "volumes"])
def test_a_range_for_each_image(backend, layout, spatial):
    ranges = LAYOUTS[layout](torch.tensor([1e-5, 3.0, 4095]).view(3, 1, 1, 1).to(backend)).view(3)
    x, y = (image * ranges.view(3, 1, *[1] * len(spatial)) for image in textured((3, 2, *spatial), backend))
    result = check_loss(x, y, needs=(True, True), window_sizes=(11,), data_range=ranges, l1_weight=1, reduction="none")
    criterion = WeightedMultiWindowSSIM(11, l1_weight=1)
    for i in range(3):
        assert abs(criterion(x[i : i + 1], y[i : i + 1], data_range=ranges[i].item()).cpu() - result.value[i]) <= 1e-6


def test_a_range_may_be_a_scalar_tensor_and_gets_no_gradient(device):
    x, y = (7 * image.requires_grad_() for image in textured((2, 1, 30, 40), device))
    found = differentiate(lambda a, b: ssim(a, b, data_range=b.max()), x, y, (True, True))
    assert_close(found, differentiate(lambda a, b: ssim(a, b, data_range=y.max().item()), x, y, (True, True)))
    assert ssim(x[0, 0], y[0, 0], data_range=torch.tensor(7)) == ssim(x[0, 0], y[0, 0], data_range=7)


@pytest.mark.emulator
def test_a_gpu_answers_a_bad_range_or_weight_with_nan(emulate):
    """It cannot raise an error without waiting for the device."""
    emulate("asan", SMALL_GPU)
    x, y = textured((4, 1, 22, 22))
    bad = torch.tensor([1, 0, -1, torch.nan])
    assert ssim(x, y, data_range=bad, reduction="none").isnan().tolist() == [False, True, True, True]
    weights = torch.tensor([1, 2, -1, torch.nan]).view(4, 1, 1, 1)
    assert ssim(x, y, mask=weights, reduction="none").isnan().tolist() == [False, True, True, True]
