"""A checked set of images, from a folder or from arrays. It holds no pixels, and reads each image again when asked."""

import dataclasses
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import UserError, raise_together
from ..common.parallel import read_each, run_ahead, spread_over, with_progress
from .folders import find_images, unique_names
from .pixels import scaled_shape
from .ranges import Domain, Extent
from .raster import Image
from .reader import Reader

Images = str | Path | Sequence[Image] | Image  # a folder, or arrays
_AS_THEY_ARE = Domain("float32", 0, 1)


@dataclass(frozen=True)
class ImageSet:
    """`images[index]` is a float32 image, with the range of the `domain` mapped to 0 to 1. Threads may ask for it."""

    title: str
    names: list[str]  # as translate.py names its results, without their suffix
    extents: list[Extent]  # with the shapes that --resize gives
    read: Callable[[int], Image]  # at that size, in the files' units
    domain: Domain = _AS_THEY_ARE

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Image:
        return self.domain.to_unit_range(self.read(index))

    def on(self, domain: Domain) -> "ImageSet":
        """Returns the same images on the scale of this domain."""
        return dataclasses.replace(self, domain=domain)

    def each[Result](self, work: Callable[[int], Result], doing: str) -> Iterator[Result]:
        """Yields `work(index)` for each image, from threads, under a progress bar that says what it is `doing`."""
        return with_progress(run_ahead(work, range(len(self))), f"{doing} {self.title}", len(self))

    def subset(self, indices: Sequence[int]) -> "ImageSet":
        """Returns the images with these indices, in this order."""
        names, extents = [self.names[i] for i in indices], [self.extents[i] for i in indices]
        return ImageSet(self.title, names, extents, lambda index: self.read(indices[index]), self.domain)

    def thinned(self, most: int) -> "ImageSet":
        """Returns up to `most` of the images, spread evenly over the set."""
        return self.subset(spread_over(len(self), most))

    @property
    def typical_side(self) -> int:
        """The median of the images' shorter sides."""
        return statistics.median_low(min(extent.shape[:2]) for extent in self.extents)

    def partners_in(self, other: "ImageSet") -> list[int]:
        """Returns, for each image, the index of the one of the same name in the `other` set, which must be as large."""
        index_of = {name: index for index, name in enumerate(other.names)}
        problems = []
        for name, extent in zip(self.names, self.extents, strict=True):
            if name not in index_of:
                problems.append(f"{extent.page} has no partner in {other.title}: one image there must be named {name}")
            elif (partner := other.extents[index_of[name]]).shape[:2] != extent.shape[:2]:
                problems.append(f"{extent.page} is {extent.size}, but {partner.page} is {partner.size}: {_ALIGN}")
        raise_together(problems)
        return [index_of[name] for name in self.names]


_ALIGN = "partners must be aligned, and if the model was trained with --resize, that flag is needed here too"


def open_set(
    images: Images,
    reader: Reader,
    title: str | None = None,
    most: int | None = None,
    visit: Callable[[Extent, Image], object] = lambda *_: None,
) -> ImageSet:
    """Reads and checks each image, and shows it to `visit` at the files' size. Of a folder it takes up to `most`."""
    names, extents = [], []
    if isinstance(images, (str, Path)):
        paths = find_images(Path(images))
        stems = unique_names(paths, Path(images))
        paths = [paths[i] for i in spread_over(len(paths), most or len(paths))]
        for extent, raster in read_each(reader.read, paths, f"Reading {images}"):
            names.append(extent.page.name_after(stems[extent.page.path]))
            extents.append(extent)
            visit(extent, raster.image)

        def read(index: int) -> Image:
            return reader.scaled(reader.read_again(extents[index]))
    else:
        if len(images) == 0:
            raise UserError(f"there are no {title} images")
        names = [str(index) for index in range(len(images))]
        extents = [reader.adopt_array(image, f"{title} image {index}")[0] for index, image in enumerate(images)]

        def read(index: int) -> Image:
            return reader.scaled(reader.adopt_array(images[index], "")[1])

    scaled = [e._replace(shape=(*scaled_shape(e.shape, reader.rules.resize), *e.shape[2:])) for e in extents]
    return ImageSet(title or str(images), names, scaled, read)
