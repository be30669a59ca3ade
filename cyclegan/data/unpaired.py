"""CycleGAN's data: trainA and trainB, and optionally testA and testB."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..common.devices import to_device
from ..config import CycleConfig
from ..images.folders import find_subfolder, require_subfolder
from ..images.ranges import Domain
from ..images.reader import Reader
from ..model.saved import Units
from ..objectives.base import Batch, Data, TestSet, settle_domain
from .frames import Cache, Frames, crop_window, shuffled, to_network_values


class UnpairedData(Data):
    def __init__(self, root: Path, config: CycleConfig, device: torch.device, stored: Units | None) -> None:
        self.config, self.device = config, device
        cache, no_cache = Cache(device, config.cache_gib), Cache(device, 0)
        readers = {"A": Reader(), "B": Reader(refuses_colour=not config.false_colour_to_grey)}
        folders = {name: require_subfolder(root, f"train{name}") for name in "AB"}
        self.train = {name: Frames(folder, readers[name], config, cache) for name, folder in folders.items()}
        self.held_out = {
            name: Frames(folder, readers[name], config, no_cache)
            for name in "AB"
            if (folder := find_subfolder(root, f"test{name}")) and any(folder.iterdir())
        }
        domains = {
            name: settle_domain(name, self.train[name], self.held_out.get(name), config, stored) for name in "AB"
        }
        self.units = Units(domains, config.size, config.resize, config.false_colour_to_grey)
        real = self.held_out.get("B", self.train["B"]).folder
        self.test = TestSet(self.held_out["A"].folder, real) if "A" in self.held_out else None
        self.summary = f"{len(self.train['A'])} source and {len(self.train['B'])} infrared images"

    def load(self, position: int, preview: bool = False) -> Batch:
        sets = {**self.train, **self.held_out} if preview else self.train
        return tuple(
            frames[shuffled(position, len(frames), self.config.seed, i)] for i, frames in enumerate(sets.values())
        )

    def crop(self, frames: Batch, rng: np.random.Generator | None) -> Batch:
        return tuple(self._crop(frame, self.units.domains[name], rng) for frame, name in zip(frames, "AB", strict=True))

    def _crop(self, frame: Tensor, domain: Domain, rng: np.random.Generator | None) -> Tensor:
        crop = to_network_values(to_device(frame[crop_window(frame, self.config.size, rng)], self.device), domain)
        if rng and self.config.contrast:
            crop = crop.lerp(crop.mean(), rng.uniform(-self.config.contrast, self.config.contrast)).clamp_(-1, 1)
        if rng and self.config.rotate and rng.random() < 0.5:
            crop = crop.rot90(3, (1, 2))
        return crop
