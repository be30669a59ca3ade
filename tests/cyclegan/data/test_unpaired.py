"""Folders as users have them, and the units that are found from them."""

import shutil

import matplotlib
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cyclegan.common.errors import Note, UserError
from cyclegan.config import CycleConfig
from cyclegan.data.decisions import decisions
from cyclegan.data.frames import shuffled
from cyclegan.data.unpaired import UnpairedData
from cyclegan.images.ranges import Domain
from cyclegan.training.loop import batches

from ..helpers import CPU, REAL_DATA, TINY, advised_flag, needs_real_data, noise, write_folder

RAMP = np.tile(np.linspace(7000, 9000, 24).round().astype(np.uint16), (24, 1))
COLOURED = matplotlib.colormaps["inferno"](noise(), bytes=True)[..., :3].copy()


def open_data(root, infrared=None, **flags):
    if infrared is not None:
        write_folder(root / "trainA", {"a.png": noise()})
        write_folder(root / "trainB", infrared)
    return UnpairedData(root, CycleConfig.from_flags({**TINY, "data": str(root), **flags}), CPU, None)


def test_a_16_bit_ramp_has_full_contrast(tmp_path):
    data = open_data(tmp_path, {"ramp.png": RAMP, "dropped frame.png": 0 * RAMP})
    assert data.units.domains["B"] == Domain("uint16", 7000, 9000, headroom=0.5)
    crop = data.units.encoder("B").encode(
        data.crop((data.frame(data.train["A"], 0), data.frame(data.train["B"], 1)), None)[1]
    )
    assert (crop.min(), crop.max()) == (-1, 1)


def test_the_range_ignores_dead_pixels_and_keeps_hot_objects(tmp_path):
    image = RAMP.copy()
    image[3, 3], image[8, 20], image[15:18, 5:8] = 0, 65535, 12000
    assert open_data(tmp_path, {"b.png": image}).units.domains["B"] == Domain("uint16", 7000, 12000, headroom=0.5)


def test_a_mixed_and_cluttered_folder(tmp_path):
    grey, folder = noise(), tmp_path / "train_A"
    write_folder(
        folder, {"a.JPG": grey, "b.jpg": COLOURED, "deep/er/ü 温.png": np.dstack([grey] * 3), ".hidden/c.png": grey}
    )
    for name in "Thumbs.db", "._a.png", "notes.txt", ".DS_Store":
        (folder / name).write_bytes(b"clutter")
    Image.fromarray(grey).convert("RGBA").save(folder / "alpha.png")
    tifffile.imwrite(write_folder(tmp_path / "Train-B", {"b.png": RAMP}) / "stack.tif", np.stack([RAMP + 1, RAMP + 2]))
    with pytest.warns(Note, match="skipped: 1 .txt$"):
        data = open_data(tmp_path, cache_gib=0)
    assert [extent.page.path.name for extent in data.train["A"].extents] == ["a.JPG", "alpha.png", "b.jpg", "ü 温.png"]
    assert all(np.array_equal(data.frame(data.train["A"], index)[0], grey) for index in (1, 3))
    assert [data.frame(data.train["B"], index)[0, 0, 0].item() for index in range(3)] == [7000, 7001, 7002]


def test_false_colour_needs_its_flag(tmp_path):
    grey = np.dstack([noise(100, 100)] * 3)
    tinted = np.where(grey > 252, np.uint8([255, 60, 0]), grey)
    with pytest.raises(UserError, match=r"(?s)^2 files.*iron.png.*tinted.png.*--raw-counts.*--false-colour-to-grey"):
        open_data(tmp_path, {"iron.png": COLOURED, "tinted.png": tinted, "grey.jpg": grey})
    assert len(open_data(tmp_path, false_colour_to_grey=True).train["B"]) == 3


def test_every_bad_file_is_named_at_once(tmp_path):
    folder = write_folder(
        tmp_path / "trainB", {f"cut.{suffix}": noise(200, 200) for suffix in ("png", "jpg", "tif", "bmp")}
    )
    tifffile.imwrite(folder / "stack.tif", [noise(seed=seed) for seed in range(4)], photometric="minisblack")
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    (folder / "empty.png").touch()
    with pytest.raises(UserError, match="6 files cannot be used") as caught:
        open_data(tmp_path, {})
    assert all(str(path) in str(caught.value) for path in folder.iterdir())


