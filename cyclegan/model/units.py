"""What a model knows about its data. It is found when a run starts, and stored with the model."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from ..config import Reading
from ..images.ranges import Domain
from ..images.reader import Reader
from .encoding import Encoder, Knots

USUAL_CONTRAST = 0.15  # of an 8-bit thermal picture, which the weights of the losses are made for


@dataclass(frozen=True)
class Calibration:
    """How the generators are fitted to the data before they train. Its numbers are in the networks' units."""

    # A generator adds its change to its "input", or to a "profile". The paper's starts from "nothing".
    start: Literal["input", "profile", "nothing"] = "nothing"
    contrasts: dict[str, float] = field(default_factory=lambda: dict.fromkeys("AB", USUAL_CONTRAST))  # local ones
    tone_curve: Knots = ()  # from the source's range to the infrared one
    profiles: dict[str, list[float]] = field(default_factory=dict)  # each domain's level, as a polynomial in the height
    detail_gain: float = 0.0  # the share of the input's detail that is added to a profile
    reason: str = "as it was chosen when the run started"  # what the tone curve is, and why


@dataclass(frozen=True)
class Units:
    """How a model's files are read, and how its generators are calibrated."""

    domains: dict[str, Domain]  # "A" is the source, and "B" is infrared
    reading: Reading = field(default_factory=Reading)
    calibration: Calibration = field(default_factory=Calibration)
    crop: int | None = None  # the side of the training crops
    classes: dict[str, int] = field(default_factory=dict)  # from a label's value to its one-hot channel
    heights: bool = False  # whether a channel gives each pixel's height in the frame

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Units":
        """Reverses `dataclasses.asdict`."""
        domains = {name: Domain(**domain) for name, domain in fields["domains"].items()}
        records: Any = {"reading": Reading(**fields["reading"]), "calibration": Calibration(**fields["calibration"])}
        return cls(**{**fields, **records, "domains": domains})

    @property
    def class_count(self) -> int:
        return len(set(self.classes.values()))

    def reader(self, name: str) -> Reader:
        """Returns the reader for the files of domain "A" or "B"."""
        return Reader(name == "B", self.domains[name].channels == 3, self.reading)

    def encoder(self, name: str) -> Encoder:
        """Returns the encoder of domain "A" or "B"."""
        if name == "B":
            return Encoder(self.domains[name])
        return Encoder(self.domains[name], self.calibration.tone_curve, dithers=self.calibration.start == "input")

    def toned(self, values: list[float]) -> list[float]:
        """Returns the infrared values that the tone curve gives to these values of the source."""
        infrared = self.domains["B"]
        return (infrared.middle + infrared.radius * self.encoder("A").encode(torch.tensor(values)).double()).tolist()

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
