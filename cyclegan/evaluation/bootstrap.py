"""Intervals that say how much a number would change with another draw of images."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .spectrum import Values


class Estimate(NamedTuple):
    value: float
    low: float  # of the 95% interval
    high: float


Estimates = dict[str, Estimate]


def bootstrap(measure: Callable[..., dict[str, float]], *sets: Values, draws: int = 200) -> Estimates:
    """Applies `measure` to sets with one row for each image, and to draws from them with replacement.

    Repeated images make every distance larger, so the draws' spread is centred on the value itself.
    """
    rng = np.random.default_rng(0)
    drawn = [measure(*(rows[rng.integers(len(rows), size=len(rows))] for rows in sets)) for _ in range(draws)]
    estimates = {}
    for name, value in measure(*sets).items():
        low, middle, high = np.percentile([draw[name] for draw in drawn], [2.5, 50, 97.5])
        floor = 0 if value >= 0 and low >= 0 else -np.inf
        estimates[name] = Estimate(float(value), float(max(value + low - middle, floor)), float(value + high - middle))
    return estimates


def means(columns: dict[str, Values]) -> Estimates:
    return bootstrap(lambda rows: dict(zip(columns, rows.mean(0), strict=True)), np.column_stack([*columns.values()]))
