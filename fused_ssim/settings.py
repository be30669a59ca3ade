"""Checks the keywords of the public functions and resolves them into one hashable value."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import torch

from .windows import default_sigma

WindowKind = Literal["gaussian", "uniform"]
Padding = Literal["valid", "same", "reflect"]
Reduction = Literal["mean", "none"]
DataRange = float | tuple[float, float] | None

# Keeps the kernels' float32 constants, and their squares, finite.
LARGEST_FACTOR = 1e6
LARGEST_RANGE = 1e30


class Settings(NamedTuple):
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


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float, Real)) and not isinstance(value, bool)


def _as_float(number: Any) -> float:
    """operator.index keeps torch.compile from taking an integer for a dynamic size."""
    return float(operator.index(number) if isinstance(number, int) else number)


def checked_factor(name: str, value: Any) -> float:
    if not _is_number(value):
        raise TypeError(f"{name} must be a Python number, but is {value!r}")
    if not 0 <= value <= LARGEST_FACTOR:
        raise ValueError(f"{name} must be between 0 and {LARGEST_FACTOR:g}, but is {value!r}")
    return _as_float(value)


def checked_positive(name: str, value: Any) -> float:
    if checked_factor(name, value) < 1 / LARGEST_FACTOR:
        raise ValueError(f"{name} must be positive, but is {value!r}")
    return _as_float(value)


def _checked_size(name: str, value: Any) -> int:
    if not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    if int(value) < 3:
        raise ValueError(f"{name} must be at least 3, but is {value!r}")
    return operator.index(value)


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but is {value!r}")


def checked_each(name: str, values: Any, check: Callable[[str, Any], Any], count: int | None = None) -> tuple[Any, ...]:
    """Checks a sequence, or one value that stands for a sequence of one."""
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
        raise TypeError(f"data_range must be None, a Python number or (low, high), but is {data_range!r}")
    low, high = _as_float(ends[0]), _as_float(ends[1])
    if not (-math.inf < low < high < math.inf and 1 / LARGEST_RANGE <= high - low <= LARGEST_RANGE):
        raise ValueError(f"data_range must have a positive width, from 1e-30 to 1e30, but is {data_range!r}")
    return low, high


def _resolve(
    x_dtype: torch.dtype,
    y_dtype: torch.dtype,
    window_sizes: Any,
    window_weights: Any,
    w_m: Any,
    w_s: Any,
    w_c: Any,
    window: Any,
    sigmas: Any,
    data_range: Any,
    padding: Any,
    reduction: Any,
    k1: Any,
    k2: Any,
    l1_weight: Any = 0.0,
    as_loss: bool = False,
    unreduced: str | None = None,
) -> Settings:
    """`unreduced` is "plane" or "map", for callers that do the rest of the reduction themselves."""
    _check_choice("window", window, ("gaussian", "uniform"))
    _check_choice("padding", padding, ("valid", "same", "reflect"))
    _check_choice("reduction", reduction, ("mean", "none"))
    sizes = checked_each("window_sizes", window_sizes, _checked_size)
    count = len(sizes)
    if window_weights is None:
        window_weights = (1 / count,) * count
    weights = checked_each("window_weights", window_weights, checked_factor, count)
    if sigmas is None:
        sigmas = [default_sigma(size) if window == "gaussian" else 0.0 for size in sizes]
    elif window == "gaussian":
        sigmas = checked_each("sigmas", sigmas, checked_positive, count)
    else:
        raise ValueError(f"sigmas is {sigmas!r}, but a uniform window has none")

    used = [i for i in range(count) if weights[i] > 0] or [0]
    return Settings(
        window_sizes=tuple([sizes[i] for i in used]),
        window_weights=tuple([weights[i] for i in used]),
        sigmas=tuple([sigmas[i] for i in used]),
        x_range=_resolve_range(data_range, x_dtype),
        y_range=_resolve_range(data_range, y_dtype),
        w_m=checked_factor("w_m", w_m),
        w_s=checked_factor("w_s", w_s),
        w_c=checked_factor("w_c", w_c),
        k1=checked_factor("k1", k1),
        k2=checked_factor("k2", k2),
        l1_weight=checked_factor("l1_weight", l1_weight),
        padding=padding,
        reduction=unreduced or ("batch" if reduction == "mean" else "image"),
        as_loss=as_loss,
    )


_resolve_cached = functools.lru_cache(maxsize=256, typed=True)(_resolve)


def resolve(*arguments: Any) -> Settings:
    """Takes the arguments of `_resolve`. On a small image, checking them anew would take longer than the kernel."""
    if not torch.compiler.is_compiling():
        try:
            return _resolve_cached(*arguments)
        except TypeError:  # a list, which has no hash; or a wrong type, which the next line reports
            pass
    return _resolve(*arguments)
