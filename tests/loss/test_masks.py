"""Boolean masks and float weights."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F

from fused_ssim import WeightedMultiWindowSSIM, dispatch, ssim, ssim_map

from ..emulator import Machine
from . import oracle
from .oracle import assert_close, check_loss, differentiate
from .scenes import fading, flat_bright, textured

SHAPES = pytest.mark.parametrize("shape", [(2, 2, 30, 47), (2, 1, 13, 14, 21)], ids=["images", "volumes"])
PADDINGS = pytest.mark.parametrize("padding", ["valid", "same", "reflect"])


def test_one_window_has_the_statistics_of_its_kept_pixels():
    """Against torch's own mean and covariance of those pixels alone."""
    x, y = (image.double() for image in textured((11, 11)))
    weights = torch.rand(11, 11, dtype=torch.float64) * (torch.rand(11, 11) > 0.5)
    taps = torch.exp(-((torch.arange(11.0, dtype=torch.float64) - 5) ** 2) / 4.5)
    kept = weights > 0
    pixels, own = torch.stack([x[kept], y[kept]]), (weights * taps.outer(taps))[kept]
    (mx, my), covariance = pixels @ own / own.sum(), torch.cov(pixels, correction=0, aweights=own)
    wanted = (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4) * (2 * covariance[0, 1] + 9e-4) / (covariance.trace() + 9e-4)
    assert abs(ssim(x, y, mask=weights) - wanted) <= 1e-12


@SHAPES
@PADDINGS
@pytest.mark.parametrize("sizes", [(11,), (4, 3)])
@pytest.mark.parametrize("dropped", [0.05, 0.95])
def test_dropped_pixels_may_hold_anything_and_get_no_gradient(backend, shape, padding, sizes, dropped):
    x, y = textured(shape, backend)
    mask = torch.rand(shape, device=backend) > dropped
    keywords = {"needs": (True, True), "window_sizes": sizes, "padding": padding, "l1_weight": 0.5}
    result = check_loss(x.where(mask, math.nan), y.where(mask, math.inf), mask, **keywords)
    for gradient in result.gradients:
        assert not gradient[~mask.cpu()].any()


@SHAPES
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_float_weights(backend, shape, dtype):
    x, y = textured(shape, backend)
    weights = (torch.rand(shape[2:], device=backend) * 2 - 1).relu().square().to(dtype)
    check_loss(x, y, weights, window_sizes=(11, 4), l1_weight=1, reduction="none")


@SHAPES
@PADDINGS
def test_a_constant_mask_gives_the_unmasked_result(backend, shape, padding):
    x, y = textured(shape, backend)
    criterion = WeightedMultiWindowSSIM(11, padding=padding, l1_weight=1)
    plain = differentiate(criterion, x, y, (True, False))
    for mask in torch.ones(1, dtype=torch.bool, device=backend), torch.full((1,), 1e-9, device=backend):
        assert_close(differentiate(lambda a, b, mask=mask: criterion(a, b, mask), x, y, (True, False)), plain)


@pytest.mark.parametrize("dropped", [0.05, 0.7])
def test_scattered_dropped_pixels_leave_the_loss_on(device, dropped):
    x, y = torch.rand(2, 1, 1, 128, 128, device=device)
    mask = torch.rand(x.shape, device=device) > dropped
    result = check_loss(x, y, mask)
    assert abs(result.value - WeightedMultiWindowSSIM()(x, y).cpu()) < 0.05
    assert result.gradients[0][mask.cpu()].all()


@pytest.mark.parametrize("dropped", [0.02, 0.5, 0.9])
def test_flat_scenes_keep_their_variance_under_a_mask(backend, dropped):
    x, y = flat_bright((1, 1, 60, 80), backend)
    check_loss(x, y, torch.rand_like(x) > dropped, gradient_error=1e-3, w_m=20, w_s=20, w_c=20)


@PADDINGS
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_mask_that_keeps_nothing(backend, dtype, padding):
    x, y = (image.to(dtype) for image in textured((2, 1, 30, 30), backend))
    mask = torch.tensor([False, True], device=backend).view(2, 1, 1, 1)
    result = check_loss(x, y, mask, reduction="none", l1_weight=1, k2=0.0001, padding=padding)
    assert result.value[0] == 0
    assert not result.gradients[0][0].any()
    assert ssim(x, y, mask=mask, reduction="none", padding=padding).isnan().tolist() == [True, False]
    assert abs(ssim(x, y, mask=mask) - ssim(x[1], y[1])) <= 1e-6


