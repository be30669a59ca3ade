"""Aligned data: train/ and optionally test/, each with visible/, infrared/ and optionally labels/."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..common.errors import UserError
from ..common.parallel import read_each
from ..config import PairedConfig
from ..images.folders import find_images, find_subfolder, match_by_name, require_subfolder
from ..images.labels import channel_of, find_classes, read_labels, to_channels
from ..images.pixels import nearest_samples, scaled_shape, to_tensor
from ..images.ranges import Extent
from ..images.reader import Reader
from ..model.units import Units
from .calibration import calibrate
from .dataset import Batch, Data, TestSet, split_off
from .frames import Cache, Frames, crop_corner, cropped, shuffled


class Split:
    """The checked contents of train/ or test/. Its two sets of `frames` are in the same order."""

    def __init__(self, root: Path, config: PairedConfig, cache: Cache, with_labels: bool) -> None:
        visible_folder, infrared_folder = require_subfolder(root, "visible"), require_subfolder(root, "infrared")
        self.labels = require_subfolder(root, "labels") if with_labels else None
        paths = find_images(visible_folder)
        infrared_of = match_by_name(paths, visible_folder, infrared_folder, both_ways=True)
        self.labels_of = match_by_name(paths, visible_folder, self.labels, both_ways=True) if self.labels else {}
        visible = Frames(visible_folder, Reader(keeps_colour=True), config.resize, cache)
        infrared = Frames(infrared_folder, Reader(True, False, config.reading), config.resize, cache)

        position_of = {extent.page: i for i, extent in enumerate(infrared.extents)}
        partners = []
        for extent in visible.extents:
            page = extent.page._replace(path=infrared_of[extent.page.path])
            if page not in position_of:
                raise UserError(f"{extent.page.path} and {page.path} have different numbers of pages")
            partners.append(position_of[page])
            extent.check_same_size(page, infrared.extents[position_of[page]].shape)
        if unused := set(position_of.values()) - set(partners):
            raise UserError(f"{infrared.extents[min(unused)].page} has no partner in {visible_folder}")
        self.frames = {"A": visible, "B": infrared.subset(partners)}
        self.label_values = self._survey_labels()

    def _survey_labels(self) -> dict[Path, set[int]]:
        extents = {self.labels_of[extent.page.path]: extent for extent in self.frames["A"].extents if self.labels}

        def survey(path: Path) -> tuple[Path, set[int]]:
            labels = read_labels(path)
            extents[path].check_same_size(path, labels.shape)
            return path, set(np.unique(labels).tolist())

        return dict(read_each(survey, list(extents), f"Reading {self.labels}"))


class PairedData(Data):
    """The images of a sample get the same crop and the same flip."""

    is_paired = True

    def __init__(self, root: Path, config: PairedConfig, device: torch.device, stored: Units | None) -> None:
        self.config, self.device, cache = config, device, Cache(device, config.cache_gib)
        folder, test_folder = require_subfolder(root, "train"), find_subfolder(root, "test")
        with_labels = bool(stored.classes if stored else config.labels and find_subfolder(folder, "labels"))
        train = Split(folder, config, cache, with_labels)
        test = Split(test_folder, config, Cache(device, 0), with_labels) if test_folder else None

        classes = stored.classes if stored else {}
        if train.labels and not stored:
            classes = find_classes(train.label_values.values(), train.labels)
        for path, values in (train.label_values | (test.label_values if test else {})).items():
            for value in values:
                channel_of(value, classes, path)

        if test:
            self.train, self.held_out = train.frames, test.frames
            self.test = TestSet(test.frames["A"].folder, test.frames["B"].folder, len(test.frames["A"]), test.labels)
        else:
            parts = split_off(len(train.frames["A"]))
            self.train, self.held_out = ({name: train.frames[name].subset(part) for name in "AB"} for part in parts)
            self.test = None
        self.units, self.surveys = calibrate(
            train.frames, self.held_out, config, stored, paired=True, heights=config.heights, classes=classes
        )
        self.summary = f"{len(self.train['A'])} pairs {'with' if classes else 'without'} labels"

        self._labels_of = train.labels_of | (test.labels_of if test else {})
        self._kept_labels: dict[Path, Tensor] = {}
        for extent in self.train["A"].extents if classes else ():
            if (kept := cache.keep(self._labels(extent))) is None:
                break
            self._kept_labels[extent.page.path] = kept

    def _labels(self, extent: Extent) -> Tensor:
        if extent.page.path in self._kept_labels:
            return self._kept_labels[extent.page.path]
        path = self._labels_of[extent.page.path]
        channels = to_channels(read_labels(path), self.units.classes, path)
        extent.check_same_size(path, channels.shape)
        return to_tensor(nearest_samples(channels, *scaled_shape(channels.shape, self.config.resize)))

    def load(self, position: int, held_out: bool = False) -> Batch:
        frames = self.held_out if held_out else self.train
        index = shuffled(position, len(frames["A"]), 0 if held_out else self.config.seed)
        labels = [self._labels(frames["A"].extents[index])] if self.units.classes else []
        return frames["A"][index], frames["B"][index], *labels

    def crop(self, frames: Batch, rng: np.random.Generator | None, size: int | None = None) -> Batch:
        size = size or self.crop_size
        corner = crop_corner(frames[0], size, rng)
        x, y = self._crop_of("A", frames[0], corner, size)[None], self._crop_of("B", frames[1], corner, size)
        labels = cropped(frames[2], corner, size, self.device)[None] if self.units.classes else None
        x = torch.cat([x, *self.units.further_channels(x, labels, corner[0], frames[0].shape[1])], 1)[0]
        return (x.flip(2), y.flip(2)) if rng and rng.random() < 0.5 else (x, y)
