"""TIFF in all of its layouts."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cyclegan.common.errors import UserError
from cyclegan.images.files import read_pages

from ..helpers import noise, read

HOLES = noise(seed=1) < 40
DEGREES = noise(low=20, high=35, dtype=np.float32)


@settings(max_examples=150)
@given(
    dtype=st.sampled_from(["uint8", "uint16", "int16", "int32", "float16", "float32", "float64"]),
    bands=st.sampled_from([1, 3]),
    alpha=st.sampled_from([None, "unassalpha", "assocalpha"]),
    planar=st.booleans(),
    as_rgb=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "compression": st.sampled_from([None, "lzw", "zlib", "zstd", "packbits", "lzma"]),
            "tile": st.sampled_from([None, (16, 16)]),
            "rowsperstrip": st.sampled_from([None, 5]),
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
        }
    ),
)
def test_every_layout_gives_the_same_values(tmp_path_factory, dtype, bands, alpha, planar, as_rgb, options):
    image = np.dstack([noise(seed=band) for band in range(bands)])
    samples = np.dstack([image, *([255 * ~HOLES] if alpha else [])]).astype(dtype)
    rgb = bands == 3 and as_rgb
    extras = ["unspecified"] * (0 if rgb else bands - 1) + [alpha] * bool(alpha)
    if samples.shape[2] > 1:
        options = options | {"planarconfig": "separate" if planar else "contig", "extrasamples": extras}
    stored = samples[..., 0] if samples.shape[2] == 1 else np.moveaxis(samples, 2, 0) if planar else samples
    path = tmp_path_factory.getbasetemp() / "layout.tif"
    tifffile.imwrite(path, stored, photometric="rgb" if rgb else "minisblack", **options)
    ((_, raster),) = read_pages(path)
    assert raster.dtype == ("float32" if "float" in dtype else dtype)
    assert np.array_equal(
        np.atleast_3d(raster.image), np.where(HOLES[..., None] & bool(alpha), np.nan, image), equal_nan=True
    )


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("float32", -9999), ("float32", -3.4028234663852886e38), ("float64", np.nan), ("int16", 99)]
)
def test_nodata_is_missing(tmp_path, dtype, nodata):
    values = DEGREES.astype(dtype)
    tifffile.imwrite(
        tmp_path / "a.tif", np.where(HOLES, nodata, values).astype(dtype), extratags=[(42113, "s", 0, str(nodata))]
    )
    assert np.array_equal(read(tmp_path / "a.tif"), np.where(HOLES, np.nan, values), equal_nan=True)


def test_overviews_and_masks_are_no_images(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(DEGREES, metadata=None)
        file.write(~HOLES, photometric="mask", subfiletype=4, metadata=None)
        for step in 2, 4:
            file.write(DEGREES[::step, ::step], subfiletype=1, metadata=None)
    assert np.array_equal(read(tmp_path / "a.tif"), np.where(HOLES, np.nan, DEGREES), equal_nan=True)


@pytest.mark.parametrize(
    "options", [{"imagej": True, "truncate": True}, {"truncate": True}, {"imagej": True}, {"ome": True}, {}], ids=str
)
def test_each_frame_of_a_stack_is_read_and_a_cut_one_is_refused(tmp_path, options):
    path, stack = tmp_path / "a.tif", np.stack([DEGREES + i for i in range(5)])
    tifffile.imwrite(path, stack, **options)
    assert np.array_equal([raster.image for _, raster in read_pages(path)], stack)
    assert np.array_equal(next(read_pages(path, 3))[1].image, stack[3])
    path.write_bytes(path.read_bytes()[: stack.nbytes * 7 // 10])
    with pytest.raises(UserError, match="cut off"):
        list(read_pages(path))


def test_a_frame_beyond_2_gib_is_read(tmp_path):
    stack = tifffile.memmap(tmp_path / "a.tif", shape=(1100, 1024, 1024), dtype="uint16")  # a sparse file
    stack[-1, :32, :40] = noise()
    stack.flush()
    assert np.array_equal(next(read_pages(tmp_path / "a.tif", 1099))[1].image[:32, :40], noise())


@pytest.mark.parametrize("bits", [12, 14])
def test_packed_bits_are_the_counts(tmp_path, bits):
    counts = noise(high=2**bits - 1, dtype=np.uint16)
    packed = np.packbits((counts[..., None] >> np.arange(bits)[::-1] & 1).astype(np.uint8).reshape(32, -1), axis=1)
    tifffile.imwrite(tmp_path / "a.tif", packed, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(bits)
        file.pages[0].tags["ImageWidth"].overwrite(40)
    assert np.array_equal(read(tmp_path / "a.tif"), counts)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_as_zero_has_one_polarity(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", np.iinfo(dtype).max - noise(dtype=dtype), photometric="miniswhite")
    assert np.array_equal(read(tmp_path / "a.tif"), noise(dtype=dtype))


@pytest.mark.parametrize(("mode", "compression"), [("P", None), ("YCbCr", "jpeg"), ("RGB", "jpeg")])
def test_other_colour_spaces_are_pillows_rgb(tmp_path, mode, compression):
    Image.fromarray(np.dstack([noise(seed=i) for i in range(3)])).convert(mode).save(
        tmp_path / "a.tif", compression=compression
    )
    assert np.abs(read(tmp_path / "a.tif") - np.array(Image.open(tmp_path / "a.tif").convert("RGB"), int)).max() <= 1


def test_six_bands_are_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([DEGREES] * 6), photometric="minisblack", planarconfig="contig")
    with pytest.raises(UserError, match="has 6 bands"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "SEPARATED"), ("LAB", "CIELAB")])
def test_print_colours_are_refused_by_name(tmp_path, mode, name):
    Image.new(mode, (40, 32)).save(tmp_path / "a.tif")
    with pytest.raises(UserError, match=f"neither grey nor RGB, but {name}"):
        read(tmp_path / "a.tif")


def test_2_bits_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(high=4), bitspersample=2)
    with pytest.raises(UserError, match="only 2 bits"):
        read(tmp_path / "a.tif")


def test_nan_under_lerc_is_refused_and_other_lerc_is_read(tmp_path):
    image = noise(dtype=np.float32)
    tifffile.imwrite(tmp_path / "a.tif", image, compression="lerc")
    assert np.array_equal(read(tmp_path / "a.tif"), image)
    tifffile.imwrite(tmp_path / "b.tif", np.where(image < 9, np.nan, image), compression="lerc", tile=(16, 16))
    with pytest.raises(UserError, match="missing pixels under LERC"):
        read(tmp_path / "b.tif")


@pytest.mark.parametrize("text", ["1.#QNAN", "-1.#IND", "nan"])
def test_each_spelling_of_nan_as_nodata(tmp_path, text):
    image = np.where(noise() < 9, np.nan, noise(dtype=np.float32))
    tifffile.imwrite(tmp_path / "a.tif", image, extratags=[(42113, "s", 0, text)])
    assert np.array_equal(read(tmp_path / "a.tif"), image, equal_nan=True)
