"""Values and gradients against float64, on every back end."""

import math
from pathlib import Path

import pytest
import torch
from skimage import io

from fused_ssim import WeightedMultiWindowSSIM, ssim

from ..emulator import SMALL_GPU
from .oracle import check_loss, differentiate, loss
from .scenes import NEEDS, as_dtype, flat_bright, textured

AERIAL = Path(__file__).parents[3] / "shared/data/aerial"
TWENTY = {"w_m": 20, "w_s": 20, "w_c": 20}
# Tables 5 and 6 of the paper.
CASES = {
    "1": {"window_weights": (1.0, 0.0), **TWENTY},
    "2": {"window_weights": (0.6, 0.4), **TWENTY},
    "3": {"window_weights": (0.5, 0.5), **TWENTY},
    "4": {"window_weights": (0.4, 0.6), **TWENTY},
    "5": {"window_weights": (0.0, 1.0), **TWENTY},
    "I": {"w_m": 20},
    "II": {"w_s": 20},
    "III": {"w_c": 20},
}


@pytest.mark.parametrize("case", CASES)
def test_the_papers_settings(backend, case):
    check_loss(*textured((1, 2, 48, 61), backend), needs=(True, True), gradient_error=1e-4, **CASES[case])
    check_loss(*flat_bright((1, 1, 48, 61), backend), gradient_error=1e-3, **CASES[case])


@pytest.mark.sweep
@pytest.mark.parametrize("size", range(3, 34))
def test_every_fused_window(backend, size):
    x, y = textured((1, 1, size + 11, size + 30), backend)
    for needs in (False, False), (True, False), (True, True):
        check_loss(x, y, needs=needs, window_sizes=(size,))
        check_loss(x, y, needs=needs, window_sizes=(size,), window="uniform", padding="reflect")
        check_loss(x, y, torch.rand_like(x) > 0.3, needs, window_sizes=(size,))


@pytest.mark.sweep
@pytest.mark.parametrize("size", [34, 35, 36, 37, 64, 126, 127])
@pytest.mark.parametrize("padding", ["valid", "same", "reflect"])
def test_windows_that_only_the_cpu_kernel_takes(cpu_backend, size, padding):
    """Wide enough for several strips."""
    x, y = textured((1, 1, size + 6, 1200))
    mask = torch.ones(size + 6, 1200, dtype=torch.bool)
    mask[2, 600] = False
    check_loss(x, y, needs=(False, False), window_sizes=(size,), padding=padding)
    check_loss(x, y, mask, (True, True), window_sizes=(size, 5), window="uniform", padding=padding, l1_weight=1)
    check_loss(*flat_bright((1, 1, 140, 150)), gradient_error=1e-3, window_sizes=(size,), padding=padding, **TWENTY)


def test_each_device_serves_the_first_window_that_is_not_unrolled(device):
    """A GPU has to send it to the reference."""
    check_loss(*textured((1, 1, 50, 60), device), window_sizes=(11, 34))


@pytest.mark.emulator
def test_the_cuda_back_end_refuses_those_windows(emulate):
    emulate("asan", SMALL_GPU)
    with pytest.raises(ValueError, match="a size with no CUDA kernel"):
        ssim(*textured((1, 1, 40, 40)), 34)


@pytest.mark.sweep
@pytest.mark.parametrize("size", [3, 4, 5, 6, 7, 9, 10, 11, 22, 33])
@pytest.mark.parametrize("window", ["gaussian", "uniform"])
def test_flat_scene_with_edges(backend, size, window):
    check_loss(
        *flat_bright((1, 1, 50, 60), backend), gradient_error=1e-3, window_sizes=(size,), window=window, **TWENTY
    )


@pytest.mark.parametrize(
    "keywords",
    [
        {"w_m": 0},
        {"w_s": 0, "w_c": 0},
        {"w_c": 0},
        {"k1": 0, "k2": 0},
        {"w_m": 20, "w_s": math.sqrt(20), "w_c": 20},
        {"sigmas": (0.5, 8)},
        pytest.param(
            {"window_sizes": (3, 7, 11, 11, 16), "window_weights": (2, 1, 0, 0.5, 3)}, marks=pytest.mark.sweep
        ),
        {"window_weights": (0, 0), "l1_weight": 1},
    ],
    ids=str,
)
def test_unusual_settings(backend, keywords):
    check_loss(*textured((1, 1, 30, 41), backend), gradient_error=1e-4, **keywords)


@pytest.mark.parametrize(("dtype", "sizes"), [(torch.float64, (11, 22)), (torch.float32, (11, 128))])
@pytest.mark.parametrize("padding", ["valid", "same", "reflect"])
def test_float64_and_the_windows_of_the_reference(device, dtype, sizes, padding):
    x, y = (image.to(dtype) for image in flat_bright((2, 1, 130, 140), device))
    mask = torch.ones(130, 140, dtype=torch.bool, device=device)
    mask[1, 2] = mask[129, 135] = False
    error = 1e-9 if dtype == torch.float64 else 1e-6
    keywords = {"window_sizes": sizes, "padding": padding, "l1_weight": 0.5, "reduction": "none", **TWENTY}
    assert check_loss(x, y, mask, (True, True), error, error, **keywords).value.dtype == dtype


@pytest.mark.parametrize("sizes", [(11, 22), (4,), (40,)])
@pytest.mark.parametrize("needs", NEEDS)
def test_the_float64_kernel(cpu_backend, sizes, needs):
    """Wide enough for two strips, and with a partner of another dtype."""
    x, y = flat_bright((1, 1, 45, 400))
    for other, mask in (y.double(), None), (y.half(), torch.rand(45, 400, dtype=torch.float64)):
        wanted = needs[0], needs[1] and mask is None
        result = check_loss(x.double(), other, mask, wanted, 1e-11, 1e-8, window_sizes=sizes, l1_weight=1)
        assert result.value.dtype == torch.float64


