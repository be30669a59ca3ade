"""Checks the keywords of the public functions and resolves them into one hashable value."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import torch

from .windows import Window, default_sigma, make_window

WindowKind = Literal["gaussian", "uniform"]
Padding = Literal["valid", "same", "reflect"]
Reduction = Literal["mean", "none"]
DataRange = float | tuple[float, float] | torch.Tensor | None

# Keeps the kernels' float32 constants, and their squares, finite.
LARGEST_FACTOR = 1e6
LARGEST_RANGE = 1e30


class Keywords(NamedTuple):
    """The keywords of a public function, as they were given. docs/interface.md describes them."""

    window_sizes: Any = (11,)
    window_weights: Any = None
    w_m: Any = 1.0
    w_s: Any = 1.0
    w_c: Any = 1.0
    window: Any = "gaussian"
    sigmas: Any = None
    padding: Any = "valid"
    reduction: Any = "mean"
    k1: Any = 0.01
    k2: Any = 0.03
    l1_weight: Any = 0.0
    spatial_dims: Any = None
    depth_sizes: Any = None
    scale_weights: Any = None
    result: Literal["similarity", "loss", "map", "multiscale"] = "similarity"


class Settings(NamedTuple):
    """What the kernels and the reference are asked to compute."""

    window_sizes: tuple[int, ...]
    window_weights: tuple[float, ...]
    sigmas: tuple[float, ...]  # 0 for a uniform window
    x_range: tuple[float, ...]  # low and high
    y_range: tuple[float, ...]
    w_m: float
    w_s: float
    w_c: float
    k1: float
    k2: float
    l1_weight: float
    padding: str
    reduction: str  # one value for each "batch", "image" or "plane", or the "map"
    as_loss: bool  # the sum of w_i (1 - SSIM_i), else of w_i SSIM_i
    spatial_dims: int = 2
    scale_weights: tuple[float, ...] | None = None  # the exponents of MS-SSIM
    depth_sizes: tuple[int, ...] | None = None  # without them, a volume's windows are cubes

    def depths(self) -> tuple[int, ...]:
        """Return how many slices each window covers."""
        return self.depth_sizes or (self.window_sizes if self.spatial_dims == 3 else (1,) * len(self.window_sizes))

    def largest_sides(self) -> tuple[int, ...]:
        """Return the size of the largest window along each spatial axis."""
        size = max(self.window_sizes)
        return (max(self.depths()), size, size)[-self.spatial_dims :]

    def windows(self) -> list[Window]:
        described = zip(self.window_sizes, self.sigmas, self.window_weights, self.depths(), strict=True)
        return [make_window(size, sigma, weight, depth) for size, sigma, weight, depth in described]


def _is_number(value: object) -> bool:
    """Equal numbers must be equally valid, such as 13 and 13.0, since the cache cannot tell them apart."""
    return isinstance(value, (int, float, Real))


def _as_float(number: Any) -> float:
    """operator.index keeps torch.compile from taking an integer for a dynamic size."""
    return float(operator.index(number) if isinstance(number, int) else number)


def _checked_factor(name: str, value: Any) -> float:
    if not _is_number(value):
        raise TypeError(f"{name} must be a Python number, but is {value!r}")
    if not 0 <= value <= LARGEST_FACTOR:
        raise ValueError(f"{name} must be between 0 and {LARGEST_FACTOR:g}, but is {value!r}")
    return _as_float(value)


def _checked_positive(name: str, value: Any) -> float:
    if _checked_factor(name, value) < 1 / LARGEST_FACTOR:
        raise ValueError(f"{name} must be positive, but is {value!r}")
    return _as_float(value)


def _checked_size(name: str, value: Any, least: int = 3) -> int:
    if not _is_number(value) or value % 1 != 0:
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value!r}")
    return operator.index(value) if isinstance(value, int) else int(value)


def _checked_depth(name: str, value: Any) -> int:
    return _checked_size(name, value, 1)


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but is {value!r}")


def _checked_each(
    name: str, values: Any, check: Callable[[str, Any], Any], count: int | None = None
) -> tuple[Any, ...]:
    """Check a sequence, or one value that stands for a sequence of one."""
    listed = tuple(values) if isinstance(values, Iterable) else (values,)
    if len(listed) == 0:
        raise ValueError(f"{name} must not be empty, but is {values!r}")
    if count is not None and len(listed) != count:
        raise ValueError(f"{name} must have one entry for each of the {count} window_sizes, but is {values!r}")
    return tuple([check(f"each of {name}", value) for value in listed])


def _resolve_range(data_range: Any, dtype: torch.dtype) -> tuple[float, float]:
    if data_range is None:
        if dtype.is_floating_point or dtype == torch.bool:
            return 0.0, 1.0
        if torch.iinfo(dtype).bits > 16:
            raise ValueError(f"data_range is None, but must be given for {dtype}: no image spans that type")
        return float(torch.iinfo(dtype).min), float(torch.iinfo(dtype).max)
    ends = data_range if isinstance(data_range, Sequence) else (0, data_range)
    if len(ends) != 2 or not (_is_number(ends[0]) and _is_number(ends[1])):
        raise TypeError(
            f"data_range must be None, a number, a tensor, or two Python numbers (low, high), but is {data_range!r}"
        )
    low, high = _as_float(ends[0]), _as_float(ends[1])
    if not (-math.inf < low < high < math.inf and 1 / LARGEST_RANGE <= high - low <= LARGEST_RANGE):
        raise ValueError(f"data_range must have a positive width, from 1e-30 to 1e30, but is {data_range!r}")
    return low, high


def _resolve_windows(keywords: Keywords) -> list[tuple[Any, ...]]:
    """Return the sizes, weights, sigmas and depths of the windows whose weight is not 0."""
    _check_choice("window", keywords.window, ("gaussian", "uniform"))
    sizes = _checked_each("window_sizes", keywords.window_sizes, _checked_size)
    count, sigmas = len(sizes), keywords.sigmas
    if keywords.result == "map" and count != 1:
        raise ValueError(f"a map is of one window, but window_sizes is {keywords.window_sizes!r}")
    weights = (1 / count,) * count if keywords.window_weights is None else keywords.window_weights
    weights = _checked_each("window_weights", weights, _checked_factor, count)
    if sigmas is None:
        sigmas = [default_sigma(size) if keywords.window == "gaussian" else 0.0 for size in sizes]
    elif keywords.window == "gaussian":
        sigmas = _checked_each("sigmas", sigmas, _checked_positive, count)
    else:
        raise ValueError(f"sigmas is {sigmas!r}, but a uniform window has none")
    depths = sizes if keywords.depth_sizes is None else keywords.depth_sizes
    depths = _checked_each(
        "depth_sizes", depths if isinstance(depths, Iterable) else (depths,) * count, _checked_depth, count
    )
    used = [i for i in range(count) if weights[i] > 0] or [0]
    return [tuple([values[i] for i in used]) for values in (sizes, weights, sigmas, depths)]


def _resolve(keywords: Keywords, data_range: Any, x_dtype: torch.dtype, y_dtype: torch.dtype, ndim: int) -> Settings:
    _check_choice("padding", keywords.padding, ("valid", "same", "reflect"))
    _check_choice("reduction", keywords.reduction, ("mean", "none"))
    if keywords.spatial_dims not in (None, 2, 3):
        raise ValueError(f"spatial_dims must be 2, 3 or None, but is {keywords.spatial_dims!r}")
    spatial_dims = 3 if keywords.spatial_dims == 3 or (keywords.spatial_dims is None and ndim > 4) else 2
    sizes, weights, sigmas, depths = _resolve_windows(keywords)
    if keywords.depth_sizes is not None and spatial_dims == 2:
        raise ValueError(
            f"depth_sizes is {keywords.depth_sizes!r}, but only volumes have a depth: pass tensors of five dimensions, "
            "or spatial_dims=3"
        )
    scale_weights = None
    if keywords.result == "multiscale":
        scale_weights = _checked_each("scale_weights", keywords.scale_weights, _checked_positive)
    return Settings(
        window_sizes=sizes,
        window_weights=weights,
        sigmas=sigmas,
        x_range=_resolve_range(data_range, x_dtype),
        y_range=_resolve_range(data_range, y_dtype),
        w_m=_checked_factor("w_m", keywords.w_m),
        w_s=_checked_factor("w_s", keywords.w_s),
        w_c=_checked_factor("w_c", keywords.w_c),
        k1=_checked_factor("k1", keywords.k1),
        k2=_checked_factor("k2", keywords.k2),
        l1_weight=_checked_factor("l1_weight", keywords.l1_weight),
        padding=keywords.padding,
        reduction="map" if keywords.result == "map" else "batch" if keywords.reduction == "mean" else "image",
        as_loss=keywords.result == "loss",
        spatial_dims=spatial_dims,
        scale_weights=scale_weights,
        depth_sizes=None if keywords.depth_sizes is None else depths,
    )


resolve_cached = functools.lru_cache(maxsize=256)(_resolve)


def resolve(keywords: Keywords, data_range: Any, x_dtype: torch.dtype, y_dtype: torch.dtype, ndim: int) -> Settings:
    """Check the keywords, and return the settings for inputs of these dtypes and this number of dimensions.

    The result is cached, since on a small image the checks would take longer than the kernel.
    """
    if not torch.compiler.is_compiling():
        try:
            return resolve_cached(keywords, data_range, x_dtype, y_dtype, ndim)
        except TypeError:  # a list, which has no hash; or a wrong type, which the next line reports
            pass
    return _resolve(keywords, data_range, x_dtype, y_dtype, ndim)
