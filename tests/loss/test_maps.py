"""ssim_map."""

import math

import pytest
import torch

from fused_ssim import ssim, ssim_map

from . import oracle
from .oracle import assert_close, differentiate
from .scenes import LAYOUTS, textured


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


@pytest.mark.sweep
@pytest.mark.parametrize("size", [3, 4, 5, 6, 10, 11, 22])
def test_nan_spoils_only_the_windows_that_hold_it(backend, size):
    x, y = textured((1, 1, 70, 90), backend)
    mask = torch.rand(x.shape) > 0.2 / size**2
    spoiled = ssim_map(x.where(mask.to(backend), math.nan), y, size).isnan()
    assert torch.equal(spoiled.cpu(), oracle.touched(mask, size))
