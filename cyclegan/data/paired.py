"""Aligned data: train/ and optionally test/, each with visible/, infrared/ and optionally labels/."""

import dataclasses

import numpy as np
import torch

from ..common.errors import UserError
from ..images.image_set import ImageSet, open_set
from ..images.labels import LabelReader, find_classes, to_channels
from ..images.pixels import to_tensor
from ..images.raster import Image, Page
from ..model.units import Units
from .dataset import Batch, Data
from .frames import crop_corner, cropped


class PairedData(Data):
    """The images of a sample get the same crop and the same flip."""

    IS_PAIRED = True

    def __str__(self) -> str:
        return f"{len(self.train['A'])} pairs {'with' if self.units.classes else 'without'} labels"

    def _align(self, train: dict[str, ImageSet], test: dict[str, ImageSet], stored: Units | None) -> dict[str, int]:
        with_labels = stored.classes if stored else self.config.labels and "labels" in self.layout.train
        values: dict[Page, Image] = {}
        for sets, folders in zip((train, test), self.layout, strict=True):
            if sets and with_labels:
                if "labels" not in folders:
                    raise UserError(f"{folders['A'].parent} has no folder labels, which this run needs")
                reader = LabelReader(rules=self.config.reading)
                sets["labels"] = open_set(
                    folders["labels"], reader, visit=lambda e, x: values.update({e.page: np.unique(x)})
                )
            for name in sets.keys() - {"A"}:
                partners = sets["A"].partners_in(sets[name])
                sets[name].partners_in(sets["A"])  # refuses one that is left over
                sets[name] = sets[name].subset(partners)
        if not with_labels:
            return {}
        found = (set(values[extent.page].tolist()) for extent in train["labels"].extents)
        classes = stored.classes if stored else find_classes(found, train["labels"].title)
        for page, present in values.items():
            to_channels(present, classes, page)
        for sets in filter(None, (train, test)):
            sets["labels"] = _as_channels(sets["labels"], classes)
        for index, extent in enumerate(train["labels"].extents):
            if self.cache.bytes_left > 0:
                self.cache.keep(extent.page, to_tensor(train["labels"].read(index)))
        return classes

    def crop(self, frames: Batch, rng: np.random.Generator | None, size: int | None = None) -> Batch:
        size = size or self.crop_size
        corner = crop_corner(frames[0], size, rng)
        x, y = self._crop_of("A", frames[0], corner, size)[None], self._crop_of("B", frames[1], corner, size)
        labels = cropped(frames[2], corner, size, self.device)[None] if self.units.classes else None
        x = torch.cat([x, *self.units.further_channels(x, labels, corner[0], frames[0].shape[1])], 1)[0]
        return (x.flip(2), y.flip(2)) if rng and rng.random() < 0.5 else (x, y)


def _as_channels(labels: ImageSet, classes: dict[str, int]) -> ImageSet:
    return dataclasses.replace(labels, read=lambda i: to_channels(labels.read(i), classes, labels.extents[i].page))
