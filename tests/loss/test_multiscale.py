"""ms_ssim."""

import math

import pytest
import pytorch_msssim
import torch
from skimage import data

from fused_ssim import ms_ssim, reference, ssim
from fused_ssim.settings import Keywords, resolve

from . import oracle
from .oracle import assert_close, differentiate
from .scenes import LAYOUTS, NEEDS, as_dtype, textured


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


def test_ms_ssim_of_a_negative_is_near_zero_and_has_a_gradient(device):
    x, y = textured((2, 1, 176, 176), device)
    y[0] = 1 - x[0]
    result = differentiate(lambda a, b: ms_ssim(a, b, reduction="none"), x, y, (True, True))
    assert 0 < result.value[0] < 1e-3
    assert all(gradient.isfinite().all() and gradient[0].any() and gradient[1].any() for gradient in result.gradients)


def test_ms_ssim_of_volumes(backend):
    x, y = textured((1, 2, 22, 24, 26), backend)
    weights = (0.4, 0.6)
    found = differentiate(lambda a, b: ms_ssim(a, b, scale_weights=weights), x, y, (True, False))

    def exact(a, b):
        halves = [torch.nn.functional.avg_pool3d(image, 2) for image in (a, b)]
        fine, coarse = oracle.scores(a, b, 11, w_m=0), oracle.scores(*halves, 11)
        return (fine.mean((2, 3, 4)) ** weights[0] * coarse.mean((2, 3, 4)) ** weights[1]).mean()

    assert_close(found, differentiate(exact, x.cpu().double(), y.cpu().double(), (True, False)))


@pytest.mark.parametrize("needs", NEEDS)
@pytest.mark.parametrize(("shape", "layout"), [((2, 3, 27, 45), "channels last"), ((2, 1, 13, 15, 19), "transposed")])
def test_the_kernels_agree_with_the_reference_on_odd_sides_and_small_factors(backend, needs, shape, layout):
    x, y = textured(shape, backend)
    y[0] = 1 - y[0]
    given = {"window_sizes": 3, "scale_weights": (0.2, 0.3, 0.5), "reduction": "none"}
    ranges = torch.tensor([1.0, 2.0], device=backend)
    found = differentiate(lambda a, b: ms_ssim(a, b, data_range=ranges, **given), LAYOUTS[layout](x), y, needs)
    settings = resolve(Keywords(**given, result="multiscale"), 1.0, x.dtype, y.dtype, x.ndim)
    ranges = ranges.view(2, *[1] * (x.ndim - 1))
    assert_close(found, differentiate(lambda a, b: reference.compute(a, b, None, ranges, settings), x, y, needs))
    assert found.value[0] < 0.01 < found.value[1]


def test_ms_ssim_trains_from_noise(device):
    target = torch.from_numpy(data.camera()[100:292, 150:342]).to(device)[None, None] / 255
    for _ in range(20):
        image = torch.rand_like(target).requires_grad_()
        assert torch.autograd.grad(ms_ssim(image, torch.rand_like(target)), image)[0].norm() > 0
    image = (1 - target + 0.1 * torch.randn_like(target)).requires_grad_()
    optimiser = torch.optim.Adam([image], 0.02, maximize=True)
    for _ in range(300):
        optimiser.zero_grad()
        ms_ssim(image, target).backward()
        optimiser.step()
    assert ms_ssim(image, target) > 0.95


def test_ms_ssim_keeps_a_nan(device):
    x, y = textured((1, 1, 176, 176), device)
    x[0, 0, 5, 5] = math.nan
    assert ms_ssim(x, y).isnan()
