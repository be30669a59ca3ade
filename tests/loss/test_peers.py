"""Other libraries as oracles, through the recipes of docs/migrating.md."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from skimage import data, metrics

from fused_ssim import FusedSSIMMap, fused_ssim, fused_ssim3d, ssim, ssim_map

from . import oracle
from .oracle import assert_close, differentiate
from .scenes import textured

PAGE = (Path(__file__).parents[2] / "docs/migrating.md").read_text()
IMPORTS, *RECIPES = re.findall(r"```python\n(.*?)```", PAGE, re.S)


def photographs():
    x = torch.from_numpy(data.astronaut()[100:292, 120:328]).permute(2, 0, 1)[None] / 255
    x = torch.cat([x, x.flip(-1) ** 2])
    return x, (0.9 * x + 0.05 * torch.randn(x.shape)).clamp(0, 1)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.split("theirs = ")[1][:50])
def test_recipe(recipe):
    results = {}
    for dtype in torch.float32, torch.float64:
        torch.manual_seed(0)
        x, y = photographs()
        results[dtype] = {"x": x.to(dtype), "y": y.to(dtype)}
        exec(IMPORTS + recipe, results[dtype])
    # Our kernel against their float64, where only their float32 taps can differ.
    assert abs(float(results[torch.float32]["ours"]) - float(results[torch.float64]["theirs"])) <= 5e-6


@pytest.mark.sweep
@pytest.mark.parametrize("size", [3, 7, 11, 33])
def test_scikit_image(backend, size):
    x, y = (image[0, 0, :60, :80] for image in photographs())
    arrays = x.double().numpy(), y.double().numpy()
    uniform = metrics.structural_similarity(*arrays, win_size=size, data_range=1)
    assert abs(ssim(x.to(backend), y.to(backend), size, window="uniform").item() - uniform) <= 1e-6

    sigma = (size // 2) / 3.4  # at which its Gaussian is cut off at `size` taps
    keywords = {"gaussian_weights": True, "sigma": sigma, "use_sample_covariance": False, "full": True}
    gaussian, scores = metrics.structural_similarity(*arrays, data_range=1, **keywords)
    assert abs(ssim(x.to(backend), y.to(backend), size, sigmas=sigma).item() - gaussian) <= 1e-6
    inner = (slice(size // 2, -(size // 2)),) * 2
    assert (
        np.abs(ssim_map(x.to(backend), y.to(backend), size, sigmas=sigma).cpu().numpy() - scores[inner]).max() <= 1e-4
    )


def test_scikit_image_on_volumes(backend):
    x, y = textured((20, 24, 30))
    arrays, ours = (x.double().numpy(), y.double().numpy()), (x.to(backend), y.to(backend))
    uniform = metrics.structural_similarity(*arrays, win_size=3, data_range=1)
    assert abs(ssim(*ours, 3, window="uniform", spatial_dims=3).item() - uniform) <= 1e-6
    gaussian = metrics.structural_similarity(*arrays, data_range=1, gaussian_weights=True, use_sample_covariance=False)
    assert abs(ssim(*ours, spatial_dims=3).item() - gaussian) <= 1e-6


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize(("function", "shape"), [(fused_ssim, (2, 3, 30, 40)), (fused_ssim3d, (2, 1, 12, 15, 20))])
def test_the_functions_of_our_namesake(device, padding, function, shape):
    x, y = (image.requires_grad_() for image in textured(shape, device))
    value = function(x, y, padding)
    exact = oracle.scores(x.double().cpu(), y.double().cpu(), 11, padding=padding).mean()
    (wanted,) = torch.autograd.grad(exact, x)
    value.backward()
    assert abs(value.item() - exact.item()) <= 1e-6
    assert (x.grad - wanted).norm() <= 1e-5 * wanted.norm()
    assert y.grad is None
    assert not function(x, y, padding, train=False).requires_grad


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("shape", [(2, 3, 30, 40), (2, 1, 12, 15, 20)])
def test_the_map_of_our_namesake(device, padding, shape):
    x, y = textured(shape, device)
    arguments = padding, True, len(shape) - 2
    found = differentiate(lambda a, b: FusedSSIMMap.apply(4e-4, 0.01, a, b, *arguments), x, y, (True, False))
    keywords = {"padding": padding, "k1": 0.02, "k2": 0.1}
    exact = differentiate(
        lambda a, b: oracle.scores(a, b, 11, **keywords), x.cpu().double(), y.cpu().double(), (True, False)
    )
    assert_close(found, exact, value_error=1e-5)
