"""The images, and the calls on them that are timed."""

import functools

import torch

STEP, VALUE = "loss step", "value"


@functools.lru_cache(maxsize=1)
def images(device, shape):
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(shape, generator=generator)
    return x.to(device), (x + 0.1 * torch.randn(shape, generator=generator)).clamp(0, 1).to(device)


def timed_call(function, x, y, mode):
    """A loss step is a forward and a backward pass, as a training loop makes them."""
    if mode == VALUE:
        return lambda: function(x, y)
    x = x.detach().requires_grad_()

    def step():
        function(x, y).backward()
        x.grad = y.grad = None

    return step


def title(device, shape, *parts):
    return ", ".join([device, "x".join(map(str, shape)), *parts])


def in_float64(function, x, y):
    """A few images at a time, to save memory."""
    count = max(1, 2**20 // x[0].numel())
    parts = zip(x.split(count), y.split(count), strict=True)
    return sum(len(a) * function(a.double(), b.double()).item() for a, b in parts) / len(x)
