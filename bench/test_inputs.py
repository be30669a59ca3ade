"""Shapes, windows and settings away from the headline, beside the fastest peers."""

import functools
import itertools
from typing import NamedTuple

import pytest
import torch

from fused_ssim import ssim

from . import peers
from .measuring import DEVICES
from .steps import STEP, VALUE, images, in_float64, timed_call

SQUARE = (1, 1, 1001, 1001)


class Input(NamedTuple):
    shape: tuple[int, ...] = SQUARE
    sizes: tuple[int, ...] = (11,)
    threads: int | None = None
    layout: dict = {}  # noqa: RUF012  the keywords of Tensor.to


INPUTS = {
    "One crop of 32 x 32": Input((1, 1, 32, 32)),
    "4,096 crops of 32 x 32": Input((4096, 1, 32, 32)),
    "An 8K frame": Input((1, 1, 4320, 7680)),
    "4 x 257 x 257": Input((4, 1, 257, 257)),
    "512 x 640": Input((1, 1, 512, 640)),
    "1,001 x 1,001": Input(),
    "64 x 20,000": Input((1, 1, 64, 20_000)),
    "20,000 x 64": Input((1, 1, 20_000, 64)),
    "31 x 256 x 256": Input((1, 31, 256, 256)),
    "31 x 256 x 256, channels last": Input((1, 31, 256, 256), layout={"memory_format": torch.channels_last}),
    "One thread": Input(threads=1),
    "float64": Input(layout={"dtype": torch.float64}),
    **{f"Window {size}": Input(sizes=(size,)) for size in (3, 7, 15, 23, 33, 45)},
    "Windows 7 + 15 + 23": Input(sizes=(7, 15, 23)),
}
MAKERS = {
    "fused_ssim": lambda sizes: functools.partial(ssim, window_sizes=sizes),
    "frame-analytics": peers.frame_analytics_with,
    "compiled slices": lambda sizes: peers.compiled(peers.blur_by_slices, sizes),
}


def prepare(device, label):
    return [image.to(**INPUTS[label].layout) for image in images(device, INPUTS[label].shape)]


@functools.cache
def exact_value(device, label):
    return in_float64(MAKERS["fused_ssim"](INPUTS[label].sizes), *prepare(device, label))


@pytest.fixture
def _threads(label):
    before = torch.get_num_threads()
    torch.set_num_threads(INPUTS[label].threads or before)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *itertools.product([STEP, VALUE], ["fused_ssim", "frame-analytics"]),
        pytest.param(VALUE, "compiled slices", marks=pytest.mark.large),  # for values, the fastest peer
    ],
)
@pytest.mark.parametrize("label", INPUTS)
@pytest.mark.parametrize("device", DEVICES)
def test_input(measure, device, label, mode, name):
    function, (x, y) = MAKERS[name](INPUTS[label].sizes), prepare(device, label)
    assert abs(function(x, y).item() - exact_value(device, label)) <= peers.tolerance(name)
    measure(f"{device}, input {label}, {mode}", name, timed_call(function, x, y, mode), device, x.numel())
