"""The weights of a window. Both kinds are separable, so one row of taps describes them."""

import math
from typing import NamedTuple


class Window(NamedTuple):
    taps: list[float]  # symmetric, with sum 1
    variance_factor: float  # multiplies the variances and the covariance
    weight: float  # w_i of Eq. 15


def default_sigma(size: int) -> float:
    """Return a sigma in proportion to the size, since at a fixed one more taps would add almost nothing."""
    return 1.5 * size / 11


def make_window(size: int, sigma: float, weight: float = 1.0, spatial_dims: int = 2) -> Window:
    """Return a Gaussian window or, for sigma 0, the uniform one of Eq. 4-6, which divides by N - 1."""
    if sigma == 0:
        return Window([1 / size] * size, size**spatial_dims / (size**spatial_dims - 1), weight)
    squares = [(i - (size - 1) / 2) ** 2 for i in range(size)]
    taps = [math.exp((squares[size // 2] - square) / (2 * sigma**2)) for square in squares]
    total = sum(taps)
    return Window([tap / total for tap in taps], 1.0, weight)
