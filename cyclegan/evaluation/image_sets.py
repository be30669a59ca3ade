"""A set of images, from a folder or from arrays, on an intensity scale of 0 to 1."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from ..common.errors import UserError
from ..common.parallel import run_ahead, spread_over
from ..config import Reading
from ..images.folders import find_images, unique_names
from ..images.pixels import resized, scaled_shape
from ..images.ranges import Domain, Extent, find_domain, range_arguments
from ..images.raster import Image, Page, Raster, raster_from_array
from ..images.reader import Reader

Images = str | Path | Sequence[Image] | Image  # a folder, or arrays
Result = TypeVar("Result")


@dataclass(frozen=True)
class ImageSet:
    """`images[index]` is an (H, W) float32 image. A folder's images are read again each time."""

    title: str
    names: list[str]  # as translate.py names its results, without their suffix
    extents: list[Extent]
    domain: Domain
    read: Callable[[int], Image]  # in the files' units

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Image:
        return self.domain.to_unit_range(self.read(index))

    def each(self, work: Callable[[int], Result], doing: str) -> Iterator[Result]:
        """Yields `work(index)` for each image, from threads, under a progress bar that says what it is `doing`."""
        results = run_ahead(work, range(len(self)))
        yield from tqdm(results, f"{doing} {self.title}", len(self), leave=False, delay=1, unit="image")

    def thinned(self, most: int) -> "ImageSet":
        """Returns up to `most` of the images, spread evenly over the set."""
        kept = spread_over(len(self), most)
        names, extents = [self.names[i] for i in kept], [self.extents[i] for i in kept]
        return ImageSet(self.title, names, extents, self.domain, lambda index: self.read(kept[index]))

    @property
    def typical_side(self) -> int:
        """The median of the images' shorter sides."""
        return statistics.median_low(min(extent.shape[:2]) for extent in self.extents)

    def partners_in(self, other: "ImageSet") -> list[int]:
        """Returns, for each image, the index of the one of the same name in the `other` set."""
        position_of = {name: i for i, name in enumerate(other.names)}
        for name, extent in zip(self.names, self.extents, strict=True):
            if name not in position_of:
                raise UserError(f"{extent.page} has no partner named {name} among the {other.title} images")
            partner = other.extents[position_of[name]]
            remedy = f"if the model was trained with --resize, add --resize {min(extent.shape[:2])} here too"
            extent.check_same_size(partner.page, partner.shape, remedy)
        return [position_of[name] for name in self.names]


def _check_units(extents: list[Extent], scale: Domain, stated: bool) -> None:
    for extent in extents:
        if extent.dtype != scale.dtype and not (extent.has_missing and extent.dtype == "float32"):
            scale.check(extent, "")
    # A poor model may miss the range, but not by several times its width.
    far = [e for e in extents if e.is_varied and abs(e.median - scale.middle) > 5 * scale.radius]
    if 2 * len(far) > len(extents) and not stated:
        both = [*extents, far[0]._replace(low=scale.low, high=scale.high)]
        raise UserError(
            f"{far[0]} is not in the units of the real images ({scale}): export both sets alike or, "
            f"if they do share one scale, state it with --range {range_arguments(both)}"
        )


def open_set(
    title: str,
    images: Images,
    reader: Reader,
    resize: int | None,
    scale: Domain | None = None,
    ends: tuple[float, float] | None = None,
    most: int | None = None,
) -> ImageSet:
    """Checks a set. It is put on the `scale` of another, or on its own, which is found unless its `ends` are given.

    Of a folder, up to `most` files are taken.
    """
    if isinstance(images, (str, Path)):
        paths = find_images(Path(images))
        stems = unique_names(paths, Path(images))
        paths = [paths[i] for i in spread_over(len(paths), most)] if most else paths
        extents = [extent for extent, _ in reader.read_all(paths, f"Reading {title}")]
        names = [extent.page.name_after(stems[extent.page.path]) for extent in extents]

        def read(index: int) -> Image:
            return reader.read_again(extents[index])
    else:
        if len(images) == 0:
            raise UserError(f"there are no {title} images")
        names = [str(index) for index in range(len(images))]

        def adopt(index: int) -> tuple[Extent, Raster]:
            name = f"{title} image {index}"
            return Reader(reader.infrared, False, Reading(None, True)).adopt(
                raster_from_array(images[index], name), Page(Path(name))
            )

        def read(index: int) -> Image:
            return adopt(index)[1].image

        extents = [adopt(index)[0] for index in range(len(images))]

    if scale:
        _check_units(extents, scale, stated=ends is not None)
    domain = scale or find_domain(extents, ends, "--range")
    scaled = [extent._replace(shape=scaled_shape(extent.shape, resize)) for extent in extents]
    return ImageSet(title, names, scaled, domain, lambda index: resized(read(index), *scaled[index].shape))
