"""A set of images, from a folder or from arrays, on an intensity scale of 0 to 1."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from ..common.errors import UserError
from ..images.files import Image, Page, checked_array, page_name, resized, scaled_shape, to_grey
from ..images.folders import find_images, unique_names
from ..images.ranges import Domain, Extent, extent_of, find_domain
from ..images.reader import Reader, run_ahead

Images = str | Path | Sequence[Image] | Image  # a folder, or arrays
Result = TypeVar("Result")


@dataclass(frozen=True)
class ImageSet:
    title: str
    names: list[str]  # as translate.py names its results, without their suffix
    extents: list[Extent]
    domain: Domain
    read: Callable[[int], Image]  # in the files' units; a folder's images are not kept in memory

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Image:
        return self.domain.to_unit_range(self.read(index))

    def each(self, work: Callable[[int], Result], doing: str) -> Iterator[Result]:
        results = run_ahead(work, range(len(self)))
        yield from tqdm(results, f"{doing} {self.title}", len(self), leave=False, delay=1, unit="image")

    def partners_in(self, other: "ImageSet") -> list[int]:
        """For each image, the one of the same name."""
        position_of = {name: i for i, name in enumerate(other.names)}
        for name, extent in zip(self.names, self.extents, strict=True):
            if name not in position_of:
                raise UserError(f"{extent.page} has no partner named {name} among the {other.title} images")
            partner = other.extents[position_of[name]]
            extent.check_same_size(partner.page, partner.shape)
        return [position_of[name] for name in self.names]


def open_set(
    title: str,
    images: Images,
    reader: Reader,
    resize: int | None,
    scale: Domain | None = None,
    ends: tuple[float, float] | None = None,
) -> ImageSet:
    """On the `scale` of another set, or on its own, which is found as in training unless `ends` are given."""
    if isinstance(images, (str, Path)):
        paths = find_images(Path(images))
        stems = unique_names(paths, Path(images))
        extents = [extent for extent, _ in reader.read_all(paths, f"Reading {title}")]
        names = [page_name(stems[extent.page.path], extent.page) for extent in extents]

        def read(index: int) -> Image:
            return reader.read_page(extents[index].page)
    else:
        if len(images) == 0:
            raise UserError(f"there are no {title} images")
        names = [str(index) for index in range(len(images))]

        def read(index: int) -> Image:
            return to_grey(checked_array(images[index], f"{title} image {index}"))

        extents = [extent_of(read(int(name)), Page(Path(f"{title} image {name}"))) for name in names]

    if scale:
        scale.check_dtypes(extents)
    domain = scale or find_domain(extents, ends, "--range")
    scaled = [extent._replace(shape=scaled_shape(extent.shape, resize)) for extent in extents]
    return ImageSet(title, names, scaled, domain, lambda index: resized(read(index), *scaled[index].shape))
