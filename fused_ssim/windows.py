"""The weights of a window. Both kinds are separable, so a row of taps for each direction describes them."""

import math
from typing import NamedTuple


class Window(NamedTuple):
    taps: list[float]  # symmetric, with sum 1
    depth_taps: list[float]  # the same across slices; an image has one
    variance_factor: float  # multiplies the variances and the covariance
    weight: float  # w_i of Eq. 15

    def along_axes(self, spatial_dims: int) -> list[list[float]]:
        """Return the taps of each spatial axis, in the order of a tensor's."""
        return [self.depth_taps, self.taps, self.taps][-spatial_dims:]


def default_sigma(size: int) -> float:
    """Return a sigma in proportion to the size, since at a fixed one more taps would add almost nothing."""
    return 1.5 * size / 11


def _taps(size: int, sigma: float) -> list[float]:
    squares = [(i - (size - 1) / 2) ** 2 for i in range(size)]
    taps = [math.exp((squares[size // 2] - square) / (2 * sigma**2)) if sigma else 1.0 for square in squares]
    total = sum(taps)
    return [tap / total for tap in taps]


def make_window(size: int, sigma: float, weight: float = 1.0, depth: int = 1) -> Window:
    """Return a Gaussian window or, for sigma 0, the uniform one of Eq. 4-6, which divides by N - 1."""
    count = size * size * depth
    return Window(
        _taps(size, sigma), _taps(depth, sigma * (depth / size)), 1.0 if sigma else count / (count - 1), weight
    )
