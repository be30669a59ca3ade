"""Translates arrays, tensors and files with a trained model."""

from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from ..common.errors import UserError
from ..images.labels import to_channels
from ..images.raster import Image
from . import files
from .frames import FrameTranslator, to_arrays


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


class Translator(FrameTranslator):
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

    translate_files = files.translate_files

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
        self.check_labels_given(labels is not None)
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
        return to_arrays(batch) if frames is images else to_arrays(batch)[0]

    def _translate_array(self, array: Any, labels: Image | None, flow: Image | None, name: str) -> Tensor:
        extent, image = self.reader.adopt_array(array, name)
        if extent.missing and np.array_equal(image, image.round(), equal_nan=True):  # only floats can hold NaN
            extent = extent._replace(dtype=self.source.dtype)
        self.check_units(extent)
        if labels is not None and labels.shape != image.shape[:2]:
            raise UserError(f"{name} is {extent.size}, but its labels have the shape {labels.shape}")
        if flow is not None and (flow.shape != (*image.shape[:2], 2) or not np.isfinite(flow).all()):
            raise UserError(f"{name} is {extent.size}, so its flow must be finite and (H, W, 2), but is {flow.shape}")
        channels = None if labels is None else to_channels(labels, self.units.classes, "labels")
        return self.translate_checked(image, channels, flow)
