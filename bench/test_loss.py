"""The loss beside its peers, and each of its features beside plain float32."""

import functools

import pytest
import torch

from fused_ssim import WeightedMultiWindowSSIM, ms_ssim, ssim, ssim_map

from .measuring import DEVICES
from .peers import TASKS, installed, tolerance
from .steps import STEP, VALUE, images, in_float64, timed_call, timed_calls, title

SHAPES = {"cpu": [(1, 1, 256, 256), (1, 3, 1080, 1920)], "cuda": [(1, 1, 256, 256), (8, 3, 1080, 1920)]}
INPUTS = [(device, shape) for device in DEVICES for shape in SHAPES[device]]
each_input = pytest.mark.parametrize(("device", "shape"), INPUTS, ids=lambda item: str(item).replace(" ", ""))


@functools.cache
def exact_value(device, shape, task, padding):
    function = TASKS[task]["fused_ssim"]()
    return in_float64(functools.partial(function, padding=padding), *images(device, shape))


RACES = [("window 11", STEP), ("window 11", VALUE), ("windows 11 + 22", STEP), ("ms_ssim", STEP)]


@pytest.mark.parametrize(("task", "mode"), RACES)
@each_input
def test_against_peers(measure, large, device, shape, task, mode):
    functions, (x, y) = installed(TASKS[task]), images(device, shape)
    if (mode, device) != (VALUE, "cpu"):
        functions.pop("scikit-image", None)  # it has only values on the CPU
    if task == "windows 11 + 22" and not large:
        del functions["compiled slices"]  # it compiles for a minute
    for name, function in functions.items():
        exact = exact_value(device, shape, task, "reflect" if name == "torchmetrics" else "valid")
        assert abs(function(x.detach().requires_grad_(mode == STEP), y).item() - exact) <= tolerance(name), name
    measure(title(device, shape, task, mode), timed_calls(functions, x, y, mode), device, x.numel(), peaks=True)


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


@pytest.mark.parametrize("mode", [STEP, VALUE])
@each_input
def test_features(measure, device, shape, mode):
    calls = {}
    for name, (convert, keywords) in FEATURES.items():
        x, y = images(device, shape)
        mask = y[0, 0] != y[0, 0, 100, 100] if name == "mask" else None
        x, y = convert(x, y) if convert else (x, y)
        criterion = functools.partial(WeightedMultiWindowSSIM(11, **keywords), mask=mask)
        assert abs(criterion(x[:1], y[:1]).item() - criterion(x[:1].double(), y[:1]).item()) <= 1e-6, name
        if mode == STEP or not y.requires_grad:
            calls[name] = timed_call(criterion, x, y, mode)
    measure(title(device, shape, "features", mode), calls, device, x.numel())


FUNCTIONS = {"ssim": ssim, "ssim_map": lambda x, y: ssim_map(x, y).mean(), "ms_ssim": ms_ssim}


@pytest.mark.parametrize("mode", [STEP, VALUE])
@each_input
def test_functions(measure, device, shape, mode):
    x, y = images(device, shape)
    for name, function in FUNCTIONS.items():
        assert abs(function(x[:1], y[:1]).item() - in_float64(function, x[:1], y[:1])) <= 1e-6, name
    measure(title(device, shape, "functions", mode), timed_calls(FUNCTIONS, x, y, mode), device, x.numel())


class EmptyFunction(torch.autograd.Function):
    """What autograd alone costs a loss that is written in Python."""

    @staticmethod
    def forward(ctx, x, y):
        ctx.save_for_backward(x, y)
        return x.new_empty(())

    @staticmethod
    def backward(ctx, upstream):
        return torch.empty_like(ctx.saved_tensors[0]), None


@pytest.mark.parametrize("device", DEVICES)
def test_overhead(measure, device):
    """On images so small that the host's work is most of the time."""
    shape = (1, 1, 22, 22) if device == "cpu" else (1, 1, 256, 256)
    criterion, (x, y) = WeightedMultiWindowSSIM(), images(device, shape)
    assert abs(criterion(x, y).item() - in_float64(criterion, x, y)) <= 1e-6
    calls = timed_calls({"an empty Function": EmptyFunction.apply, "fused_ssim": criterion}, x, y, STEP)
    measure(title(device, shape, "overhead", STEP), calls, device, x.numel())
