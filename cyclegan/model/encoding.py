"""Converts between a file's values and the networks', in both directions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..images.ranges import Domain

Knots = Sequence[Sequence[float]]  # each an input and its output
_TABLE_STEPS = 2**14


class _Lookup(nn.Module):
    """A curve through knots, which goes on beyond them at its mean slope. It is a fine table, which any runtime has."""

    table: Tensor

    def __init__(self, inputs: Any, outputs: Any, low: float, high: float) -> None:
        super().__init__()
        if inputs[0] > inputs[-1]:
            inputs, outputs = inputs[::-1], outputs[::-1]
        self.low, self.high = low, high
        grid = low + (high - low) * np.arange(_TABLE_STEPS + 1) / _TABLE_STEPS
        self.slope = float((outputs[-1] - outputs[0]) / (inputs[-1] - inputs[0]))
        self.is_straight, self.offset = len(inputs) == 2, float(outputs[0] - self.slope * inputs[0])
        table = np.interp(grid, inputs, outputs) + self.slope * (grid - grid.clip(inputs[0], inputs[-1]))
        self.ends = float(table.min()), float(table.max())
        self.register_buffer("table", torch.tensor(table, dtype=torch.float32), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.is_straight:
            return self.slope * x + self.offset
        within = x.clamp(self.low, self.high)
        position = (within - self.low) * (_TABLE_STEPS / (self.high - self.low))
        index = position.long().clamp(0, _TABLE_STEPS - 1)  # a diverged network's NaN must not index outside it
        below = self.table[index]
        return below + (self.table[index + 1] - below) * (position - index) + self.slope * (x - within)


class Encoder(nn.Module):
    """Maps a domain's range to [-1, 1] and then through the `tone_curve`, if there is one, and back again.

    If it `dithers`, whole numbers get half a count of noise, which hides their contour lines.
    """

    def __init__(self, domain: Domain, tone_curve: Knots = (), dithers: bool = False) -> None:
        super().__init__()
        self.domain, self.limit = domain, 1 + domain.headroom
        is_whole = domain.dtype != "float32"
        self.dithers = dithers and is_whole
        self.counts = (float(np.iinfo(domain.dtype).min), float(np.iinfo(domain.dtype).max)) if is_whole else None
        self.curve = self.inverse = None
        if tone_curve:
            inputs, outputs = np.array(tone_curve).T
            self.curve = _Lookup(inputs, outputs, -self.limit, self.limit)
            self.inverse = _Lookup(outputs, inputs, *self.curve.ends)
        self.ends = self.curve.ends if self.curve else (-self.limit, self.limit)  # of what the networks see

    def encode(self, values: Tensor, dither: Tensor | None = None) -> Tensor:
        """Returns the networks' values for float32 file values of any shape. `dither` is in counts."""
        values = values - self.domain.middle
        if self.dithers and dither is not None:
            values = values + dither
        x = values / self.domain.radius
        return x if self.curve is None else self.curve(x)

    def view(self, values: Tensor, dither: Tensor | None = None) -> Tensor:
        """Does the same within the limits of what the networks see, so that no stray pixel sways their training."""
        return self.encode(values, dither).clamp(*self.ends)

    def decode(self, x: Tensor) -> Tensor:
        """Returns float32 file values, which are whole numbers if the files' type has only those."""
        x = x if self.inverse is None else self.inverse(x)
        values = x * self.domain.radius + self.domain.middle
        return values.round().clamp(*self.counts) if self.counts else values

    def as_stored(self, x: Tensor, dither: Tensor | None) -> Tensor:
        """Returns the networks' values as they would be after writing and reading a file. Gradients pass unchanged."""
        return x + (self.view(self.decode(x.detach()), dither) - x.detach())