DEGREES = noise(low=4, high=37, dtype=np.float32)


@pytest.mark.parametrize(
    "pair", [(noise(), RAMP), (DEGREES, DEGREES + 273), (DEGREES / 40, DEGREES), (noise(dtype=np.uint16), RAMP)]
)
def test_different_units_are_refused(tmp_path, pair):
    with pytest.raises(UserError, match=r"one.tif.*other.tif.*different units"):
        open_data(tmp_path, {"one.tif": pair[0], "other.tif": pair[1]})


def test_night_beside_day_is_one_unit_and_a_range_overrules(tmp_path):
    assert len(open_data(tmp_path, {"night.tif": DEGREES / 3, "day.tif": DEGREES + 15}).train["B"]) == 2
    with pytest.raises(UserError, match="--range-b") as caught:
        open_data(tmp_path, {"furnace.tif": DEGREES + 500})
    assert open_data(tmp_path, range_b=advised_flag(caught.value, "--range-b")).units.domains["B"].high == 537


def test_a_test_frame_outside_the_range_is_named_with_advice_that_works(tmp_path):
    write_folder(tmp_path / "testB", {"warm.tif": DEGREES + 30})
    with pytest.raises(UserError, match=r"warm.tif.*not in the units") as caught:
        open_data(tmp_path, {"b.tif": DEGREES})
    assert open_data(tmp_path, range_b=advised_flag(caught.value, "--range-b")).units.domains["B"].high == 67


def test_a_set_without_any_pixel_is_refused(tmp_path):
    with pytest.raises(UserError, match="is blank or missing"):
        open_data(tmp_path, {"nan.tif": np.full((30, 30), np.nan, np.float32)})


def test_missing_folders_are_named(tmp_path):
    write_folder(tmp_path / "renders", {"a.png": noise()})
    with pytest.raises(UserError, match=r"no folder trainA \(its folders: renders\)"):
        open_data(tmp_path)


def test_resizing_keeps_the_shape(tmp_path):
    assert open_data(tmp_path, {"b.png": noise(10, 20)}, resize=30).load(0)[1].shape[1:] == (30, 60)


def test_small_frames_keep_their_scale(tmp_path):
    write_folder(tmp_path / "trainA", {"a.png": noise(120, 160)})
    frames = {"a.png": noise(122, 160), "b.png": noise(122, 160), "tiny.png": noise(10, 20)}
    write_folder(tmp_path / "trainB", frames)
    data = open_data(tmp_path, size=256)
    assert decisions(data)["crops"] == "120 x 120 pixels"
    whole, tiny = (
        data.crop((data.frame(data.train["A"], 0), data.frame(data.train["B"], index)), None)[1][0] for index in (0, 2)
    )
    assert np.array_equal(whole, frames["a.png"][1:121, 20:140])
    assert np.array_equal(tiny[:10, :20], frames["tiny.png"])
    assert tiny.isnan().sum() == 120**2 - 200
    assert data.has_missing


def test_a_large_set_without_test_images_holds_some_out(tmp_path):
    data = open_data(tmp_path, {f"{i:02}.png": noise(seed=i) for i in range(50)})
    assert [extent.page.path.stem for extent in data.held_out["B"].extents] == ["46", "47", "48", "49"]
    assert len(data.train["B"]) == 46


def street(sky, seed):
    return np.vstack([noise(16, 40, seed, sky, sky + 40), noise(16, 40, seed, 100, 140)])


