"""The counts in radiometric JPEGs, from files that are built here and from real ones."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from cyclegan.common.errors import UserError
from cyclegan.config import Reading
from cyclegan.images.reader import Reader

from ..data.test_unpaired import COLOURED, open_data
from ..helpers import REAL_DATA, needs_real_data, noise

READER = Reader(infrared=True, rules=Reading(raw_counts=True))
SMALL, LARGE = (noise(*shape, low=7000, high=9000, dtype=np.uint16) for shape in ((24, 30), (512, 640)))


def jpeg(marker, bodies, picture=COLOURED):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG")
    segments = b"".join(struct.pack(">BBH", 0xFF, 0xE0 + marker, len(body) + 2) + body for body in bodies)
    return file.getvalue()[:2] + segments + file.getvalue()[2:]


def dji(counts, picture=COLOURED):
    data = counts.astype("<u2").tobytes()
    return jpeg(3, [data[start : start + 65532] for start in range(0, len(data), 65532)], picture)


def flir(counts, order=">", as_png=False):
    body = imagecodecs.png_encode(counts.byteswap()) if as_png else counts.astype(f"{order}u2").tobytes()
    record = struct.pack(f"{order}HHH26x", 2, *counts.shape[::-1]) + body
    entries = b"".join(struct.pack(f"{order}H10xII12x", kind, 128, len(record)) for kind in (32, 1))
    data = b"FFF\0" + struct.pack(f"{order}16xIII32x", 100, 64, 2) + entries + record
    parts = [data[start : start + 1000] for start in range(0, len(data), 1000)]
    return jpeg(1, [b"FLIR\0\1" + bytes([i, len(parts) - 1]) + part for i, part in enumerate(parts)])


FILES = [(dji(LARGE), LARGE), (flir(SMALL), SMALL), (flir(SMALL, "<"), SMALL), (flir(SMALL, as_png=True), SMALL)]


def counts_in(folder, content):
    (folder / "a.jpg").write_bytes(content)
    return next(READER.read(folder / "a.jpg"))[1].image


@pytest.mark.parametrize("kind", range(len(FILES)))
def test_the_counts_are_read(tmp_path, kind):
    assert np.array_equal(counts_in(tmp_path, FILES[kind][0]), FILES[kind][1])


@settings(max_examples=400)
@given(st.sampled_from(range(len(FILES))), st.data())
def test_a_cut_or_damaged_file_is_refused_by_name_or_gives_its_frame(tmp_path_factory, kind, data):
    content, counts = FILES[kind]
    start = data.draw(st.integers(2, 200) | st.integers(2, len(content) - 1))
    removed, inserted = data.draw(st.sampled_from([0, 1, 2, 1012, len(content)])), data.draw(st.binary(max_size=2))
    try:
        found = counts_in(tmp_path_factory.getbasetemp(), content[:start] + inserted + content[start + removed :])
    except UserError as error:
        assert "a.jpg" in str(error)  # noqa: PT017
    else:
        assert (found.shape, found.dtype) == (counts.shape, np.uint16)
        assert np.count_nonzero(found != counts) <= 2  # the formats have no checksum


def test_the_false_colour_refusal_advises_what_works_for_any_palette(tmp_path):
    (tmp_path / "trainB").mkdir()
    for name, picture in {"iron": COLOURED, "black hot": np.uint8(255 - (LARGE - 7000) // 8)}.items():
        (tmp_path / f"trainB/{name}.jpg").write_bytes(dji(LARGE, picture))
    with pytest.raises(UserError, match="--raw-counts"):
        open_data(tmp_path, {})
    data = open_data(tmp_path, raw_counts=True)
    assert all(np.array_equal(data.frame(data.train["B"], index)[0], LARGE) for index in range(2))
    with pytest.raises(UserError, match=r"plain\.jpg holds no counts"):
        open_data(tmp_path, {"plain.jpg": noise()}, raw_counts=True)


@needs_real_data
def test_real_files_give_counts_that_their_pictures_follow():
    paths = [*(REAL_DATA / "cameras").glob("H20*"), *(REAL_DATA / "cameras").glob("*ducks*")]
    assert len(paths) == 3
    for path in paths:
        counts = next(READER.read(path))[1].image
        picture = Image.open(path).convert("L").resize(counts.shape[::-1])
        assert counts.dtype == np.uint16
        assert abs(stats.spearmanr(counts.ravel(), np.ravel(picture)).statistic) > 0.5, path