@pytest.mark.parametrize("level", [0.5, 0.7, 0.95])
@pytest.mark.parametrize("x_dtype", [torch.uint16, torch.float32])
@pytest.mark.parametrize("data_range", [None, torch.tensor(65535.0)], ids=["static", "tensor"])
def test_flat_16_bit_images(backend, level, x_dtype, data_range):
    """Dividing counts by 65535 would round them in a sawtooth, whose error does not average out."""
    x, y = (as_dtype(level + 0.004 * torch.rand(1, 1, 64, 96), torch.uint16) for _ in "xy")
    if x_dtype == torch.float32:
        x = x.float() / (65535 if data_range is None else 1)
    check_loss(x.to(backend), y.to(backend), needs=(False, False), data_range=data_range, **TWENTY)


@pytest.mark.parametrize("exponent", range(10, 22))
def test_the_gradient_of_huge_values_is_right_or_not_finite(backend, exponent):
    x, y = (10.0**exponent * image for image in textured((1, 1, 30, 40), backend))
    (found,) = differentiate(WeightedMultiWindowSSIM(), x, y, (True, False)).gradients
    (wanted,) = differentiate(
        lambda a, b: loss(a, b, None), x.cpu().double(), y.cpu().double(), (True, False)
    ).gradients
    is_right = (found - wanted).norm() <= 1e-5 * wanted.norm()
    assert is_right or (exponent > 16 and not found.isfinite().all())


@pytest.mark.skipif(not AERIAL.is_dir(), reason="the aerial frames are not here")
@pytest.mark.parametrize("folder", ["testA", "testB"])
def test_real_aerial_frames(device, folder):
    paths = sorted((AERIAL / folder).iterdir())[::9]
    frames = [torch.as_tensor(io.imread(path))[:128, :200].reshape(128, 200, -1)[..., 0] for path in paths]
    x = torch.stack(frames)[:, None].to(device) / 255
    for y in x.roll(1, 0), x.roll(1, -1):
        check_loss(x, y, reduction="none")
        check_loss(x, y, reduction="none", gradient_error=1e-4, **TWENTY)


def test_nearly_equal_flat_images_score_one(backend):
    levels = torch.linspace(0.02, 0.98, 47).tolist()
    x = torch.tensor([0.6, *levels], device=backend).view(-1, 1, 1, 1).expand(-1, 1, 13, 16).contiguous()
    assert (ssim(x, x + 1e-7, reduction="none") - 1).abs().max() <= 1e-6


def test_identical_images_have_no_loss_and_no_gradient(backend):
    x = textured((1, 1, 30, 40), backend)[0].requires_grad_()
    value = WeightedMultiWindowSSIM(l1_weight=1)(x, x.detach())
    value.backward()
    assert value == 0
    assert not x.grad.any()


def test_temperatures_far_from_zero(backend):
    x, y = (299.8 + 0.4 * image for image in textured((1, 1, 40, 50), backend))
    check_loss(x, y, needs=(False, False), value_error=1e-5, data_range=2)
    check_loss(x, y, data_range=(299.7, 300.3))


@pytest.mark.parametrize("scale", [1e-4, 1e-12, 1e12])
def test_scale_does_not_matter(backend, scale):
    x, y = textured((1, 1, 30, 40), backend)
    result = check_loss(x * scale, y * scale, data_range=scale)
    assert abs(result.value - WeightedMultiWindowSSIM()(x, y).cpu()) <= 1e-6


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("place", [(0, 0), (9, 9), (15, 20), (29, 39)])
def test_one_bad_pixel_gives_nan(backend, bad, place):
    x, y = textured((2, 1, 30, 40), backend)
    x[0, 0][place] = bad
    for mask in None, torch.ones(30, 40, dtype=torch.bool, device=backend):
        assert ssim(x, y, reduction="none", mask=mask).isnan().tolist() == [True, False]


def test_a_negative_scores_below_zero_and_has_a_gradient(backend):
    x, _ = textured((1, 1, 30, 40), backend)
    result = check_loss(x, 1 - x)
    assert result.value > 1.5
    assert result.gradients[0].norm() > 0


def test_tanh_range_is_shifted(backend):
    x = torch.randn(1, 1, 30, 40, device=backend).tanh()
    result = check_loss(x, -x, data_range=(-1, 1))
    assert abs(result.value - WeightedMultiWindowSSIM()((x + 1) / 2, (1 - x) / 2).cpu()) <= 2e-6


def test_values_outside_the_range_are_computed(backend):
    check_loss(*(5 * image - 1 for image in textured((1, 1, 30, 40), backend)))


def test_an_image_does_not_depend_on_its_batch(backend):
    x, y = flat_bright((2, 1, 40, 50), backend)
    x[1], y[1] = 100 * x[1], 90 * y[1]
    assert abs(ssim(x, y, reduction="none")[0] - ssim(x[0], y[0])) <= 1e-7


FLAT_SCORE = (2 * 0.6 * 0.5 + 1e-4) / (0.6**2 + 0.5**2 + 1e-4)


@pytest.mark.parametrize("batch", [1, 24])
def test_sums_do_not_drift_at_1080p(device, batch):
    x, y = (torch.full((batch, 1, 1080, 1920), level, device=device) for level in (0.6, 0.5))
    assert abs(ssim(x, y) - FLAT_SCORE) <= 1e-6


def test_sums_do_not_drift_down_a_tall_image(backend):
    x, y = (torch.full((1, 1, 6000, 20), level, device=backend) for level in (0.6, 0.1))
    assert abs(ssim(x, y) - (0.12 + 1e-4) / (0.37 + 1e-4)) <= 1e-6