def test_a_bright_sky_over_a_cold_one_needs_a_decision(tmp_path):
    write_folder(tmp_path / "trainA", {f"{i}.png": np.dstack([street(200, i + k) for k in range(3)]) for i in range(6)})
    write_folder(tmp_path / "trainB", {f"{i}.png": street(10, i) for i in range(6)})
    with pytest.raises(UserError, match=r"--source photograph.*--tone-curve inverted.*--source render"):
        open_data(tmp_path)
    photographs = open_data(tmp_path, source="photograph").units
    assert (photographs.domains["A"].channels, photographs.heights, photographs.calibration.start) == (
        3,
        True,
        "profile",
    )
    assert photographs.calibration.detail_gain < 0
    assert (
        np.polyval(photographs.calibration.profiles["B"], 0.6)
        < np.polyval(photographs.calibration.profiles["B"], -0.6) - 0.5
    )
    for flags, sign in ({"source": "render"}, 1), ({"tone_curve": "inverted"}, -1):
        assert (sign * np.diff(np.array(open_data(tmp_path, **flags).units.calibration.tone_curve)[:, 1]) > 0).all()


def test_the_tone_curve_undoes_a_gamma(tmp_path):
    scenes = [noise(64, 64, seed, 0, 1, float) for seed in range(40)]
    write_folder(
        tmp_path / "trainA", {f"{i}.png": (255 * x**1.5).round().astype(np.uint8) for i, x in enumerate(scenes[:20])}
    )
    write_folder(
        tmp_path / "trainB", {f"{i}.png": (7000 + 2000 * x).astype(np.uint16) for i, x in enumerate(scenes[20:])}
    )
    units, levels = open_data(tmp_path).units, torch.linspace(0.1, 0.95, 18)
    found = units.encoder("B").decode(units.encoder("A").encode(255 * levels**1.5))
    torch.testing.assert_close(found, 7000 + 2000 * levels, atol=30, rtol=0)


def test_kelvin_stays_kelvin_though_one_set_is_warmer(tmp_path):
    for name, offset in ("A", 270), ("B", 280):
        write_folder(tmp_path / f"train{name}", {f"{i}.tif": DEGREES / 4 + offset + 3 * i for i in range(8)})
    units, kelvin = open_data(tmp_path).units, torch.linspace(265, 315, 11)
    torch.testing.assert_close(units.encoder("B").decode(units.encoder("A").encode(kelvin)), kelvin, atol=1e-3, rtol=0)


def test_streaming_gives_the_same_batches(unpaired):
    def all_batches(cache_gib):
        data = open_data(unpaired, cache_gib=cache_gib, batch=2, steps=20)
        return torch.stack([torch.stack(batch) for batch, _ in batches(data, 0)])

    assert torch.equal(all_batches(1), all_batches(0))
    assert torch.equal(all_batches(1), all_batches(5e-5))


def test_augmentation_is_contrast_and_270_degrees(tmp_path):
    data = open_data(tmp_path, {"b.png": noise(24, 24, low=100, high=150)}, preset="case3")
    frames = data.load(0)
    plain, turned, gains = data.crop(frames, None)[1] / 127.5 - 1, 0, []
    for seed in range(60):
        crop = data.crop(frames, np.random.default_rng(seed))[1] / 127.5 - 1
        gains.append(crop.std() / plain.std())
        restored = (crop - plain.mean()) / gains[-1] + plain.mean()
        if not torch.allclose(restored, plain, atol=1e-5):
            assert np.allclose(restored[0], np.rot90(plain[0], 3), atol=1e-5)
            turned += 1
    assert 20 <= turned <= 40
    assert 0.8 <= min(gains) < 0.85 < 1.15 < max(gains) <= 1.2


@given(st.integers(1, 50), st.integers(0, 9), st.integers(0, 3))
def test_each_epoch_has_each_image_once(count, seed, epoch):
    assert sorted(shuffled(epoch * count + i, count, seed) for i in range(count)) == [*range(count)]


@needs_real_data
def test_a_folder_of_several_cameras_is_refused(tmp_path):
    (tmp_path / "trainB").mkdir()
    for name in "sunflower_temp.tif", "raw_16bit.pgm":
        shutil.copy(REAL_DATA / "cameras" / name, tmp_path / "trainB")
    with pytest.raises(UserError, match="different units"):
        open_data(tmp_path, {})


@needs_real_data
def test_real_street_photographs_do_not_train_as_renders(tmp_path):
    for name, folder in ("A", "visible"), ("B", "infrared"):
        (tmp_path / f"train{name}").symlink_to(REAL_DATA / "paired-road/train" / folder)
    with pytest.raises(UserError, match="--source photograph"):
        open_data(tmp_path)
