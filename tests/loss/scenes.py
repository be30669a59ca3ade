"""Pairs of images for tests."""

import torch

NEEDS = [(False, False), (True, False), (False, True), (True, True)]


def textured(shape, device="cpu"):
    x = torch.rand(shape)
    return x.to(device), (x + 0.1 * torch.randn(shape)).clamp(0, 1).to(device)


def flat_bright(shape, device="cpu"):
    """Little contrast at a high level, and one hot object, as thermal cameras see."""
    x = 0.8 + 0.002 * torch.rand(shape)
    x[..., 20:31, 17:30] += 0.19
    return x.to(device), (x + 0.001 * torch.randn(shape) - 0.01).to(device)


def fading(shape, sigma):
    """A Gaussian over the last two axes. In float32 it reaches 0, through the subnormal numbers, at 14.4 sigmas."""
    down, across = (torch.arange(side, dtype=torch.float64) - side // 2 for side in shape[-2:])
    return torch.exp(-(down[:, None] ** 2 + across**2) / (2 * sigma**2)).float().expand(shape)


def as_dtype(image, dtype):
    if dtype.is_floating_point:
        return image.to(dtype)
    return (image * torch.iinfo(dtype).max).round().to(torch.int32).to(dtype)


def _inside(image, start, step):
    """The image as a slice of a larger tensor, whose other elements would spoil any result that read them."""
    fill = torch.nan if image.is_floating_point() else 1
    larger = image.new_full((*image.shape[:2], *[step * side + 4 for side in image.shape[2:]]), fill)
    return larger[(..., *[slice(start, start + step * side, step) for side in image.shape[2:]])].copy_(image)


def _with_last(image, dim):
    return image.movedim(dim, -1).contiguous().movedim(-1, dim)


LAYOUTS = {
    "dense": lambda image: image,
    "channels last": lambda image: _with_last(image, 1),
    "transposed": lambda image: _with_last(image, 2),
    "batch last": lambda image: _with_last(image, 0),
    "crop": lambda image: _inside(image, 3, 1),
    "step 2": lambda image: _inside(image, 1, 2),
    "expanded": lambda image: image[:1].expand(image.shape),
}
