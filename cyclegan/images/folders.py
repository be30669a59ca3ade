"""Which folders and image files there are, and which of them belong together."""

import os
from collections import Counter
from pathlib import Path

from ..common.errors import UserError, raise_together

SUFFIXES = {".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}


def find_subfolder(root: Path, name: str) -> Path | None:
    """Also under such spellings as train_A."""
    if not root.is_dir():
        raise UserError(f"the data folder {root} does not exist")
    found = [
        path
        for path in root.iterdir()
        if path.is_dir() and "".join(filter(str.isalnum, path.name.lower())) == name.lower()
    ]
    if len(found) > 1:
        raise UserError(f"{found[0]} and {found[1]} could both be {name}: rename one")
    return found[0] if found else None


def require_subfolder(root: Path, name: str) -> Path:
    if folder := find_subfolder(root, name):
        return folder
    present = ", ".join(sorted(path.name for path in root.iterdir() if path.is_dir())) or "none"
    raise UserError(f"{root} has no folder {name} (its folders: {present})")


def find_images(place: Path) -> list[Path]:
    """The file itself, or the images in and below a folder, in a fixed order and without hidden clutter."""
    if place.is_file():
        return [place]
    if not place.is_dir():
        raise UserError(f"{place} does not exist")
    found = []
    for folder, subfolders, names in os.walk(place, followlinks=True):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name not in ("__MACOSX", "@eaDir")]
        found += [Path(folder, name) for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES]
    if not found:
        raise UserError(f"{place} has no images: none of its files ends in {', '.join(sorted(SUFFIXES))}")
    return sorted(found)


def unique_names(paths: list[Path], root: Path) -> dict[Path, str]:
    """Each path below `root`, without its suffix unless another would then have the same name."""
    names = {path: (path.relative_to(root) if path != root else Path(path.name)) for path in paths}
    stems = {path: name.with_suffix("").as_posix() for path, name in names.items()}
    taken = Counter(text.casefold() for text in [*stems.values(), *(name.as_posix() for name in names.values())])
    return {path: stem if taken[stem.casefold()] == 1 else names[path].as_posix() for path, stem in stems.items()}


def match_by_name(paths: list[Path], root: Path, others: Path, both_ways: bool = False) -> dict[Path, Path]:
    """For each path below `root`, the image below `others` with the same name apart from its suffix."""
    if others.is_file() and len(paths) == 1:
        return {paths[0]: others}
    problems = []

    def by_name(files: list[Path], top: Path) -> dict[Path, Path]:
        named: dict[Path, Path] = {}
        for path in files:
            name = (Path(path.name) if path == top else path.relative_to(top)).with_suffix("")
            if named.setdefault(name, path) != path:
                problems.append(f"{named[name]} and {path} have the same name, so their partner is unclear: remove one")
        return named

    own, partners = by_name(paths, root), by_name(find_images(others), others)
    problems += [f"{path} has no partner in {others}" for name, path in own.items() if name not in partners]
    if both_ways:
        problems += [f"{path} has no partner in {root}" for name, path in partners.items() if name not in own]
    raise_together(problems)
    return {path: partners[name] for name, path in own.items()}
