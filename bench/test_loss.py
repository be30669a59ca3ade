"""The loss beside its peers, and each of its features beside plain float32."""

import functools

import pytest
import torch

from fused_ssim import WeightedMultiWindowSSIM, ms_ssim, ssim, ssim_map

from .measuring import DEVICES
from .peers import TASKS, tolerance
from .steps import STEP, VALUE, images, in_float64, timed_call, title

SHAPES = {"cpu": [(1, 1, 256, 256), (1, 3, 1080, 1920)], "cuda": [(1, 1, 256, 256), (8, 3, 1080, 1920)]}
INPUTS = [(device, shape) for device in DEVICES for shape in SHAPES[device]]
each_input = pytest.mark.parametrize(("device", "shape"), INPUTS, ids=lambda item: str(item).replace(" ", ""))


@functools.cache
def exact_value(device, shape, task, padding):
    function = TASKS[task]["fused_ssim"]()
    return in_float64(functools.partial(function, padding=padding), *images(device, shape))


RACES = [("window 11", STEP), ("window 11", VALUE), ("windows 11 + 22", STEP), ("ms_ssim", STEP)]


@pytest.mark.parametrize(("task", "mode", "name"), [(*race, name) for race in RACES for name in TASKS[race[0]]])
@each_input
def test_against_peers(measure, device, shape, task, mode, name):
    if name == "scikit-image" and (mode, device) != (VALUE, "cpu"):
        pytest.skip("scikit-image has only values on the CPU")
    function, (x, y) = TASKS[task][name](), images(device, shape)
    exact = exact_value(device, shape, task, "reflect" if name == "torchmetrics" else "valid")
    assert abs(function(x.detach().requires_grad_(mode == STEP), y).item() - exact) <= tolerance(name)
    measure(title(device, shape, task, mode), name, timed_call(function, x, y, mode), device, x.numel(), peak=True)


def both(convert):
    return lambda x, y: (convert(x), convert(y))


# How each changes the images, and its keywords.
FEATURES = {
    "float32": (None, {}),
    "float16": (both(torch.Tensor.half), {}),
    "bfloat16": (both(torch.Tensor.bfloat16), {}),
    "uint8 target": (lambda x, y: (x, (255 * y).to(torch.uint8)), {}),
    "uint16 target": (lambda x, y: (x, (65535 * y).int().to(torch.uint16)), {}),
    "channels last": (both(lambda image: image.contiguous(memory_format=torch.channels_last)), {}),
    "transposed": (both(lambda image: image.mT.contiguous().mT), {}),
    "cropped": (both(lambda image: torch.nn.functional.pad(image, (3, 3, 3, 3))[..., 3:-3, 3:-3]), {}),
    "zero padding": (None, {"padding": "same"}),
    "reflection": (None, {"padding": "reflect"}),
    "mask": (None, {}),
    "l1": (None, {"l1_weight": 1.0}),
    "both gradients": (lambda x, y: (x, y.detach().requires_grad_()), {}),
}


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("mode", [STEP, VALUE])
@each_input
def test_feature(measure, device, shape, mode, name):
    if (name, mode) == ("both gradients", VALUE):
        pytest.skip("a value has no gradients")
    (convert, keywords), (x, y) = FEATURES[name], images(device, shape)
    mask = y[0, 0] != y[0, 0, 100, 100] if name == "mask" else None
    x, y = convert(x, y) if convert else (x, y)
    criterion = functools.partial(WeightedMultiWindowSSIM(11, **keywords), mask=mask)
    assert abs(criterion(x[:1], y[:1]).item() - criterion(x[:1].double(), y[:1]).item()) <= 1e-6
    measure(title(device, shape, "features", mode), name, timed_call(criterion, x, y, mode), device, x.numel())


FUNCTIONS = {"ssim": ssim, "ssim_map": lambda x, y: ssim_map(x, y).mean(), "ms_ssim": ms_ssim}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("mode", [STEP, VALUE])
@each_input
def test_function(measure, device, shape, mode, name):
    function, (x, y) = FUNCTIONS[name], images(device, shape)
    assert abs(function(x[:1], y[:1]).item() - in_float64(function, x[:1], y[:1])) <= 1e-6
    measure(title(device, shape, "functions", mode), name, timed_call(function, x, y, mode), device, x.numel())


class EmptyFunction(torch.autograd.Function):
    """What autograd alone costs a loss that is written in Python."""

    @staticmethod
    def forward(ctx, x, y):
        ctx.save_for_backward(x, y)
        return x.new_empty(())

    @staticmethod
    def backward(ctx, upstream):
        return torch.empty_like(ctx.saved_tensors[0]), None


@pytest.mark.parametrize("name", ["an empty Function", "fused_ssim"])
@pytest.mark.parametrize("device", DEVICES)
def test_overhead(measure, device, name):
    """On images so small that the host's work is most of the time."""
    shape = (1, 1, 22, 22) if device == "cpu" else (1, 1, 256, 256)
    function, (x, y) = WeightedMultiWindowSSIM() if name == "fused_ssim" else EmptyFunction.apply, images(device, shape)
    assert function(x, y).shape == ()
    measure(title(device, shape, "overhead", STEP), name, timed_call(function, x, y, STEP), device, x.numel())
