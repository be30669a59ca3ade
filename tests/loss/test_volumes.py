"""Volumes, with the keywords of images."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from fused_ssim import WeightedMultiWindowSSIM, ms_ssim, ssim, ssim_map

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


@pytest.mark.parametrize(("padding", "mode"), [("valid", "constant"), ("same", "constant"), ("reflect", "mirror")])
@pytest.mark.parametrize("depth", [1, 3, 7])
@pytest.mark.parametrize("window", ["gaussian", "uniform"])
def test_thin_windows_against_scipy(backend, window, depth, padding, mode):
    x, y = textured((8, 20, 27))
    a, b, sizes = x.double().numpy(), y.double().numpy(), np.array([depth, 11, 11])

    def mean(values):
        if window == "uniform":
            return ndimage.uniform_filter(values, sizes, mode=mode)
        return ndimage.gaussian_filter(values, 1.5 * sizes / 11, radius=sizes // 2, mode=mode)

    correction = sizes.prod() / (sizes.prod() - 1) if window == "uniform" else 1
    squares, product = mean(a) ** 2 + mean(b) ** 2, mean(a) * mean(b)
    variances, covariance = correction * (mean(a * a + b * b) - squares), correction * (mean(a * b) - product)
    wanted = (2 * product + 1e-4) / (squares + 1e-4) * (2 * covariance + 9e-4) / (variances + 9e-4)
    if padding == "valid":
        wanted = wanted[depth // 2 : 8 - depth // 2, 5:-5, 5:-5]
    keywords = {"spatial_dims": 3, "depth_sizes": depth, "padding": padding, "window": window}
    np.testing.assert_allclose(ssim_map(x.to(backend), y.to(backend), **keywords).cpu(), wanted, atol=1e-5)
    assert abs(ssim(x.to(backend), y.to(backend), **keywords).item() - wanted.mean()) <= 1e-6


@pytest.mark.parametrize("padding", ["valid", "same", "reflect"])
@pytest.mark.parametrize("depths", [(1, 2), (2, 1), (8, 5)], ids=str)
def test_thin_windows_have_the_right_gradients(backend, depths, padding):
    x, y = textured((2, 1, 8, 12, 19), backend)
    keywords = {"window_sizes": (11, 4), "depth_sizes": depths, "padding": padding, "l1_weight": 0.5}
    check_loss(x, y, needs=(True, True), **keywords)
    check_loss(LAYOUTS["transposed"](x), y, x > 0.3, **keywords)  # its slices lie closest in memory


@pytest.mark.parametrize("depth", [1, 2, 6])
def test_a_map_of_thin_windows(backend, depth):
    x, y = textured((1, 2, 9, 12, 14), backend)
    found = differentiate(lambda a, b: ssim_map(a, b, 4, depth_sizes=depth, sigmas=1), x, y, (True, True))
    exact = differentiate(
        lambda a, b: oracle.scores(a, b, 4, depth=depth, sigma=1), x.cpu().double(), y.cpu().double(), (True, True)
    )
    assert_close(found, exact, value_error=1e-5)


@pytest.mark.parametrize("depths", [(1, 2), (33, 12), (34, 3)], ids=str)
def test_thin_windows_in_threads_and_in_the_reference(device, depths):
    x, y = textured((1, 1, 40, 50, 60), device)
    check_loss(x, y, window_sizes=(11, 6), depth_sizes=depths, padding="reflect")


def test_one_depth_serves_every_window(device):
    x, y = textured((1, 1, 8, 24, 24), device)
    assert WeightedMultiWindowSSIM(depth_sizes=5)(x, y) == WeightedMultiWindowSSIM(depth_sizes=[5, 5])(x, y)
    assert ssim(x, y, (7, 9), (0, 1), depth_sizes=(9, 3)) == ssim(x, y, 9, depth_sizes=3)
    assert ssim(x, y, 7, depth_sizes=7) == ssim(x, y, 7)
    assert abs(ms_ssim(x, y, scale_weights=[1], depth_sizes=3) - ssim(x, y, depth_sizes=3)) <= 1e-6
