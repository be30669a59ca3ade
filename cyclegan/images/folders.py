"""Finds the folders and the image files that there are, and which of them belong together."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ..common.errors import UserError, note

SUFFIXES = {".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
_ARRAY_SUFFIXES = {".exr", ".npy"}  # beside other images, these are mostly depth, masks or notes
_CLUTTER = "__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"


class Layout(NamedTuple):
    """A data folder's folders of images, by their names: "A", "B" and, for pairs, perhaps "labels"."""

    train: dict[str, Path]
    test: dict[str, Path]


def find_layout(root: Path, paired: bool | None = None) -> Layout:
    """Finds trainA, trainB, testA and testB or, for `paired` data, train/ and test/. By default it may be either."""
    if not (paired or (paired is None and not _find(root, "trainA") and _find(root, "train"))):
        tests = {name: folder for name in "AB" if (folder := _find(root, f"test{name}")) and any(folder.iterdir())}
        return Layout({name: _require(root, f"train{name}") for name in "AB"}, tests)

    def pairs(split: Path) -> dict[str, Path]:
        labels = {"labels": folder} if (folder := _find(split, "labels")) else {}
        return {"A": _require(split, "visible"), "B": _require(split, "infrared"), **labels}

    return Layout(pairs(_require(root, "train")), pairs(test) if (test := _find(root, "test")) else {})


def _find(root: Path, name: str) -> Path | None:
    """Returns the folder of this name in `root`, also under a spelling such as train_A, or None."""
    if not root.is_dir():
        raise UserError(f"the data folder {root} does not exist")
    named = [path for path in root.iterdir() if "".join(filter(str.isalnum, path.name.lower())) == name.lower()]
    for path in named:
        _check_link(path)
    found = [path for path in named if path.is_dir()]
    if len(found) > 1:
        raise UserError(f"{found[0]} and {found[1]} could both be {name}: rename one")
    return found[0] if found else None


def _require(root: Path, name: str) -> Path:
    if folder := _find(root, name):
        return folder
    present = ", ".join(sorted(path.name for path in root.iterdir() if path.is_dir())) or "none"
    raise UserError(f"{root} has no folder {name} (its folders: {present})")


def _check_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise UserError(f"{path} is a link to {os.readlink(path)}, which does not exist: mend or remove the link")


def find_images(place: Path) -> list[Path]:
    """Returns the file itself, or the images in and below a folder in a fixed order. Other files are counted aloud."""
    _check_link(place)
    if place.is_file():
        return [place]
    if not place.is_dir():
        raise UserError(f"{place} does not exist")

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename} cannot be searched ({error.strerror}): allow that, or move it away")

    files = list[Path]()
    # A link may lead back to a folder that was searched, or to one above this.
    seen = {place.resolve(), *place.resolve().parents, *place.absolute().parents}
    for folder, subfolders, names in os.walk(place, onerror=refuse, followlinks=True):
        visible = [name for name in subfolders if name[0] != "." and name not in _CLUTTER]
        subfolders.clear()
        for name in sorted(visible, key=lambda name: (Path(folder, name).is_symlink(), name)):
            if (target := Path(folder, name).resolve()) not in seen:
                seen.add(target)
                subfolders.append(name)
        files += [Path(folder, name) for name in names if name[0] != "." and name not in _CLUTTER]
    wanted = SUFFIXES if any(path.suffix.lower() in SUFFIXES for path in files) else _ARRAY_SUFFIXES
    found, skipped = [], Counter[str]()
    for path in files:
        if path.suffix.lower() in wanted:
            found.append(path)
        else:
            _check_link(path)
            skipped[path.suffix.lower() or "without a suffix"] += 1
    others = ", ".join(f"{count} {suffix}" for suffix, count in skipped.most_common())
    if not found:
        known = ", ".join(sorted(SUFFIXES | _ARRAY_SUFFIXES))
        raise UserError(f"{place} has no images: none of its files ({others or 'it is empty'}) ends in {known}")
    if skipped:
        note(f"these files in {place} are in no format that is read, and are skipped: {others}")
    return sorted(found)


def unique_names(paths: list[Path], root: Path) -> dict[Path, str]:
    """Returns each path below `root`, without its suffix unless another would then have the same name."""
    names = {path: path.name if path == root else path.relative_to(root).as_posix() for path in paths}
    stems = {path: name.removesuffix(path.suffix) for path, name in names.items()}
    taken = Counter([*stems.values(), *names.values()])
    return {path: stem if taken[stem] == 1 else names[path] for path, stem in stems.items()}
