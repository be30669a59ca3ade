"""Files as users have them."""

import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cyclegan.common.errors import UserError
from cyclegan.config import CycleConfig
from cyclegan.data.frames import shuffled, to_network_values, to_tensor
from cyclegan.data.unpaired import UnpairedData
from cyclegan.images import files as images
from cyclegan.images.ranges import Domain
from cyclegan.images.reader import Reader
from cyclegan.training.distributed import Team
from cyclegan.training.loop import batches

from .helpers import CPU, REAL_DATA, TINY, needs_real_data, noise, script, write_folder

RAMP = np.tile(np.linspace(7000, 9000, 24).round().astype(np.uint16), (24, 1))
COLOURED = cv2.applyColorMap(noise(), cv2.COLORMAP_INFERNO)


def open_data(root, infrared=None, **flags):
    if infrared is not None:
        write_folder(root / "trainA", {"a.png": noise()})
        write_folder(root / "trainB", infrared)
    return UnpairedData(root, CycleConfig.from_flags({**TINY, "data": str(root), **flags}), CPU, None)


def test_a_16_bit_ramp_has_full_contrast(tmp_path):
    data = open_data(tmp_path, {"ramp.png": RAMP, "dropped frame.png": 0 * RAMP})
    assert data.units.domains["B"] == Domain("uint16", 7000, 9000)
    crop = data.crop((data.train["A"][0], data.train["B"][1]), None)[1]
    assert (crop.min(), crop.max()) == (-1, 1)


def test_the_range_ignores_dead_pixels_and_keeps_hot_objects(tmp_path):
    image = RAMP.copy()
    image[3, 3], image[8, 20], image[15:18, 5:8] = 0, 65535, 12000
    assert open_data(tmp_path, {"b.png": image}).units.domains["B"] == Domain("uint16", 7000, 12000)


@given(st.sampled_from(["uint8", "uint16", "int16"]), st.integers(0, 100), st.integers(1, 155))
def test_values_survive_the_mapping(dtype, low, span):
    factor = 1 if dtype == "uint8" else 120
    domain = Domain(dtype, low * factor, (low + span) * factor)
    values = np.arange(domain.low, domain.high + 1).astype(dtype)[None]
    assert np.array_equal(domain.to_file_values(to_network_values(to_tensor(values), domain)[0].numpy()), values)


def test_a_mixed_and_cluttered_folder(tmp_path):
    grey, folder = noise(), tmp_path / "train_A"
    write_folder(
        folder, {"a.JPG": grey, "b.jpg": COLOURED, "deep/er/ü 温.png": np.dstack([grey] * 3), ".hidden/c.png": grey}
    )
    for name in "Thumbs.db", "._a.png", "notes.txt", ".DS_Store":
        (folder / name).write_bytes(b"clutter")
    Image.fromarray(grey).convert("RGBA").save(folder / "alpha.png")
    cv2.imwritemulti(str(write_folder(tmp_path / "Train-B", {"b.png": RAMP}) / "stack.tif"), [RAMP + 1, RAMP + 2])
    data = open_data(tmp_path, cache_gib=0)
    assert [extent.page.path.name for extent in data.train["A"].extents] == ["a.JPG", "alpha.png", "b.jpg", "ü 温.png"]
    assert all(np.array_equal(data.train["A"][index][0], grey) for index in (1, 3))
    assert [data.train["B"][index][0, 0, 0].item() for index in range(3)] == [7000, 7001, 7002]


def test_false_colour_needs_its_flag(tmp_path):
    with_logo = np.dstack([noise(100, 100)] * 3)
    with_logo[:8, :20] = (255, 0, 0)
    with pytest.raises(UserError, match=r"^\S*iron.png is in false colour.*--false-colour-to-grey"):
        open_data(tmp_path, {"iron.png": COLOURED, "logo.png": with_logo})
    assert len(open_data(tmp_path, false_colour_to_grey=True).train["B"]) == 2


