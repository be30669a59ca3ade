"""Sizes at and around the edges of strips, bands and chunks, and sizes past 16 and 32 bits."""

import pytest
import torch

from fused_ssim import WeightedMultiWindowSSIM, ssim

from ..emulator import H100, ONE_SM, RTX_3090, SCALE
from .oracle import check_loss, differentiate
from .scenes import as_dtype, textured


def check_tiles(height, width, device, sizes, padding="valid"):
    """L1 and a second window make a pixel show that is owned twice or never."""
    x, y = textured((1, 1, height, width), device)
    for needs in (False, False), (True, False):
        check_loss(x, y, needs=needs, window_sizes=sizes, padding=padding, l1_weight=1)


def around(edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


@pytest.mark.sweep
@pytest.mark.parametrize(("sizes", "padding"), [((11,), "valid"), ((4, 3), "reflect"), ((6,), "same")])
def test_every_small_width_and_height(backend, sizes, padding):
    """On the small emulated GPU these widths take one to three strips, and these heights one to many bands."""
    for width in range(11, 112):
        check_tiles(11 + (width - 11) % 47, width, backend, sizes, padding)


@pytest.mark.parametrize("size", [11, 22])
@pytest.mark.parametrize("padding", ["valid", "reflect"])
def test_widths_around_each_strip(device, size, padding):
    """A second and a third strip start at these widths, for every block width and for the CPU's strips."""
    halo = size - 1
    added = 0 if padding == "valid" else halo
    edges = [n * block - (n - 1) * k * halo - added for block in range(64, 673, 32) for n in (1, 2) for k in (1, 2)]
    for width in around(edges):
        check_tiles(size + 1, width, device, (size,), padding)


@pytest.mark.emulator
@pytest.mark.exhaustive
@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
@pytest.mark.parametrize("size", [11, 22])
def test_widths_around_the_widest_blocks(emulate, sanitizer, size):
    emulate(sanitizer, ONE_SM)
    for width in around([128, 256, 384, 512]):
        check_tiles(size + 9, width, "cpu", (size,))


@pytest.mark.emulator
@pytest.mark.parametrize("width", [64, 160, 256])
def test_a_forced_block_width(emulate, width):
    emulate("asan", H100._replace(multiprocessors=2, block_width=width))
    check_tiles(30, 250, "cpu", (11,))


@pytest.mark.emulator
@pytest.mark.exhaustive
@pytest.mark.parametrize("machine", [RTX_3090, H100], ids=["RTX 3090", "H100"])
def test_grids_of_real_gpus(emulate, machine):
    emulate("asan", machine)
    check_loss(*textured((1, 1, 256, 256)))
    check_loss(*textured((1, 1, 40, 600)), needs=(True, True), window_sizes=(33,))


@pytest.mark.parametrize("padding", ["valid", "reflect"])
def test_many_interleaved_channels(device, padding):
    """The CPU cuts these into several small strips and bands."""
    x, y = (image.contiguous(memory_format=torch.channels_last) for image in textured((1, 500, 60, 90), device))
    check_loss(x, y, window_sizes=(4,), padding=padding, l1_weight=1)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(("size", "padding"), [(3, "same"), (4, "reflect")])
def test_interleaved_channels_are_copied_in_groups(cpu_backend, dtype, size, padding):
    x, y = (image.contiguous(memory_format=torch.channels_last) for image in textured((2, 19, 33, 30)))
    check_loss(x, as_dtype(y, dtype), window_sizes=(size,), padding=padding, reduction="none")


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_any_number_of_cpu_threads(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for height in range(90, 100):
            check_tiles(height, 400, "cpu", (11, 22), "reflect")
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(("padding", "side"), [("same", 1), ("same", 2), ("reflect", 12), ("reflect", 13)])
def test_images_smaller_than_the_window(backend, padding, side):
    check_tiles(side, side + 1, backend, (11, 22), padding)


def test_results_repeat_bit_for_bit(backend):
    x, y = textured((2, 2, 70, 90), backend)
    criterion = WeightedMultiWindowSSIM(padding="reflect", l1_weight=0.3)
    first = differentiate(criterion, x, y, (True, True))
    for _ in range(100 if backend == "cuda" else 2):
        again = differentiate(criterion, x, y, (True, True))
        assert all(map(torch.equal, [first.value, *first.gradients], [again.value, *again.gradients]))


def test_more_than_65535_planes(device):
    check_loss(*textured((33_000, 2, 4, 5), device), window_sizes=(3,), reduction="none", gradient_error=1e-5)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_offsets_past_32_bits(device, dim):
    """Most of this memory is never touched, and so costs nothing on a CPU."""
    x, y = ((255 * image).byte() for image in textured((2, 2, 12, 16), device))
    strides = list(x.stride())
    strides[dim] = 2**32 // (x.shape[dim] - 1) + 1024
    far = torch.empty(2**32 + 2**16, dtype=torch.uint8, device=device).as_strided(x.shape, strides).copy_(x)
    assert ssim(far, y) == ssim(x, y)


def test_more_than_2_to_the_31_elements(device):
    x, y = ((255 * image).byte() for image in textured((1, 1, 1024, 1024), device))
    many = (2**11 + 1, 1, 1024, 1024)
    assert abs(ssim(x.expand(many), y.expand(many), 3) - ssim(x, y, 3)) <= 1e-6


@pytest.mark.emulator
@pytest.mark.parametrize("count", [1, 4, 1023, 9000])
@pytest.mark.parametrize("factor", [1.0, 0.2])
def test_cuda_scaling_kernel(emulate, count, factor):
    data = torch.randn(count)
    scaled = emulate("asan", ONE_SM).call(SCALE, (factor, data.numpy().tobytes()), 1)
    assert scaled[0] == (data * factor).numpy().tobytes()
