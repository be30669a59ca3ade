import numpy as np
import pytest

from cyclegan.common.errors import Note, UserError
from cyclegan.images.folders import find_images, find_layout

from ..helpers import noise, write_folder


def test_links_that_lead_back_add_nothing(tmp_path):
    folder = write_folder(tmp_path / "trainA", {f"sub/{i}.png": noise() for i in range(8)})
    write_folder(tmp_path / "trainB", {"other.png": noise()})
    plain = find_images(folder)
    for name, target in {"self": folder, "sub/again": folder, "alias": folder / "sub", "parent": tmp_path}.items():
        (folder / name).symlink_to(target)
    assert find_images(folder) == plain
    (folder / "more").symlink_to(tmp_path / "trainB")
    assert len(find_images(folder)) == 9


def test_other_files_are_counted_aloud(tmp_path):
    write_folder(tmp_path, {"a.png": noise()})
    for name in "bc":
        np.save(tmp_path / name, noise())
    (tmp_path / "d.exr").touch()
    with pytest.warns(Note, match="2 .npy, 1 .exr"):
        assert len(find_images(tmp_path)) == 1


def test_a_dangling_link_is_named(tmp_path):
    (tmp_path / "testB").symlink_to(tmp_path / "unmounted")
    with pytest.raises(UserError, match=r"testB is a link to .*unmounted"):
        find_layout(tmp_path)


def test_arrays_count_only_where_there_is_no_other_image(tmp_path):
    for name in "a.exr", "b.NPY":
        (tmp_path / name).touch()
    assert [path.name for path in find_images(tmp_path)] == ["a.exr", "b.NPY"]
    (tmp_path / "c.png").touch()
    with pytest.warns(Note, match="skipped"):
        assert find_images(tmp_path) == [tmp_path / "c.png"]
