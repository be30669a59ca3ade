"""Translates arrays, tensors and files with a trained model."""

import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from ..common.devices import choose_device, working_on
from ..common.errors import UserError, raise_together
from ..common.limits import DEFAULT_TILE
from ..common.parallel import read_each, run_ahead
from ..images.files import suffix_for, write_raster
from ..images.folders import find_images, unique_names
from ..images.image_set import open_set
from ..images.labels import LabelReader, to_channels
from ..images.pixels import nearest_samples, resized, scaled_shape, to_tensor
from ..images.ranges import Extent
from ..images.raster import Image, Page, Raster
from ..images.screening import check_pixels
from ..images.tiff import rescaled_geotags
from ..model.noise import Noise
from ..model.saved import BEST_FILE, LAST_FILE, load_model, model_file
from .module import Translation
from .tiling import translate_frame

NOISE_PERIOD = 2560  # in a larger frame the noise repeats, so that it needs no more memory


def _to_array(result: Tensor) -> Image:
    return result[0].permute(1, 2, 0).squeeze(2).contiguous().cpu().numpy()


class Translator:
    """Translates images that are in the source's units into the target's.

    Args:
        run: A run folder, whose best model is taken, or a model file.
        direction: "AtoB" makes infrared, and "BtoA" goes back.
        device: "cpu", "cuda" or "cuda:N". By default it is a GPU if there is one.
        tile: A frame with more pixels than this squared is translated in tiles.
        noise: The strength of the generator's noise, where 0 gives none.
        seed: Fixes that noise. Each frame that a translator is given gets the next noise of its seed.
        reading: Overrides how the model reads files, with training's `nodata_a`, `ignore_alpha` and the like.
    """

    def __init__(
        self,
        run: str | Path,
        direction: str = "AtoB",
        device: str | None = None,
        tile: int = DEFAULT_TILE,
        noise: float = 1.0,
        seed: int = 0,
        **reading: Any,
    ) -> None:
        self.path = model_file(Path(run))
        model = load_model(self.path)
        if direction not in model.generators:
            raise UserError(f"{run} translates only {' and '.join(model.generators)}, not {direction}")
        for name, value, least in ("tile", tile, 64), ("noise", noise, 0), ("seed", seed, 0):
            if not least <= value < math.inf:
                raise UserError(f"--{name} must be finite and at least {least}, but is {value}")
        self.device, self.tile, self.seed, self.step = choose_device(device), tile, seed, model.step
        self.translation = Translation(model, direction, noise).to(self.device).requires_grad_(False)
        self.units = dataclasses.replace(model.units, reading=dataclasses.replace(model.units.reading, **reading))
        self.reader = self.units.reader(direction[0])
        self.source, self.target = model.units.domains[direction[0]], model.units.domains[direction[-1]]
        self._range_flag = f"--range-{direction[0].lower()}"
        self._frame_numbers = itertools.count()

    def __str__(self) -> str:
        kind = {BEST_FILE: "the best model", LAST_FILE: "the last model"}.get(self.path.name, "the model")
        return f"{kind}, {self.path}" + (f", from step {self.step}" if self.step else "")

    @overload
    def __call__(self, images: Tensor, labels: Any = None) -> Tensor: ...
    @overload
    def __call__(self, images: Image, labels: Any = None) -> Image: ...
    def __call__(self, images: Image | Tensor, labels: Any = None) -> Image | Tensor:
        """Translates one image or a batch. The result has the target's type, or is float32 if pixels are missing.

        Args:
            images: An array of shape (H, W), (H, W, 3), (N, H, W) or (N, H, W, 3), or a tensor of shape (H, W),
                (C, H, W) or (N, C, H, W). A tensor's result is a tensor on the same device. NaN is a missing pixel.
            labels: The label map of shape (H, W), or (N, H, W) for a batch, if the model was trained with labels.
        """
        self._check_labels_given(labels is not None)
        if isinstance(images, Tensor):
            return self._translate_tensor(images, labels)
        shape = np.shape(images)
        if not (len(shape) == 4 or (len(shape) == 3 and shape[2] not in (1, 2, 3, 4))):
            return _to_array(self._translate_array(images, labels, "image"))
        if shape[0] == 0 or (labels is not None and len(labels) != shape[0]):
            raise UserError(f"a batch needs at least one image and as many label maps, but has the shape {shape}")
        maps = [None] * shape[0] if labels is None else labels
        return np.stack([_to_array(self._translate_array(images[i], maps[i], f"image {i}")) for i in range(shape[0])])

    def translate_files(
        self, source: str | Path, out: str | Path, labels: str | Path | None = None, overwrite: bool = False
    ) -> int:
        """Translates a file or a folder into the folder `out`, and returns the number of results.

        `labels` is the label map or a folder of them. Bad files are reported after the rest are done.
        """
        self._check_labels_given(labels is not None)
        source, out = Path(source), Path(out)
        if out.resolve() == source.resolve() or (source.is_dir() and out.resolve().is_relative_to(source.resolve())):
            raise UserError(f"--out {out} lies in the input, where results would mix with it: choose another")
        paths = find_images(source)
        names = unique_names(paths, source)
        channels_of = self._label_reader(source, Path(labels)) if labels else lambda _: None
        problems: list[UserError] = []

        def read(path: Path) -> Iterator[tuple[Path, Raster, Image | None]]:
            for extent, raster in self.reader.read(path):
                name = extent.page.name_after(names[path])
                result = out / (name + suffix_for(raster._replace(dtype=self.target.dtype)))
                if os.path.exists(result) and result.samefile(path):
                    raise UserError(f"{result} is the input itself: choose another --out")
                if os.path.exists(result) and not overwrite:
                    raise UserError(f"{result} exists: choose another --out, or add --overwrite")
                self._check_units(extent)
                yield result, raster, channels_of(extent.page)

        def translated() -> Iterator[tuple[Path, Raster]]:
            for result, raster, channels in read_each(read, paths, "Translating", problems):
                yield result, self._translate_raster(raster, channels)

        def write(job: tuple[Path, Raster]) -> bool:
            try:
                write_raster(*job)
            except UserError as error:
                problems.append(error)
                return False
            return True

        count = sum(run_ahead(write, translated()))  # threads read and write while this one runs the network
        try:
            raise_together(problems)
        except UserError as error:
            done = f"\n{count} other images were translated into {out}." if count else ""
            raise UserError(f"{error}{done}") from error
        return count

    def _check_labels_given(self, given: bool) -> None:
        """Refuses labels for a model that has none, and the reverse."""
        if given != bool(self.units.classes):
            wanted = (
                "with label maps: give them with --labels" if self.units.classes else "without labels: leave them out"
            )
            raise UserError(f"this model was trained {wanted}")

    def _label_reader(self, source: Path, labels: Path) -> Callable[[Page], Image | None]:
        """Returns a function that gives the labels of an image in `source`, as channel numbers."""
        images, maps = open_set(source, self.reader), open_set(labels, LabelReader(rules=self.units.reading))
        if labels.is_file() and len(images) == len(maps):  # then their names need not agree
            images = dataclasses.replace(images, names=maps.names)
        index_of = {extent.page: i for extent, i in zip(images.extents, images.partners_in(maps), strict=True)}
        return lambda page: to_channels(
            maps.read(index_of[page]), self.units.classes, maps.extents[index_of[page]].page
        )

    def _check_units(self, extent: Extent) -> None:
        check_pixels([extent], self.reader, self.source.limits)
        self.source.check(extent, f"train a model whose {self._range_flag} holds it")

    def _translate_raster(self, raster: Raster, channels: Image | None) -> Raster:
        result = _to_array(self.translate_checked(raster.image, channels))
        down, across = (raster.image.shape[axis] / result.shape[axis] for axis in (0, 1))
        geotags = raster.geotags and rescaled_geotags(raster.geotags, down, across)
        return Raster(result, self.target.dtype, geotags, raster.nodata)

    def _translate_array(self, array: Any, labels: Any, name: str) -> Tensor:
        extent, image = self.reader.adopt_array(array, name)
        if extent.missing and np.array_equal(image, image.round(), equal_nan=True):  # only floats can hold NaN
            extent = extent._replace(dtype=self.source.dtype)
        self._check_units(extent)
        if labels is None:
            return self.translate_checked(image, None)
        if np.shape(labels) != image.shape[:2]:
            raise UserError(f"{name} is {extent.size}, but its labels have the shape {np.shape(labels)}")
        return self.translate_checked(image, to_channels(np.asarray(labels), self.units.classes, "labels"))

    def _translate_tensor(self, images: Tensor, labels: Any) -> Tensor:
        if not 2 <= images.ndim <= 4 or images.numel() == 0 or images.shape[-3:-2] not in ((), (1,), (3,)):
            raise UserError(
                f"a tensor must have the shape (H, W), (C, H, W) or (N, C, H, W), but has {tuple(images.shape)}"
            )
        batch = images.detach().reshape((1,) * (4 - images.ndim) + images.shape)
        maps: Any = [None] * len(batch)
        if labels is not None:
            maps = torch.as_tensor(labels).cpu().numpy().reshape(-1, *np.shape(labels)[-2:])
        if len(maps) != len(batch):
            raise UserError(f"there are {len(batch)} images, but {len(maps)} label maps")
        results = []
        for i, (frame, label_map) in enumerate(zip(batch, maps, strict=True)):
            # The units are checked on a copy on the host, by the same code that checks files.
            array = (frame.float() if frame.is_floating_point() else frame).permute(1, 2, 0).squeeze(2).cpu().numpy()
            results.append(self._translate_array(array, label_map, f"image {i}").to(images.device))
        if len({result.dtype for result in results}) > 1:
            results = [result.float() for result in results]
        return torch.cat(results).squeeze(tuple(range(4 - images.ndim)))

    @torch.no_grad()
    def translate_checked(self, array: Image, channels: Image | None) -> Tensor:
        """Returns (1, C, H, W) for an image that the model's reader has read, with its labels as channel numbers."""
        height, width = scaled_shape(array.shape, self.units.reading.resize)
        place = self.device if height * width <= self.tile**2 else torch.device("cpu")
        image = to_tensor(resized(array, height, width))[None].to(place)
        labels = None if channels is None else to_tensor(nearest_samples(channels, height, width))[None]
        noise = None
        if self.translation.takes_noise:
            seed = np.random.SeedSequence([self.seed, next(self._frame_numbers)]).generate_state(1, np.uint64)[0]
            chance = torch.Generator(self.device).manual_seed(int(seed))
            noise = Noise.drawn(1, min(height, NOISE_PERIOD), min(width, NOISE_PERIOD), chance)
        with working_on(self.device, tuned=False, full_precision=not self.translation.generator.follows_input):
            return translate_frame(self.translation, image, noise, labels, self.tile, self.device)
