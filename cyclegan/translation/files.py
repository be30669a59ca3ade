"""Translates a file or a folder."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..common.errors import UserError, raise_together
from ..common.parallel import read_each, run_ahead, spread_over
from ..images.files import suffix_for, write_raster
from ..images.folders import find_images, unique_names
from ..images.image_set import open_set
from ..images.labels import LabelReader, to_channels
from ..images.raster import Image, Page, Raster
from ..images.tiff import rescaled_geotags
from .frames import FrameTranslator, to_arrays


def _in_order_of_numbers(path: Path) -> list[Any]:
    """Puts frame 10 after frame 9."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]


def _label_reader(translator: FrameTranslator, source: Path, labels: Path) -> Callable[[Page], Image | None]:
    """Returns a function that gives the labels of an image in `source`, as channel numbers."""
    images, maps = open_set(source, translator.reader), open_set(labels, LabelReader(rules=translator.units.reading))
    if labels.is_file() and len(images) == len(maps):  # then their names need not agree
        images = dataclasses.replace(images, names=maps.names)
    index_of = {extent.page: i for extent, i in zip(images.extents, images.partners_in(maps), strict=True)}
    return lambda page: to_channels(
        maps.read(index_of[page]), translator.units.classes, maps.extents[index_of[page]].page
    )


def _translate_raster(translator: FrameTranslator, raster: Raster, channels: Image | None) -> Raster:
    result = to_arrays(translator.translate_checked(raster.image, channels))[0]
    down, across = (raster.image.shape[axis] / result.shape[axis] for axis in (0, 1))
    geotags = raster.geotags and rescaled_geotags(raster.geotags, down, across)
    return Raster(result, translator.target.dtype, geotags, raster.nodata)


def translate_files(
    translator: FrameTranslator,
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
    translator.check_labels_given(labels is not None)
    source, out = Path(source), Path(out)
    if out.resolve() == source.resolve() or (source.is_dir() and out.resolve().is_relative_to(source.resolve())):
        raise UserError(f"--out {out} lies in the input, where results would mix with it: choose another")
    paths = sorted(find_images(source), key=_in_order_of_numbers if translator.is_sequence else None)
    names = unique_names(paths, source)
    paths = [paths[index] for index in spread_over(len(paths), most or len(paths))]
    channels_of = _label_reader(translator, source, Path(labels)) if labels else lambda _: None
    problems: list[UserError] = []

    def read(path: Path) -> Iterator[tuple[Path, Raster, Image | None]]:
        for extent, raster in translator.reader.read(path):
            name = extent.page.name_after(names[path])
            result = out / (name + suffix_for(raster._replace(dtype=translator.target.dtype)))
            if os.path.exists(result) and result.samefile(path):
                raise UserError(f"{result} is the input itself: choose another --out")
            if os.path.exists(result) and not overwrite:
                raise UserError(f"{result} exists: choose another --out, or add --overwrite")
            translator.check_units(extent)
            yield result, raster, channels_of(extent.page)

    def translated() -> Iterator[tuple[Path, Raster]]:
        for result, raster, channels in read_each(read, paths, "Translating", problems):
            yield result, _translate_raster(translator, raster, channels)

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
