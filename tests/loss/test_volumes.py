"""Volumes, with the keywords of images."""

import pytest
import torch

from fused_ssim import WeightedMultiWindowSSIM, ssim, ssim_map

from . import oracle
from .oracle import assert_close, check_loss, differentiate
from .scenes import LAYOUTS, NEEDS, as_dtype, textured


@pytest.mark.parametrize("padding", ["valid", "same", "reflect"])
@pytest.mark.parametrize("needs", NEEDS)
def test_paddings_and_gradients(backend, padding, needs):
    x, y = textured((2, 1, 13, 12, 19), backend)
    check_loss(x, y, needs=needs, window_sizes=(11, 4), padding=padding, l1_weight=0.5, reduction="none")


def test_the_default_windows_on_a_flat_volume(backend):
    x = 0.8 + 0.002 * torch.rand(1, 1, 25, 30, 34)
    x[..., 5:12, 20:27, 17:30] += 0.19
    y = x + 0.001 * torch.randn(x.shape) - 0.01
    check_loss(x.to(backend), y.to(backend), gradient_error=1e-3, w_m=20, w_s=20, w_c=20)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_dtypes(backend, layout):
    x, y = textured((2, 2, 6, 7, 9), backend)
    check_loss(LAYOUTS[layout](x), as_dtype(y, torch.uint16), window_sizes=(3,), window="uniform")
    check_loss(x.half(), LAYOUTS[layout](y), needs=(False, True), window_sizes=(4,))


@pytest.mark.parametrize("shape", [(170, 5, 6), (5, 150, 6), (5, 6, 300)], ids=str)
@pytest.mark.parametrize(("size", "padding"), [(3, "valid"), (4, "reflect"), (4, "same")])
def test_several_tiles_along_each_axis(backend, shape, size, padding):
    x, y = textured((1, 1, *shape), backend)
    for needs, mask in ((False, False), None), ((True, False), None), ((True, False), x > 0.3):
        check_loss(x, y, mask, needs, window_sizes=(size,), padding=padding, l1_weight=1)


@pytest.mark.parametrize("shape", [(70, 40, 30), (12, 130, 300)], ids=str)
@pytest.mark.parametrize("padding", ["valid", "same", "reflect"])
def test_volumes_that_threads_share(device, shape, padding):
    x, y = textured((1, 1, *shape), device)
    for needs, mask in ((False, False), None), ((True, True), None), ((True, False), x > 0.3):
        check_loss(x, y, mask, needs, window_sizes=(11, 6), padding=padding, l1_weight=1)


@pytest.mark.parametrize("padding", ["valid", "same", "reflect"])
def test_a_map_of_cubes(backend, padding):
    x, y = textured((1, 2, 9, 12, 14), backend)
    found = differentiate(lambda a, b: ssim_map(a, b, 4, padding=padding), LAYOUTS["transposed"](x), y, (True, True))
    exact = differentiate(
        lambda a, b: oracle.scores(a, b, 4, padding=padding), x.cpu().double(), y.cpu().double(), (True, True)
    )
    assert_close(found, exact, value_error=1e-5)


def test_one_volume_needs_no_batch(device):
    x, y = textured((1, 1, 12, 13, 14), device)
    assert ssim(x, y) == ssim(x[0], y[0], spatial_dims=3) == ssim(x[0, 0], y[0, 0], spatial_dims=3)
    assert ssim_map(x[0, 0], y[0, 0], spatial_dims=3).shape == (2, 3, 4)


def test_float64_and_the_reference(device):
    x, y = textured((1, 1, 35, 36, 37), device)
    check_loss(x.double(), y, None, (True, False), 1e-11, 1e-9, window_sizes=(7,))
    check_loss(x, y, x > 0.5, window_sizes=(34,), padding="same")
    assert torch.autograd.gradgradcheck(
        WeightedMultiWindowSSIM(3), [i[..., :4, :4, :5].double().requires_grad_() for i in (x, y)]
    )
