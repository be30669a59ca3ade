"""Translates arrays and files with a trained model."""

from pathlib import Path

from ..common.devices import choose_device
from ..common.errors import UserError
from ..common.limits import DEFAULT_TILE
from ..data.frames import to_network_values, to_tensor
from ..images.files import Image, Page, checked_array, page_name, resized, scaled_shape, suffix_for, write_image
from ..images.folders import find_images, match_by_name, unique_names
from ..images.labels import Labels, labels_tensor, read_labels, to_channels
from ..images.ranges import Extent, extent_of
from ..images.reader import Reader, read_each
from ..model.saved import load_model
from .tiling import apply_generator


class Translator:
    """`Translator(run)(image)` translates an (H, W) or RGB (H, W, 3) array that is in the source's units.

    The result has the target's units and dtype, and the image's size unless the model was trained with --resize.
    """

    def __init__(
        self, run: str | Path, direction: str = "AtoB", device: str | None = None, tile: int = DEFAULT_TILE
    ) -> None:
        generators, self.units = load_model(Path(run))
        if direction not in generators:
            raise UserError(f"{run} translates only {' and '.join(generators)}, not {direction}")
        if tile < 64:
            raise UserError(f"--tile must be at least 64, but is {tile}")
        self.generator = generators[direction].to(choose_device(device))
        self.source, self.target = self.units.domains[direction[0]], self.units.domains[direction[-1]]
        self.tile = tile
        infrared_source = direction[0] == "B"
        self._reader = Reader(self.source.channels == 3, infrared_source and not self.units.false_colour_to_grey)

    def __call__(self, image: Image, labels: Labels | None = None) -> Image:
        self._check_labels_given(labels is not None)
        image = self._reader.with_channels(checked_array(image, "image"))
        extent = extent_of(image, Page(Path("image")))
        return self._translate(image, self._checked(extent, labels, Path("labels")))

    def translate_files(self, source: Path, out: Path, labels: Path | None = None, overwrite: bool = False) -> int:
        """Translates a file or a folder, and returns the number of results. Bad files are reported after the rest."""
        self._check_labels_given(labels is not None)
        if out.resolve() == source.resolve() or (source.is_dir() and out.resolve().is_relative_to(source.resolve())):
            raise UserError(f"--out {out} lies in the input, where results would mix with it: choose another")
        paths = find_images(source)
        names, suffix = unique_names(paths, source), suffix_for(self.target.dtype)
        partners = match_by_name(paths, source, labels) if labels else {}

        def read(path: Path) -> list[tuple[Path, Image, Labels | None]]:
            label_map = read_labels(partners[path]) if labels else None
            pages = []
            for extent, image in self._reader.read(path):
                result = out / (page_name(names[path], extent.page) + suffix)
                if result.exists() and result.samefile(path):
                    raise UserError(f"{result} is the input itself: choose another --out")
                if result.exists() and not overwrite:
                    raise UserError(f"{result} exists: choose another --out, or add --overwrite")
                pages.append((result, image, self._checked(extent, label_map, partners.get(path, path))))
            return pages

        count = 0
        try:
            for pages in read_each(read, paths, "Translating"):
                for result, image, channels in pages:
                    write_image(result, self._translate(image, channels))
                    count += 1
        except UserError as error:
            raise UserError(
                f"{error}\n{count} other images were translated into {out}." if count else str(error)
            ) from error
        return count

    def _check_labels_given(self, given: bool) -> None:
        if given != bool(self.units.classes):
            wanted = (
                "with label maps: give them with --labels" if self.units.classes else "without labels: leave them out"
            )
            raise UserError(f"this model was trained {wanted}")

    def _checked(self, extent: Extent, labels: Labels | None, labels_path: Path) -> Labels | None:
        """Checks an image's units, and turns its labels into channel numbers."""
        self.source.check(extent)
        if labels is None:
            return None
        extent.check_same_size(labels_path, labels.shape)
        return to_channels(labels, self.units.classes, labels_path)

    def _translate(self, image: Image, channels: Labels | None) -> Image:
        shape = scaled_shape(image.shape, self.units.resize)
        x = to_network_values(to_tensor(resized(image, *shape)), self.source)
        x = self.units.with_further_channels(
            x, None if channels is None else labels_tensor(channels, shape), 0, shape[0]
        )
        result = apply_generator(self.generator, x, self.units.crop, self.tile).permute(1, 2, 0).squeeze(2).numpy()
        return self.target.to_file_values(result)
