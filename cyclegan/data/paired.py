"""Aligned data: train/ and optionally test/, each with visible/, infrared/ and optionally labels/."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..common.devices import to_device
from ..common.errors import UserError
from ..config import PairedConfig
from ..images.files import scaled_shape
from ..images.folders import find_images, find_subfolder, match_by_name, require_subfolder
from ..images.labels import channel_of, find_classes, labels_tensor, read_labels, to_channels
from ..images.reader import Reader, read_each
from ..model.saved import Units
from ..objectives.base import Batch, Data, TestSet, settle_domain
from .frames import Cache, Frames, crop_window, shuffled, to_network_values


class Split:
    """The checked triples of train/ or test/."""

    def __init__(self, root: Path, config: PairedConfig, cache: Cache, with_labels: bool) -> None:
        self.config = config
        visible, infrared = require_subfolder(root, "visible"), require_subfolder(root, "infrared")
        self.labels = require_subfolder(root, "labels") if with_labels else None
        paths = find_images(visible)
        infrared_of = match_by_name(paths, visible, infrared, both_ways=True)
        self.labels_of = match_by_name(paths, visible, self.labels, both_ways=True) if self.labels else {}
        self.visible = Frames(visible, Reader(keeps_colour=True), config, cache)
        self.infrared = Frames(infrared, Reader(refuses_colour=not config.false_colour_to_grey), config, cache)

        position_of = {extent.page: i for i, extent in enumerate(self.infrared.extents)}
        self.partners = []
        for extent in self.visible.extents:
            page = extent.page._replace(path=infrared_of[extent.page.path])
            if page not in position_of:
                raise UserError(f"{extent.page.path} and {page.path} have different numbers of pages")
            self.partners.append(position_of[page])
            extent.check_same_size(page, self.infrared.extents[position_of[page]].shape)
        if unused := set(position_of.values()) - set(self.partners):
            raise UserError(f"{self.infrared.extents[min(unused)].page} has no partner in {visible}")
        self.label_values = self._survey_labels()
        self._cache, self._kept_labels = cache, dict[int, Tensor | None]()

    def _survey_labels(self) -> dict[Path, set[int]]:
        extents = {self.labels_of[extent.page.path]: extent for extent in self.visible.extents if self.labels}

        def survey(path: Path) -> tuple[Path, set[int]]:
            labels = read_labels(path)
            extents[path].check_same_size(path, labels.shape)
            return path, set(np.unique(labels).tolist())

        return dict(read_each(survey, list(extents), f"Reading {self.labels}"))

    def adopt_classes(self, classes: dict[str, int]) -> None:
        self.classes = classes
        for path, values in self.label_values.items():
            for value in values:
                channel_of(value, classes, path)
        for index in range(len(self.visible) if classes else 0):
            self._kept_labels[index] = kept = self._cache.keep(self._labels(index))
            if kept is None:
                break

    def _labels(self, index: int) -> Tensor:
        if (kept := self._kept_labels.get(index)) is not None:
            return kept
        path = self.labels_of[self.visible.extents[index].page.path]
        channels = to_channels(read_labels(path), self.classes, path)
        return labels_tensor(channels, scaled_shape(channels.shape, self.config.resize, self.config.size))

    def __getitem__(self, index: int) -> Batch:
        return self.visible[index], self.infrared[self.partners[index]], *([self._labels(index)] if self.labels else [])


class PairedData(Data):
    def __init__(self, root: Path, config: PairedConfig, device: torch.device, stored: Units | None) -> None:
        self.config, self.device = config, device
        folder, test_folder = require_subfolder(root, "train"), find_subfolder(root, "test")
        with_labels = bool(stored.classes if stored else config.labels and find_subfolder(folder, "labels"))
        self.train = train = Split(folder, config, Cache(device, config.cache_gib), with_labels)
        self.held_out = test = Split(test_folder, config, Cache(device, 0), with_labels) if test_folder else None

        classes = stored.classes if stored else {}
        if train.labels and not stored:
            classes = find_classes(train.label_values.values(), train.labels)
        for split in filter(None, (train, test)):
            split.adopt_classes(classes)
        domains = {
            "A": settle_domain("A", train.visible, test.visible if test else None, config, stored),
            "B": settle_domain("B", train.infrared, test.infrared if test else None, config, stored),
        }
        self.units = Units(domains, config.size, config.resize, config.false_colour_to_grey, classes, config.heights)
        self.test = TestSet(test.visible.folder, test.infrared.folder, test.labels) if test else None
        self.summary = f"{len(train.visible)} pairs {'with' if classes else 'without'} labels"

    def load(self, position: int, preview: bool = False) -> Batch:
        split = self.held_out if preview and self.held_out else self.train
        return split[shuffled(position, len(split.visible), self.config.seed)]

    def crop(self, frames: Batch, rng: np.random.Generator | None) -> Batch:
        """The generator's input and the real infrared image."""
        window = crop_window(frames[0], self.config.size, rng)
        visible, infrared, *labels = (to_device(frame[window], self.device) for frame in frames)
        if self.units.domains["A"].channels < len(visible):  # a held-out image in colour, for a grey model
            visible = visible.float().mean(0, keepdim=True)
        x = to_network_values(visible, self.units.domains["A"])
        x = self.units.with_further_channels(x, labels[0] if labels else None, window[1].start, frames[0].shape[1])
        y = to_network_values(infrared, self.units.domains["B"])
        return (x.flip(2), y.flip(2)) if rng and rng.random() < 0.5 else (x, y)
