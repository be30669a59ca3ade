"""Translates arrays, tensors and files with a trained model."""

import dataclasses
import itertools
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from ..common.devices import choose_device, working_on
from ..common.errors import UserError, raise_together
from ..common.limits import DEFAULT_TILE
from ..common.parallel import read_each, run_ahead, spread_over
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
from .sequence import Sequence
from .tiling import translate_frame

NOISE_PERIOD = 2560  # in a larger frame the noise repeats, so that it needs no more memory


def _to_arrays(batch: Tensor) -> Image:
    return batch.movedim(1, 3).squeeze(3).contiguous().cpu().numpy()


def _for_each(values: Any, axes: int, count: int, title: str) -> Any:
    """Returns an array with so many `axes` for each of `count` images, or None for each."""
    if values is None:
        values = [None] * count
    else:
        values = values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
        values = values.reshape(-1, *values.shape[-axes:])
    if count == 0 or len(values) != count:
        raise UserError(
            f"there must be at least one image and as many {title}, but there are {count} and {len(values)}"
        )
    return values


def _in_order_of_numbers(path: Path) -> list[Any]:
    """Puts frame 10 after frame 9."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]


class Translator:
    """Translates images that are in the source's units into the target's.

    Args:
        run: A run folder, whose best model is taken, or a model file.
        direction: "AtoB" makes infrared, and "BtoA" goes back.
        device: "cpu", "cuda" or "cuda:N". By default it is a GPU if there is one.
        tile: A frame with more pixels than this squared is translated in tiles.
        noise: The strength of the generator's noise, where 0 gives none.
        seed: Fixes that noise. Each frame that a translator is given gets the next noise of its seed.
        sequence: Whether successive frames are one video, with fixed stripes and with clutter that stays on the ground.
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
        sequence: bool = False,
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
        self.is_sequence = sequence
        self._video: Sequence | None = None

    def __str__(self) -> str:
        kind = {BEST_FILE: "the best model", LAST_FILE: "the last model"}.get(self.path.name, "the model")
        return f"{kind}, {self.path}" + (f", from step {self.step}" if self.step else "")

    @overload
    def __call__(self, images: Tensor, labels: Any = None, flow: Any = None) -> Tensor: ...
    @overload
    def __call__(self, images: Image, labels: Any = None, flow: Any = None) -> Image: ...
    def __call__(self, images: Image | Tensor, labels: Any = None, flow: Any = None) -> Image | Tensor:
        """Translates one image or a batch. The result has the target's type, or is float32 if pixels are missing.

        Args:
            images: An array of shape (H, W), (H, W, 3), (N, H, W) or (N, H, W, 3), or a tensor of shape (H, W),
                (C, H, W) or (N, C, H, W). A tensor's result is a tensor on the same device. NaN is a missing pixel.
            labels: The label map of shape (H, W), or (N, H, W) for a batch, if the model was trained with labels.
            flow: In a sequence, how far right and down each pixel has moved since the last frame, as (H, W, 2) or
                (N, H, W, 2). Without it the whole picture is taken to move as one, and that pan is found.
        """
        self._check_labels_given(labels is not None)
        if flow is not None and not self.is_sequence:
            raise UserError("flow is for a video: make the translator with sequence=True")
        shape = tuple(np.shape(images))
        frames: Any = images
        if isinstance(images, Tensor):
            if not 2 <= len(shape) <= 4 or shape[-3:-2] not in ((), (1,), (3,)):
                raise UserError(f"a tensor must have the shape (H, W), (C, H, W) or (N, C, H, W), but has {shape}")
            # The units are checked on a copy on the host, by the same code that checks files.
            frames = images.detach().reshape((1,) * (4 - len(shape)) + shape).movedim(1, 3).squeeze(3).cpu()
            frames = (frames.float() if frames.is_floating_point() else frames).numpy()
        elif not (len(shape) == 4 or (len(shape) == 3 and shape[2] > 4)):
            frames = [images]
        maps, flows = _for_each(labels, 2, len(frames), "label maps"), _for_each(flow, 3, len(frames), "flows")
        results = [self._translate_array(frames[i], maps[i], flows[i], f"image {i}") for i in range(len(frames))]
        is_mixed = len({result.dtype for result in results}) > 1
        batch = torch.cat([result.float() if is_mixed else result for result in results])
        if isinstance(images, Tensor):
            return batch.to(images.device).squeeze(tuple(range(4 - len(shape))))
        return _to_arrays(batch) if frames is images else _to_arrays(batch)[0]

    def translate_files(
        self,
        source: str | Path,
        out: str | Path,
        labels: str | Path | None = None,
        overwrite: bool = False,
        most: int | None = None,
    ) -> int:
        """Translates a file or a folder into the folder `out`, and returns the number of results.

        `labels` is the label map or a folder of them. Bad files are reported after the rest are done.
        If the folder has more than `most` files, that many are taken, spread evenly over it.
        """
        self._check_labels_given(labels is not None)
        source, out = Path(source), Path(out)
        if out.resolve() == source.resolve() or (source.is_dir() and out.resolve().is_relative_to(source.resolve())):
            raise UserError(f"--out {out} lies in the input, where results would mix with it: choose another")
        paths = sorted(find_images(source), key=_in_order_of_numbers if self.is_sequence else None)
        names = unique_names(paths, source)
        paths = [paths[index] for index in spread_over(len(paths), most or len(paths))]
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
        result = _to_arrays(self.translate_checked(raster.image, channels))[0]
        down, across = (raster.image.shape[axis] / result.shape[axis] for axis in (0, 1))
        geotags = raster.geotags and rescaled_geotags(raster.geotags, down, across)
        return Raster(result, self.target.dtype, geotags, raster.nodata)

    def _translate_array(self, array: Any, labels: Image | None, flow: Image | None, name: str) -> Tensor:
        extent, image = self.reader.adopt_array(array, name)
        if extent.missing and np.array_equal(image, image.round(), equal_nan=True):  # only floats can hold NaN
            extent = extent._replace(dtype=self.source.dtype)
        self._check_units(extent)
        if labels is not None and labels.shape != image.shape[:2]:
            raise UserError(f"{name} is {extent.size}, but its labels have the shape {labels.shape}")
        if flow is not None and (flow.shape != (*image.shape[:2], 2) or not np.isfinite(flow).all()):
            raise UserError(f"{name} is {extent.size}, so its flow must be finite and (H, W, 2), but is {flow.shape}")
        channels = None if labels is None else to_channels(labels, self.units.classes, "labels")
        return self.translate_checked(image, channels, flow)

    def _next_noise(self, image: Tensor, flow: Tensor | None) -> Noise:
        seed = np.random.SeedSequence([self.seed, next(self._frame_numbers)]).generate_state(1, np.uint64)[0]
        chance, (height, width) = torch.Generator(self.device).manual_seed(int(seed)), image.shape[2:]
        if not self.is_sequence:
            return Noise.drawn(1, min(height, NOISE_PERIOD), min(width, NOISE_PERIOD), chance)
        self._video = self._video or Sequence(height, width, chance)
        return self._video(image[0], flow)

    @torch.no_grad()
    def translate_checked(self, array: Image, channels: Image | None, flow: Image | None = None) -> Tensor:
        """Returns (1, C, H, W) for an image that the model's reader has read, with its labels as channel numbers."""
        height, width = scaled_shape(array.shape, self.units.reading.resize)
        place = self.device if height * width <= self.tile**2 else torch.device("cpu")
        image = to_tensor(resized(array, height, width))[None].to(place)
        labels = None if channels is None else to_tensor(nearest_samples(channels, height, width))[None]
        moves = None if flow is None else to_tensor(flow.astype(np.float32) * (height / len(array)))
        noise = self._next_noise(image, moves) if self.translation.takes_noise else None
        with working_on(self.device, tuned=False, full_precision=not self.translation.generator.follows_input):
            return translate_frame(self.translation, image, noise, labels, self.tile, self.device)