@SHAPES
@pytest.mark.parametrize("size", [3, 4])
def test_a_masked_map_is_nan_where_nothing_is_kept(backend, shape, size):
    x, y = textured(shape, backend)
    mask = torch.rand(shape) > 0.5
    mask[..., :6, :9] = False
    found = differentiate(lambda a, b: ssim_map(a, b, size, mask=mask.to(backend)), x, y, (True, True))
    exact = differentiate(
        lambda a, b: oracle.scores(a, b, size, mask=mask), x.cpu().double(), y.cpu().double(), (True, True)
    )
    assert exact.value.isnan().any()
    assert_close(found, exact, value_error=1e-4)


def test_a_kept_nan_spoils_only_the_windows_that_hold_it(backend):
    x, y = textured((1, 1, 60, 70), backend)
    mask, sound = torch.rand(x.shape) > 0.8, torch.rand(x.shape) > 0.01
    scores = ssim_map(x.where(sound.to(backend), math.nan), y, mask=mask.to(backend))
    assert torch.equal(scores.isnan().cpu(), oracle.touched(sound | ~mask, 11))


def test_weights_that_need_a_gradient_get_it(device):
    x, y = textured((1, 1, 25, 30), device)
    found = differentiate(lambda a, b: WeightedMultiWindowSSIM()(x, b, a), y, y, (True, False))
    exact = differentiate(
        lambda a, b: oracle.loss(x.cpu().double(), b, a), y.cpu().double() + 1e-30, y.cpu().double(), (True, False)
    )
    kept = y.cpu() > 0
    torch.testing.assert_close(found.gradients[0][kept], exact.gradients[0][kept].float())


def test_a_masked_call_repeats_bit_for_bit_after_another(device):
    x, y = textured((1, 1, 256, 256), device)
    mask, criterion = torch.rand_like(x) > 0.05, WeightedMultiWindowSSIM()
    results = []
    for kept in 0.02, 1:
        other = torch.rand(1, 1, 300, 333, device=device)
        criterion(other, other, torch.rand_like(other) < kept)
        results.append(differentiate(lambda a, b: criterion(a, b, mask), x, y, (True, False)))
    assert_close(*results, value_error=0, gradient_error=0)


@pytest.mark.emulator
@pytest.mark.exhaustive
@pytest.mark.parametrize("instruction_set", ["baseline", "avx512"])
@pytest.mark.parametrize("shape", [(1, 1, 30, 47), (1, 1, 13, 14, 21)], ids=["images", "volumes"])
@pytest.mark.parametrize("dropped", [0, 0.05, 0.7])
def test_no_bit_depends_on_what_the_scratch_held(emulate, instruction_set, shape, dropped):
    x, y = textured(shape)
    mask = torch.rand(shape) > dropped if dropped else None
    criterion, results = WeightedMultiWindowSSIM((11, 7), l1_weight=1), []
    for poison in 0xFF, 0, 0x3F:
        emulate("asan", Machine(3, instruction_set=instruction_set, poison=poison))
        results.append(differentiate(lambda a, b: criterion(a, b, mask), x, y, (True, True)))
        assert_close(results[-1], results[0], value_error=0, gradient_error=0)


@pytest.mark.parametrize(("shape", "sigma"), [((1, 1, 128, 128), 5), ((1, 1, 12, 40, 90), 3)], ids=str)
@pytest.mark.parametrize("data_range", [1, 1e12, 1e-12])
def test_a_map_is_right_where_its_mask_fades_to_nothing(backend, shape, sigma, data_range):
    (x, y), mask = textured(shape), fading(shape, sigma)
    found = differentiate(
        lambda a, b: ssim_map(a * data_range, b * data_range, mask=mask.to(backend), data_range=data_range).nanmean(),
        x.to(backend),
        y.to(backend),
        (True, True),
    )
    exact = differentiate(
        lambda a, b: oracle.scores(a, b, 11, mask=mask).nanmean(), x.double(), y.double(), (True, True)
    )
    assert (mask == 0).any()
    assert_close(found, exact, gradient_error=1e-4)


