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


def as_dtype(image, dtype):
    if dtype.is_floating_point:
        return image.to(dtype)
    return (image * torch.iinfo(dtype).max).round().to(torch.int32).to(dtype)


def _inside(image, rows, columns):
    """The image as a slice of a larger tensor, whose other elements would spoil any result that read them."""
    n, c, height, width = image.shape
    fill = torch.nan if image.is_floating_point() else 1
    view = image.new_full((n, c, 2 * height + 4, 2 * width + 4), fill)[..., rows, columns][..., :height, :width]
    return view.copy_(image)


LAYOUTS = {
    "dense": lambda image: image,
    "channels last": lambda image: image.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
    "transposed": lambda image: image.mT.contiguous().mT,
    "batch last": lambda image: image.permute(1, 2, 3, 0).contiguous().permute(3, 0, 1, 2),
    "crop": lambda image: _inside(image, slice(3, None), slice(1, None)),
    "step 2": lambda image: _inside(image, slice(None, None, 2), slice(1, None, 2)),
    "expanded": lambda image: image[:1].expand(image.shape),
}
