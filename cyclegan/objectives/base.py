"""What the training loop needs from a kind of training: its data and its objective."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fused_ssim import WeightedMultiWindowSSIM

from ..config import Config
from ..data.frames import Frames
from ..images.ranges import Domain, find_domain
from ..model.saved import Units

Batch = tuple[Tensor, ...]
Network = Callable[[Tensor], Tensor]


class TestSet(NamedTuple):
    """What is translated when training ends, and what to compare that with."""

    source: Path
    real: Path
    labels: Path | None = None


class Data(ABC):
    units: Units
    test: TestSet | None
    summary: str

    @abstractmethod
    def __init__(self, root: Path, config: Any, device: torch.device, stored: Units | None) -> None:
        """Checks every file. A resumed run passes the units that it `stored`."""

    @abstractmethod
    def load(self, position: int, preview: bool = False) -> Batch:
        """The whole frames of a sample; for a preview, held-out ones if there are any. Runs on other threads."""

    @abstractmethod
    def crop(self, frames: Batch, rng: np.random.Generator | None) -> Batch:
        """A sample on the device, as the networks see it; without `rng`, not augmented."""


def settle_domain(name: str, train: Frames, test: Frames | None, config: Config, stored: Units | None) -> Domain:
    """The units of domain "A" or "B", which are found once, from its training images."""
    if stored:
        domain = stored.domains[name]
        domain.check_dtypes(train.extents)
    else:
        domain = find_domain(
            train.extents, config.range_a if name == "A" else config.range_b, f"--range-{name.lower()}"
        )
    for extent in test.extents if test else ():
        domain.check(extent)
    return domain


class Losses(NamedTuple):
    generators: Tensor
    discriminator: Tensor
    metrics: dict[str, Tensor]


class Objective(nn.Module, ABC):
    """Its buffers belong to one process. It has one direction for each discriminator, and those may run side by side."""

    generators: nn.ModuleDict  # by direction
    discriminators: nn.ModuleDict  # the discriminator or critic of each direction's output
    compiles_discriminators = True

    @abstractmethod
    def __init__(self, config: Any, units: Units) -> None:
        super().__init__()

    def prepare(self, step: int, rng: np.random.Generator) -> None:
        """Makes a step's random choices, which a CUDA graph cannot."""

    @abstractmethod
    def losses(self, direction: str, batch: Batch, generators: dict[str, Network], discriminator: Network) -> Losses:
        """Through the networks that are passed in, which may be compiled."""

    @abstractmethod
    def preview(self, batch: Batch) -> list[Tensor]:
        """The columns of a sample grid."""


class Task(NamedTuple):
    config: type[Config]
    data: type[Data]
    objective: type[Objective]


def reconstruction_loss(config: Config, ssim_weight: float, l1_weight: float) -> Callable[[Tensor, Tensor], Tensor]:
    """l1_weight * L1 + ssim_weight * the multi-window SSIM loss of images in [-1, 1], in one pass."""
    if ssim_weight == 0:
        return lambda x, y: l1_weight * nn.functional.l1_loss(x, y)
    weights = config.window_weights or [1 / len(config.windows)] * len(config.windows)
    return WeightedMultiWindowSSIM(
        config.windows,
        [ssim_weight * weight for weight in weights],
        config.w_m,
        config.w_s,
        config.w_c,
        window=config.window,
        data_range=(-1, 1),
        l1_weight=2 * l1_weight,  # it measures differences in [0, 1], where they are half as large
    )
