"""Converts between a file's values and the networks', in both directions."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..images.ranges import Domain
from ..images.reader import Reader

Knots = tuple[tuple[float, float], ...]
_TABLE_STEPS = 2**14


@dataclass(frozen=True)
class Units:
    """What a model knows about its data. It is found when a run starts, and stored with the model."""

    domains: dict[str, Domain]  # "A" is the source, and "B" is infrared
    crop: int | None = None  # the side of the training crops
    resize: int | None = None
    false_colour_to_grey: bool = False
    classes: dict[str, int] = dataclasses.field(default_factory=dict)  # from a label's value to its one-hot channel
    heights: bool = False  # whether a channel gives each pixel's height in the frame
    # The rest is what the plain networks need, in the networks' units.
    dithers: bool = False  # whether the source gets half a count of noise, which hides its contour lines
    tone_curve: Knots = ()  # from the source's range to the infrared one
    contrasts: dict[str, float] = dataclasses.field(default_factory=dict)  # each domain's typical local contrast
    # Each domain's mean level as a polynomial in the height. There are none if brighter means hotter.
    profiles: dict[str, tuple[float, ...]] = dataclasses.field(default_factory=dict)
    detail_gain: float = 0.0  # with those, how much of a photograph's detail a generator starts from

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Units":
        """Reverses `dataclasses.asdict`, also after a passage through JSON."""
        converted = {
            "domains": {name: Domain(**domain) for name, domain in fields["domains"].items()},
            "tone_curve": tuple(map(tuple, fields.get("tone_curve", ()))),
            "profiles": {name: tuple(profile) for name, profile in fields.get("profiles", {}).items()},
        }
        return cls(**{**fields, **converted})

    @property
    def class_count(self) -> int:
        return len(set(self.classes.values()))

    def reader(self, name: str) -> Reader:
        """Returns the reader for the files of domain "A" or "B"."""
        return Reader(name == "B", self.domains[name].channels == 3, self.false_colour_to_grey)

    def encoder(self, name: str) -> "Encoder":
        """Returns the encoder of domain "A" or "B"."""
        if name == "B":
            return Encoder(self.domains[name])
        return Encoder(self.domains[name], self.tone_curve, self.dithers)

    def further_channels(self, like: Tensor, labels: Tensor | None, top: int, height: int) -> list[Tensor]:
        """Returns a generator's inputs beside the image: one-hot labels, and the height from 1 down to -1.

        `like` is (N, C, H, W) and `labels` is (N, 1, H, W). They start at row `top` of a frame of that `height`.
        """
        channels = []
        if labels is not None:
            channels.append((labels == torch.arange(self.class_count, device=like.device)[:, None, None]).float())
        if self.heights:
            rows = torch.arange(height + like.shape[2], device=like.device, dtype=torch.float32)
            rows = (1 - 2 * rows / rows[:height][-1].clamp_min(1)).clamp_min(-1)
            channels.append(rows[top : top + like.shape[2], None].expand_as(like[:, :1]))
        return channels


class _Lookup(nn.Module):
    """A curve through knots, which goes on beyond them at its mean slope. It is a fine table, which any runtime has."""

    table: Tensor

    def __init__(self, inputs: Any, outputs: Any, low: float, high: float) -> None:
        super().__init__()
        if inputs[0] > inputs[-1]:
            inputs, outputs = inputs[::-1], outputs[::-1]
        self.low, self.high = low, high
        grid = low + (high - low) * np.arange(_TABLE_STEPS + 1) / _TABLE_STEPS
        beyond = (grid - grid.clip(inputs[0], inputs[-1])) * (outputs[-1] - outputs[0]) / (inputs[-1] - inputs[0])
        table = np.interp(grid, inputs, outputs) + beyond
        self.ends = float(table.min()), float(table.max())
        self.register_buffer("table", torch.tensor(table, dtype=torch.float32), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        position = (x.clamp(self.low, self.high) - self.low) * (_TABLE_STEPS / (self.high - self.low))
        index = position.long().clamp(0, _TABLE_STEPS - 1)  # a diverged network's NaN must not index outside it
        below = self.table[index]
        return below + (self.table[index + 1] - below) * (position - index)


class Encoder(nn.Module):
    """Maps a domain's range to [-1, 1] and then through the `tone_curve`, if there is one, and back again."""

    def __init__(self, domain: Domain, tone_curve: Knots = (), dithers: bool = False) -> None:
        super().__init__()
        self.domain, self.limit = domain, 1 + domain.headroom
        self.is_whole = domain.dtype != "float32"
        self.dithers = dithers and self.is_whole
        self.curve = self.inverse = None
        if tone_curve:
            inputs, outputs = np.array(tone_curve).T
            self.curve = _Lookup(inputs, outputs, -self.limit, self.limit)
            self.inverse = _Lookup(outputs, inputs, *self.curve.ends)

    def encode(self, values: Tensor, dither: Tensor | None = None) -> Tensor:
        """Returns the networks' values for float32 file values of any shape. `dither` is in counts."""
        values = values - self.domain.middle
        if self.dithers and dither is not None:
            values = values + dither
        x = values / self.domain.radius
        return x.clamp(-self.limit, self.limit) if self.curve is None else self.curve(x)

    def decode(self, x: Tensor) -> Tensor:
        """Returns float32 file values, which are whole numbers if the files' type has only those."""
        x = x.clamp(-self.limit, self.limit) if self.inverse is None else self.inverse(x)
        values = x * self.domain.radius + self.domain.middle
        if self.is_whole:
            limits = np.iinfo(self.domain.dtype)
            values = values.round().clamp(float(limits.min), float(limits.max))
        return values

    def as_stored(self, x: Tensor, dither: Tensor | None) -> Tensor:
        """Returns the networks' values as they would be after writing and reading a file. Gradients pass unchanged."""
        return x + (self.encode(self.decode(x.detach()), dither) - x.detach())
