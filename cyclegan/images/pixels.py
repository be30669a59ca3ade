"""Operations on the pixels of one image: colour, size, and the filling of missing pixels."""

import functools
from typing import Any

import numpy as np
import PIL.Image
import torch
import torch.nn.functional as F
from torch import Tensor

from .raster import Image

RED_SHARE, BLUE_SHARE = 0.299, 0.114  # of the brightness, as in ITU-R BT.601


def to_tensor(image: Image) -> Tensor:
    """Returns an (H, W) or (H, W, C) array as a (C, H, W) tensor that shares its memory."""
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)


def brightness(red: Any, green: Any, blue: Any) -> Any:
    """Mixes three float arrays or tensors. Equal ones give exactly that value back."""
    return green + RED_SHARE * (red - green) + BLUE_SHARE * (blue - green)


def to_grey(image: Image) -> Image:
    """Returns the (H, W) brightness of an image, in its own type."""
    if image.ndim == 2:
        return image
    if image.dtype == np.uint8:
        return np.array(PIL.Image.fromarray(image).convert("L"))
    grey = np.empty(image.shape[:2], image.dtype)
    for top in range(0, len(image), 64):  # in strips, which stay in the cache
        strip = brightness(*np.moveaxis(image[top : top + 64], 2, 0).astype(np.float32))
        grey[top : top + 64] = strip if image.dtype.kind == "f" else strip.round()
    return grey


def scaled_shape(shape: tuple[int, ...], shorter_side: int | None) -> tuple[int, int]:
    """Returns the height and width at which a model that was trained with `--resize shorter_side` sees an image."""
    factor = shorter_side / min(shape[:2]) if shorter_side else 1
    return round(shape[0] * factor), round(shape[1] * factor)


@functools.lru_cache(maxsize=32)
def _coverage(new: int, old: int) -> Any:
    """Returns the sparse (new, old) matrix of each old pixel's share in each new one."""
    from scipy import sparse

    cuts = np.union1d(np.arange(new + 1) * old, np.arange(old + 1) * new)
    return sparse.csr_array(
        ((np.diff(cuts) / old).astype(np.float32), (cuts[:-1] // old, cuts[:-1] // new)), (new, old)
    )


def _area_means(image: Image, height: int, width: int) -> Image:
    rows = _coverage(height, image.shape[0]) @ image.reshape(len(image), -1).astype(np.float32, copy=False)
    columns = rows.reshape(height, image.shape[1], -1).swapaxes(0, 1).reshape(image.shape[1], -1)
    means: Image = _coverage(width, image.shape[1]) @ columns
    return np.ascontiguousarray(means.reshape(width, height, *image.shape[2:]).swapaxes(0, 1))


def resized(image: Image, height: int, width: int) -> Image:
    """Shrinks an image by averaging over areas, or enlarges it bicubically. A new size gives float32."""
    if image.shape[:2] == (height, width):
        return image
    if (missing := np.isnan(image)).any():
        result = resized(filled_image(image), height, width)
        result[_area_means(missing, height, width) > 0.5] = np.nan
        return result
    if height < image.shape[0]:
        return _area_means(image, height, width)
    enlarged = F.interpolate(to_tensor(image)[None].float(), (height, width), mode="bicubic")
    return np.ascontiguousarray(enlarged[0].permute(1, 2, 0).squeeze(2).numpy())


def nearest_samples(image: Image, height: int, width: int) -> Image:
    """Returns the pixels at the middles of a grid with that many rows and columns, without mixing any."""
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip((height, width), image.shape))  # noqa: B905
    samples: Image = image[rows[:, None], columns]
    return samples


def filled(images: Tensor) -> Tensor:
    """Replaces each NaN in (N, C, H, W) by a smooth continuation of the pixels around it, so that it makes no edge."""
    known = ~images.isnan()
    return _means_or_coarser(torch.where(known, images, 0), known.float())


def _means_or_coarser(sums: Tensor, weights: Tensor) -> Tensor:
    means = sums / weights.clamp_min(1e-12)
    if max(sums.shape[2:]) == 1:
        return means
    coarser = _means_or_coarser(F.avg_pool2d(sums, 2, ceil_mode=True), F.avg_pool2d(weights, 2, ceil_mode=True))
    return torch.where(weights > 0, means, F.interpolate(coarser, sums.shape[2:], mode="bilinear"))


def filled_image(image: Image) -> Image:
    """Does the same as `filled` for an (H, W) or (H, W, 3) array."""
    return np.ascontiguousarray(filled(to_tensor(image)[None])[0].permute(1, 2, 0).squeeze(2).numpy())