@pytest.mark.parametrize("size", [3, 4, 11])
@pytest.mark.parametrize("background", [1e-20, 1e-5])
def test_a_pixel_that_outweighs_the_rest_of_its_window_is_right_at_any_place(backend, size, background):
    mask = torch.eye(size**2).view(-1, 1, size, size).clamp(min=background)
    x, y = torch.rand(2, *mask.shape, device=backend)
    keywords = {"window_sizes": (size,), "window": "uniform", "reduction": "none"}
    floor = oracle.gradient_floor(x, y, mask, **keywords)
    oracle.check_loss(x, y, mask.to(backend), value_error=2e-6, floor=floor, **keywords)  # the bounds for one window


@pytest.mark.parametrize("size", [3, 4])
@pytest.mark.parametrize("turned", [False, True])
def test_lone_pixels_at_the_far_ends_of_two_small_windows_are_right(backend, size, turned):
    mask = torch.zeros(size, size + 1, dtype=torch.bool)
    mask[1, 0] = mask[1, -1] = True
    mask = mask.T.contiguous() if turned else mask
    x, y = torch.rand(2, 20, 1, *mask.shape, device=backend)
    oracle.check_loss(x, y, mask.to(backend), (False, False), window_sizes=(size,), reduction="none")


@SHAPES
@pytest.mark.parametrize(("dtype", "weight"), [(torch.float32, 2e-38), (torch.float64, 1e-38), (torch.float64, 1e-300)])
def test_the_faintest_constant_mask_gives_the_unmasked_result(backend, shape, dtype, weight):
    x, y = (image.to(dtype) for image in textured(shape, backend))
    mask = torch.tensor([weight, 1], dtype=dtype, device=backend).view(2, *[1] * (x.ndim - 1))
    criterion = WeightedMultiWindowSSIM((11, 4), l1_weight=1, reduction="none")
    plain = differentiate(criterion, x, y, (True, False))
    assert_close(differentiate(lambda a, b: criterion(a, b, mask), x, y, (True, False)), plain)
    torch.testing.assert_close(ssim_map(x, y, mask=mask), ssim_map(x, y), atol=1e-5, rtol=0)


@SHAPES
def test_a_mask_of_subnormal_weights_gives_the_unmasked_loss(backend, shape):
    x, y = textured(shape, backend)
    criterion = WeightedMultiWindowSSIM((11, 4), l1_weight=1)
    found = differentiate(lambda a, b: criterion(a, b, torch.full_like(x, 1e-43)), x, y, (True, False))
    assert_close(found, differentiate(criterion, x, y, (True, False)))


@pytest.mark.parametrize("has_kernel", [True, False], ids=["kernel", "reference"])
def test_weights_that_rounding_has_pushed_past_0_or_1_are_taken(backend, monkeypatch, has_kernel):
    if not has_kernel:
        monkeypatch.setattr(dispatch, "_has_kernel", lambda *_: False)
    x, y = textured((1, 1, 41, 47))
    shrunk = F.interpolate((fading((1, 1, 128, 128), 40) > 0.5).float(), (41, 47), mode="bilinear", antialias=True)
    assert shrunk.max() > 1
    for mask in shrunk, 1 - shrunk, 1.008 * shrunk, 1 - 1.008 * shrunk:
        criterion = functools.partial(WeightedMultiWindowSSIM(l1_weight=1), mask=mask.to(backend))
        exact = functools.partial(oracle.loss, mask=mask.clamp(min=0), l1_weight=1)
        found = differentiate(criterion, x.to(backend), y.to(backend), (True, False))
        assert_close(found, differentiate(exact, x.double(), y.double(), (True, False)))


@pytest.mark.parametrize(("w_s", "w_c"), [(1, 1), (20, 20), (20, 400)])
def test_windows_that_keep_a_pixel_or_two_stay_within_their_stated_bound(backend, w_s, w_c):
    x, y, chance = torch.rand(3, 1, 1, 48, 64, device=backend)
    keywords = {"w_m": 20, "w_s": w_s, "w_c": w_c}
    found = ssim_map(x, y, mask=chance < 0.01, **keywords).cpu()
    exact = ssim_map(
        x.cpu().double(), y.cpu().double(), mask=(chance < 0.01).double().cpu().requires_grad_(), **keywords
    )
    torch.testing.assert_close(found.double(), exact, atol=3e-7 * (w_s**2 + w_c) / 0.03**2, rtol=0, equal_nan=True)