def test_every_bad_file_is_named_at_once(tmp_path):
    folder = write_folder(
        tmp_path / "trainB", {f"cut.{suffix}": noise(200, 200) for suffix in ("png", "jpg", "tif", "bmp")}
    )
    cv2.imwritemulti(str(folder / "stack.tif"), [noise(seed=seed) for seed in range(4)])
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    (folder / "empty.png").touch()
    with pytest.raises(UserError, match="7 files cannot be used") as caught:
        open_data(tmp_path, {"nan.tif": np.full((30, 30), np.nan, np.float32)})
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
    assert open_data(tmp_path, {"furnace.tif": DEGREES + 500}, range_b=(0, 600)).units.domains["B"].high == 600


def test_missing_folders_are_named(tmp_path):
    write_folder(tmp_path / "renders", {"a.png": noise()})
    with pytest.raises(UserError, match=r"no folder trainA \(its folders: renders\)"):
        open_data(tmp_path)


def test_a_huge_image_is_refused_by_its_header(tmp_path, trained):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255\n" + bytes(100))
    result = script("translate.py", trained, tmp_path / "huge.pgm", "--out", tmp_path / "out", check=False)
    assert f"huge.pgm has more than {images.MAX_PIXELS:,} pixels" in result.stderr


@pytest.mark.parametrize(("flags", "shape"), [({}, (24, 48)), ({"resize": 30}, (30, 60))])
def test_small_images_are_enlarged_and_resizing_keeps_the_shape(tmp_path, flags, shape):
    assert open_data(tmp_path, {"b.png": noise(10, 20)}, **flags).train["B"][0].shape[1:] == shape


def test_streaming_gives_the_same_batches(unpaired):
    def all_batches(cache_gib):
        data = open_data(unpaired, cache_gib=cache_gib, batch=2, steps=20)
        return torch.stack([torch.stack(batch) for batch, _ in batches(data, data.config, Team(), 0)])

    assert torch.equal(all_batches(1), all_batches(0))
    assert torch.equal(all_batches(1), all_batches(5e-5))


def test_augmentation_is_contrast_and_270_degrees(tmp_path):
    data = open_data(tmp_path, {"b.png": noise(24, 24, low=100, high=150)})
    frames = data.load(0)
    plain, turned, gains = data.crop(frames, None)[1], 0, []
    for seed in range(60):
        crop = data.crop(frames, np.random.default_rng(seed))[1]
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


CAMERAS = {
    "H20N_DJI_0001_R.JPG": (1, (512, 640), "uint8", 0, 255),
    "example_radiometric.tiff": (1, (512, 640), "uint16", 6743, 7077),
    "exif_orientation6.JPG": (1, (512, 640), "uint8", 1, 253),
    "fieldscale_0000.tiff": (1, (512, 640), "uint16", 224, 5655),
    "multipage_16bit.tif": (3, (512, 640), "uint16", 224, 5655),
    "raw_16bit.pgm": (1, (512, 640), "uint16", 3, 5622),
    "sunflower_temp.tif": (1, (120, 160), "float32", 4.04, 37.44),
    "tno_2_rgb.bmp": (1, (328, 595), "uint8", 21, 224),
    "H20T_DJI_0001_R.JPG": "false colour",
    "03 - Thermal_image_of_four_ducks_swimming.jpg": "false colour",
    "sunflower_palette.png": "false colour",
    "DJI_XTS.jpg": "cannot be decoded.*export it",
}


@needs_real_data
@pytest.mark.parametrize(("name", "wanted"), CAMERAS.items())
def test_camera_files(name, wanted):
    path = REAL_DATA / "cameras" / name
    if isinstance(wanted, str):
        with pytest.raises(UserError, match=f"{name}.*{wanted}"):
            Reader(refuses_colour=True).read(path)
        return
    pages = Reader(refuses_colour=True).read(path)
    image = pages[0][1]
    assert (len(pages), image.shape, image.dtype.name) == wanted[:3]
    assert (image.min(), image.max()) == pytest.approx(wanted[3:], abs=0.01)


@needs_real_data
def test_a_folder_of_several_cameras_is_refused(tmp_path):
    (tmp_path / "trainB").mkdir()
    for name in "sunflower_temp.tif", "raw_16bit.pgm":
        shutil.copy(REAL_DATA / "cameras" / name, tmp_path / "trainB")
    with pytest.raises(UserError, match="different units"):
        open_data(tmp_path, {})
