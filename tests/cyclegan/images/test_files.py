"""Files as cameras and their tools write them."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from cyclegan.common.errors import UserError
from cyclegan.common.limits import MAX_PIXELS
from cyclegan.images import files
from cyclegan.images.reader import Reader

from ..helpers import REAL_DATA, needs_real_data, noise, read, script, write_image

COUNTS = noise(120, 160, low=29300, high=30600, dtype=np.uint16)
HOLES = noise(120, 160, 1) < 20


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("suffix", ["png", "jp2"])
def test_16_bits_with_alpha(tmp_path, suffix, channels):
    samples = np.dstack([*(COUNTS + i for i in range(channels)), np.where(HOLES, 0, 65535).astype(np.uint16)])
    (tmp_path / f"a.{suffix}").write_bytes(
        {"png": imagecodecs.png_encode, "jp2": imagecodecs.jpeg2k_encode}[suffix](samples)
    )
    ((_, raster),) = files.read_pages(tmp_path / f"a.{suffix}")
    assert raster.dtype == "uint16"
    assert np.array_equal(
        np.atleast_3d(raster.image), np.where(HOLES[..., None], np.nan, samples[..., :-1]), equal_nan=True
    )


def test_a_transparent_palette_entry_is_missing(tmp_path):
    Image.fromarray(noise(high=4)).convert("P").save(tmp_path / "a.gif", transparency=0)
    assert np.array_equal(np.isnan(read(tmp_path / "a.gif")[..., 0]), noise(high=4) == 0)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_images_are_upright_as_pillow_turns_them(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise()).save(tmp_path / f"a.{suffix}", exif=exif)
    with open(tmp_path / f"a.{suffix}", "rb") as file:
        assert np.array_equal(read(tmp_path / f"a.{suffix}"), ImageOps.exif_transpose(Image.open(file)))


def test_netpbm_keeps_its_counts(tmp_path):
    counts, degrees = noise(high=4095, dtype=np.uint16), noise(dtype=np.float32)
    (tmp_path / "a.pgm").write_bytes(b"P5\n40 32\n4095\n" + counts.astype(">u2").tobytes())
    (tmp_path / "a.pfm").write_bytes(b"Pf\n40 32\n-1.0\n" + degrees[::-1].astype("<f4").tobytes())
    assert np.array_equal(read(tmp_path / "a.pgm"), counts)
    assert np.array_equal(read(tmp_path / "a.pfm"), degrees)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("first", b"\n\r ")
def test_a_pfm_may_start_with_any_byte(tmp_path, first, line_end):
    values = bytes([first]) + noise(dtype="<f4").tobytes()[1:]
    (tmp_path / "a.pfm").write_bytes(b"Pf\n40 32\n-1.0" + line_end + values)
    assert read(tmp_path / "a.pfm")[::-1].tobytes() == values


def test_several_pgms_in_one_file_are_refused(tmp_path):
    (tmp_path / "a.pgm").write_bytes(2 * (b"P5\n40 32\n255\n" + noise().tobytes()))
    with pytest.raises(UserError, match="holds several images"):
        read(tmp_path / "a.pgm")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("names", [["Y"], ["kelvin"], ["Y", "A"], [*"RGB"], [*"RGBA"], ["v.R", "v.G", "v.B", "v.A"]])
def test_exr_gives_what_openexr_wrote(tmp_path, names, dtype):
    exr, holes = pytest.importorskip("OpenEXR"), noise(seed=9) < 20
    planes = {name: dtype(~holes) if name[-1] == "A" else noise(seed=i, dtype=dtype) for i, name in enumerate(names)}
    exr.File({}, dict(planes)).write(str(tmp_path / "a.exr"))
    wanted = np.dstack([plane for name, plane in planes.items() if name[-1] != "A"])
    wanted[holes & (names[-1][-1] == "A")] = np.nan
    assert np.array_equal(read(tmp_path / "a.exr"), wanted.squeeze(), equal_nan=True)


def test_an_exr_with_further_passes_is_refused_by_their_names(tmp_path):
    planes = {name: noise(dtype=np.float32) for name in "RGBZ"}
    pytest.importorskip("OpenEXR").File({}, planes).write(str(tmp_path / "a.exr"))
    with pytest.raises(UserError, match="B, G, R, Z"):
        read(tmp_path / "a.exr")


@pytest.mark.parametrize(
    ("shape", "count"), [((9, 8), 1), ((9, 8, 1), 1), ((9, 8, 3), 1), ((5, 9, 8), 5), ((3, 9, 8, 1), 3)]
)
@pytest.mark.parametrize("dtype", [">f8", "<u2"])
def test_npy_gives_its_values(tmp_path, shape, count, dtype):
    array = np.asfortranarray(np.arange(np.prod(shape)).reshape(shape), dtype)
    np.save(tmp_path / "a.npy", array)
    images = [raster.image for _, raster in files.read_pages(tmp_path / "a.npy")]
    assert len(images) == count
    assert np.array_equal(np.ravel(images), array.ravel())


@pytest.mark.parametrize("array", [np.zeros(9), np.zeros((3, 9, 8)), np.zeros((9, 8), complex), np.array([[{}]])])
def test_npy_that_is_no_image_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UserError, match=r"a\.npy"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize("fills", [[-9999], [-32768, -9999], [-999, 3e38]])
def test_the_listed_fill_values_are_missing(tmp_path, fills):
    write_image(tmp_path / "a.tif", np.vstack([np.resize(fills, (50, 160)), COUNTS]).astype(np.float32))
    ((extent, raster),) = Reader(infrared=True).read(tmp_path / "a.tif")
    assert (extent.low, extent.high) == (COUNTS.min(), COUNTS.max())
    assert np.array_equal(raster.image[50:], COUNTS)
    assert np.isnan(raster.image[:50]).all()


def test_a_black_background_in_a_render_is_kept(tmp_path):
    write_image(tmp_path / "a.png", np.hstack([0 * COUNTS, COUNTS]))
    assert not next(Reader().read(tmp_path / "a.png"))[0].missing


def test_the_true_cause_is_named(tmp_path, monkeypatch):
    (tmp_path / "flight.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    with pytest.raises(UserError, match="is a video"):
        read(tmp_path / "flight.mp4")
    write_image(tmp_path / "a.png", noise())
    monkeypatch.setattr(imagecodecs, "png_decode", lambda _: bytearray(2**60))
    with pytest.raises(UserError, match="too little free memory"):
        read(tmp_path / "a.png")


def test_a_huge_image_is_refused_by_its_header(tmp_path, trained):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255\n" + bytes(100))
    result = script("translate.py", trained, tmp_path / "huge.pgm", "--out", tmp_path / "out", check=False)
    assert f"huge.pgm has more than {MAX_PIXELS:,} pixels" in result.stderr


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
            next(Reader(infrared=True).read(path))
        return
    pages = [*Reader(infrared=True).read(path)]
    image = pages[0][1].image
    assert (len(pages), image.shape, image.dtype.name) == wanted[:3]
    assert (image.min(), image.max()) == pytest.approx(wanted[3:], abs=0.01)
