"""The loss beside its peers, and each of its features beside plain float32."""

import functools

import pytest
import torch

from fused_ssim import WeightedMultiWindowSSIM, ms_ssim, ssim, ssim_map

from . import peers
from .measuring import DEVICES
from .steps import STEP, VALUE, images, in_float64, timed_call, title

SHAPES = {"cpu": [(1, 1, 256, 256), (1, 3, 1080, 1920)], "cuda": [(1, 1, 256, 256), (8, 3, 1080, 1920)]}
INPUTS = [(device, shape) for device in DEVICES for shape in SHAPES[device]]
each_input = pytest.mark.parametrize(("device", "shape"), INPUTS, ids=lambda item: str(item).replace(" ", ""))


@functools.cache
def exact_value(device, shape, task, padding):
    function = peers.TASKS[task]["fused_ssim"]()
    return in_float64(functools.partial(function, padding=padding), *images(device, shape))


RACES = [("windows 11 + 22", STEP), ("window 11", STEP), ("window 11", VALUE), ("ms_ssim", STEP)]


@pytest.mark.parametrize(("task", "mode", "name"), [(*each, name) for each in RACES for name in peers.TASKS[each[0]]])
@each_input
def test_against_peers(measure, device, shape, task, mode, name):
    if name == "scikit-image" and (mode, device) != (VALUE, "cpu"):
        pytest.skip("it has only values on the CPU")
    function, (x, y) = peers.made(peers.TASKS[task][name]), images(device, shape)
    exact = exact_value(device, shape, task, "reflect" if name == "torchmetrics" else "valid")
    assert abs(function(x.detach().requires_grad_(mode == STEP), y).item() - exact) <= peers.tolerance(name)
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
    "mask of 5% dead pixels": (None, {}),
    "l1": (None, {"l1_weight": 1.0}),
    "both gradients": (lambda x, y: (x, y.detach().requires_grad_()), {}),
}


@pytest.mark.parametrize(
    ("mode", "name"), [(m, n) for m in (STEP, VALUE) for n in FEATURES if (m, n) != (VALUE, "both gradients")]
)
@each_input
def test_features(measure, device, shape, mode, name):
    (convert, keywords), (x, y) = FEATURES[name], images(device, shape)
    mask = peers.dead_pixel_mask(x) if name.startswith("mask") else None
    x, y = convert(x, y) if convert else (x, y)
    criterion = functools.partial(WeightedMultiWindowSSIM(11, **keywords), mask=mask)
    assert abs(criterion(x[:1], y[:1]).item() - criterion(x[:1].double(), y[:1]).item()) <= 1e-6
    measure(title(device, shape, "features", mode), name, timed_call(criterion, x, y, mode), device, x.numel())


FUNCTIONS = {"ssim": ssim, "ssim_map": lambda x, y: ssim_map(x, y).mean(), "ms_ssim": ms_ssim}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("mode", [STEP, VALUE])
@each_input
def test_functions(measure, device, shape, mode, name):
    function, (x, y) = FUNCTIONS[name], images(device, shape)
    assert abs(function(x[:1], y[:1]).item() - in_float64(function, x[:1], y[:1])) <= 1e-6
    measure(title(device, shape, "functions", mode), name, timed_call(function, x, y, mode), device, x.numel())


FURTHER_SHAPES = {
    "volumes": [(1, 1, 128, 128, 128), (2, 1, 23, 41, 57), (1, 1, 90, 201, 233)],
    "a mask": [(3, 1, 97, 131), (2, 2, 901, 1203)],
    "a range for each image": [(3, 1, 97, 131), (2, 2, 901, 1203)],
    "ms_ssim": [(2, 1, 181, 203), (2, 2, 901, 1203)],
}
FURTHER = [
    pytest.param(task, shape, name, marks=[pytest.mark.large] * ("compiled" in name), id=f"{task}-{i}-{name}")
    for task, shapes in FURTHER_SHAPES.items()
    for i, shape in enumerate(shapes)
    for name in peers.TASKS[task]
    if i == 0 or "compiled" not in name
]


@pytest.mark.parametrize(("task", "shape", "name"), FURTHER)
@pytest.mark.parametrize("device", DEVICES)
def test_further_kinds(measure, device, task, shape, name):
    function, (x, y) = peers.made(peers.TASKS[task][name]), images(device, shape)
    exact = peers.TASKS[task]["fused_ssim"]()(x.double(), y.double()).item()
    assert abs(function(x.detach().requires_grad_(), y).item() - exact) <= peers.tolerance(name)
    measure(title(device, shape, "further", task), name, timed_call(function, x, y, STEP), device, x.numel())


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
    criterion, (x, y) = WeightedMultiWindowSSIM(), images(device, shape)
    assert abs(criterion(x, y).item() - in_float64(criterion, x, y)) <= 1e-6
    call = timed_call(criterion if name == "fused_ssim" else EmptyFunction.apply, x, y, STEP)
    measure(title(device, shape, "overhead", STEP), name, call, device, x.numel())
