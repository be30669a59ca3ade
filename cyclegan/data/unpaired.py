"""A CycleGAN's data: trainA and trainB, and optionally testA and testB."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..config import CycleConfig
from ..images.folders import find_subfolder, require_subfolder
from ..images.reader import Reader
from ..model.units import Units
from .calibration import calibrate
from .dataset import Batch, Data, TestSet, split_off
from .frames import Cache, Frames, crop_corner, shuffled


class UnpairedData(Data):
    """Its two domains are shuffled and cropped independently."""

    config: CycleConfig
    is_paired = False

    def __init__(self, root: Path, config: CycleConfig, device: torch.device, stored: Units | None) -> None:
        self.config, self.device = config, device
        photographs = config.source == "photograph"
        readers = {"A": Reader(keeps_colour=photographs), "B": Reader(True, False, config.reading)}
        folders = {name: require_subfolder(root, f"train{name}") for name in "AB"}
        test_folders = {name: f for name in "AB" if (f := find_subfolder(root, f"test{name}")) and any(f.iterdir())}

        cache, self.train, self.held_out = Cache(device, config.cache_gib), {}, {}
        for name, reader in readers.items():
            self.train[name] = Frames(folders[name], reader, config.resize, cache)
            if name in test_folders:
                self.held_out[name] = Frames(test_folders[name], reader, config.resize, Cache(device, 0))
        everything = dict(self.train)
        for name in set("AB") - set(test_folders):
            self.train[name], self.held_out[name] = map(everything[name].subset, split_off(len(everything[name])))

        self.units, self.surveys = calibrate(
            everything, self.held_out, config, stored, paired=False, heights=photographs, classes={}
        )
        self.test = None
        if "A" in test_folders:
            self.test = TestSet(test_folders["A"], self.held_out["B"].folder, len(self.held_out["A"]))
        self.summary = f"{len(self.train['A'])} source and {len(self.train['B'])} infrared images"

    def load(self, position: int, held_out: bool = False) -> Batch:
        sets = self.held_out if held_out else self.train
        # Held-out sets of one size get one order, so that true partners are scored together.
        seed, streams = (0, (0, 0)) if held_out else (self.config.seed, (0, 1))
        return tuple(
            sets[name][shuffled(position, len(sets[name]), seed, i)] for name, i in zip("AB", streams, strict=True)
        )

    def crop(self, frames: Batch, rng: np.random.Generator | None, size: int | None = None) -> Batch:
        return tuple(
            self._crop(name, frame, rng, size or self.crop_size) for name, frame in zip("AB", frames, strict=True)
        )

    def _crop(self, name: str, frame: Tensor, rng: np.random.Generator | None, size: int) -> Tensor:
        corner = crop_corner(frame, size, rng)
        crop = self._crop_of(name, frame, corner, size)
        if rng and self.config.contrast:
            crop = crop.clamp(*self.units.domains[name].limits)
            crop = crop.lerp(crop.nanmean(), rng.uniform(-self.config.contrast, self.config.contrast))
        if rng and self.config.rotate and rng.random() < 0.5:
            crop = crop.rot90(3, (1, 2))
        if rng and self.config.flip and rng.random() < 0.5:
            crop = crop.flip(2)
        further = self.units.further_channels(crop[None], None, corner[0], frame.shape[1])
        return torch.cat([crop[None], *further], 1)[0] if further else crop
