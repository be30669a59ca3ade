"""ssim_map and ms_ssim."""

import math

import pytest
import pytorch_msssim
import torch

from fused_ssim import ms_ssim, ssim, ssim_map

from . import oracle
from .oracle import assert_close, differentiate
from .scenes import LAYOUTS, as_dtype, textured


@pytest.mark.parametrize("padding", ["valid", "same", "reflect"])
@pytest.mark.parametrize(("size", "layout"), [(4, "dense"), (11, "transposed"), (22, "channels last")])
@pytest.mark.parametrize("needs", [(False, True), (True, True)])
def test_map_and_its_gradients(backend, padding, size, layout, needs):
    x, y = textured((2, 2, 33, 70), backend)
    found = differentiate(lambda a, b: ssim_map(a, b, size, padding=padding), LAYOUTS[layout](x), y, needs)
    exact = differentiate(
        lambda a, b: oracle.scores(a, b, size, padding=padding), x.cpu().double(), y.cpu().double(), needs
    )
    assert_close(found, exact, value_error=1e-5)


def test_map_of_a_sum_has_a_broadcast_upstream(backend):
    x, y = textured((1, 2, 20, 30), backend)
    found = differentiate(lambda a, b: ssim_map(a, b).sum() / 400, x, y, (True, False))
    assert_close(found, differentiate(ssim, x, y, (True, False)))


@pytest.mark.parametrize("size", [3, 4, 5, 6, 10, 11, 22])
def test_nan_spoils_only_the_windows_that_hold_it(backend, size):
    x, y = textured((1, 1, 70, 90), backend)
    mask = torch.rand(x.shape) > 0.2 / size**2
    spoiled = ssim_map(x.where(mask.to(backend), math.nan), y, size).isnan()
    assert torch.equal(spoiled.cpu(), oracle.touched(mask, size, "valid"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_masked_map_is_nan_where_dropped(backend, dtype):
    x, y = (image.to(dtype) for image in textured((1, 1, 40, 50), backend))
    mask = torch.rand(40, 50, device=backend) > 0.003
    found = differentiate(lambda a, b: ssim_map(a, b, mask=mask).nanmean(), x, y, (True, True))
    assert_close(found, differentiate(lambda a, b: ssim(a, b, mask=mask), x, y, (True, True)))


def peer_ms_ssim(x, y):
    taps = torch.softmax(-((torch.arange(11.0, dtype=torch.float64) - 5) ** 2) / 4.5, 0)  # its own are float32
    return pytorch_msssim.ms_ssim(x, y, 1, size_average=False, win=taps.repeat(x.shape[1], 1, 1, 1))


def test_ms_ssim_is_pytorch_msssims(backend):
    x, y = textured((2, 2, 176, 192), backend)
    found = differentiate(lambda a, b: ms_ssim(a, b, reduction="none"), x, y, (True, True))
    assert_close(found, differentiate(peer_ms_ssim, x.cpu().double(), y.cpu().double(), (True, True)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.uint8, torch.uint16])
def test_ms_ssim_of_other_dtypes(device, dtype):
    x, y = textured((1, 1, 176, 176), device)
    y = as_dtype(y, dtype)
    wanted = peer_ms_ssim(x.cpu().double(), oracle.to_unit_range(y.cpu().double(), dtype, None))
    assert abs(ms_ssim(x[0, 0], y[0, 0]).cpu() - wanted) <= 1e-6


def test_ms_ssim_drops_an_odd_row_when_it_halves(device):
    x, y = textured((1, 1, 41, 43), device)
    halves = [image[..., :40, :42].reshape(20, 2, 21, 2).mean((1, 3)) for image in (x, y)]
    wanted = ssim(x, y, w_m=0) ** 0.3 * ssim(*halves) ** 0.7
    assert abs(ms_ssim(x, y, scale_weights=(0.3, 0.7)) - wanted) <= 1e-6


def test_ms_ssim_has_a_finite_gradient_at_zero(device):
    x, y = textured((2, 1, 176, 176), device)
    y[0] = 1 - x[0]
    result = differentiate(lambda a, b: ms_ssim(a, b, reduction="none"), x, y, (True, True))
    assert result.value[0] == 0
    assert all(gradient.isfinite().all() and gradient[1].any() for gradient in result.gradients)


def test_ms_ssim_keeps_a_nan(device):
    x, y = textured((1, 1, 176, 176), device)
    x[0, 0, 5, 5] = math.nan
    assert ms_ssim(x, y).isnan()
