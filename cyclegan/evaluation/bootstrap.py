"""Intervals that say how much a number would change with another draw of images."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .spectrum import Values

FEWEST_IMAGES = 3  # from which there is an interval


class Estimate(NamedTuple):
    """A number and its 95% interval, which is NaN for too few images."""

    value: float
    low: float
    high: float

    def is_clearly_below(self, other: "Estimate") -> bool:
        """Says whether the 95% interval of the difference of two independent estimates lies below 0."""
        return other.value - self.value > math.hypot(self.high - self.value, other.value - other.low)


Estimates = dict[str, Estimate]


def bootstrap(measure: Callable[..., dict[str, float]], *sets: Values, draws: int = 200) -> Estimates:
    """Applies `measure` to sets with one row for each image, and to draws from them with replacement.

    Repeated images make every distance larger, so the draws' spread is centred on the value itself.
    """
    if min(map(len, sets)) < FEWEST_IMAGES:
        return {name: Estimate(float(value), math.nan, math.nan) for name, value in measure(*sets).items()}
    rng = np.random.default_rng(0)
    drawn = [measure(*(rows[rng.integers(len(rows), size=len(rows))] for rows in sets)) for _ in range(draws)]
    estimates = {}
    for name, value in measure(*sets).items():
        low, middle, high = np.percentile([draw.get(name, value) for draw in drawn], [2.5, 50, 97.5])
        floor = 0 if value >= 0 and low >= 0 else -np.inf
        estimates[name] = Estimate(float(value), float(max(value + low - middle, floor)), float(value + high - middle))
    return estimates


def mean_of(values: Values) -> Estimate:
    """Returns the mean of one number for each image."""
    return bootstrap(lambda drawn: {"mean": drawn.mean()}, values)["mean"]


def means(columns: dict[str, Values]) -> Estimates:
    """Returns the mean of each column that has any number, over the images that have one."""
    return {name: mean_of(values[known]) for name, values in columns.items() if (known := np.isfinite(values)).any()}
