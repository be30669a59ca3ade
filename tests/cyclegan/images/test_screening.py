"""What looks wrong is refused with advice that works, and what a scene can hold is left alone."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from cyclegan.common.errors import UserError
from cyclegan.evaluation import evaluate
from cyclegan.translation import Translator

from ..data.test_unpaired import open_data
from ..helpers import STORED, advised_flag, noise, read, resume, script, train, write_folder


def scenes(low, high, dtype):
    """Six smooth frames of 60 x 80 with a little noise."""
    smooth = [
        ndimage.gaussian_filter(noise(60, 80, seed, dtype=float), 2) + noise(60, 80, seed + 9, 0, 2, float)
        for seed in range(6)
    ]
    return [np.interp(image, (image.min(), image.max()), (low, high)).astype(dtype) for image in smooth]


COUNTS, KELVIN, GREY = scenes(7000, 9000, np.uint16), scenes(280, 300, np.float32), scenes(40, 220, np.uint8)


def painted(images, *strokes):
    images = [image.copy() for image in images]
    for image in images:
        for place, value in strokes:
            image[place] = value
    return images


def data_with(root, source, infrared, suffix="tif"):
    write_folder(root / "trainA", {f"{i}.tif": image for i, image in enumerate(source)})
    write_folder(root / "trainB", {f"{i}.{suffix}": image for i, image in enumerate(infrared)})
    return root


@pytest.mark.parametrize(
    ("infrared", "suffix", "trim"),
    [
        (painted(COUNTS, (np.s_[-2:, :30], noise(2, 30, high=65535, dtype=np.uint16))), "tif", (0, 2, 0, 0)),
        (painted(COUNTS, (np.s_[0, 10:40], 40000)), "tif", (1, 0, 0, 0)),
        (painted(COUNTS, (np.s_[:, 0], 0)), "tif", (0, 0, 1, 0)),
        (painted(GREY, (np.s_[:9], 0), (np.s_[-9:], 0)), "jpg", (9, 9, 0, 0)),
        ([np.pad(image, 7, constant_values=255) for image in GREY], "png", (7, 7, 7, 7)),
    ],
    ids=["telemetry", "constant telemetry", "zero column", "black bars", "white border"],
)
def test_a_border_is_refused_and_trimming_it_works(tmp_path, infrared, suffix, trim):
    with pytest.raises(UserError, match="border or lines of telemetry") as caught:
        open_data(data_with(tmp_path, GREY, infrared, suffix))
    assert advised_flag(caught.value, "--trim-b") == trim
    data = open_data(tmp_path, trim_b=trim)
    scene = np.array(infrared)[:, trim[0] : -trim[1] or None, trim[2] : -trim[3] or None]
    assert np.nanmean(data.frame(data.train["B"], 0)) == pytest.approx(scene[0].mean(), abs=1)
    assert np.nanmean(data.units.toned(np.ravel(GREY).tolist())) == pytest.approx(scene.mean(), rel=0.1)
    assert not open_data(tmp_path, trim_b=(0, 0, 0, 0), range_b=(0, np.max(infrared).item())).has_missing


LEFT, RIGHT = np.s_[10:50, 5:25], np.s_[10:20, 40:70]


@pytest.mark.parametrize(
    ("side", "images", "values"),
    [
        *(("a", KELVIN, (value,)) for value in (1e10, 65504, 0)),
        ("a", [0 * image + 293 + (image > 290) for image in KELVIN], (1e10,)),
        ("b", COUNTS, (65535,)),
        ("b", COUNTS, (0, 65535)),
        ("b", [image - 273 for image in KELVIN], (-273.15,)),
    ],
)
def test_a_heap_is_refused_and_naming_it_works(tmp_path, side, images, values):
    spoilt = painted(images, *zip((LEFT, RIGHT), values, strict=False))
    with pytest.raises(UserError, match="far from its scene") as caught:
        open_data(data_with(tmp_path, *((spoilt, COUNTS) if side == "a" else (KELVIN, spoilt))))
    assert advised_flag(caught.value, f"--nodata-{side}") == values
    domain = open_data(tmp_path, **{f"nodata_{side}": values}).units.domains[side.upper()]
    assert np.min(images) - 1 <= domain.low < domain.high <= np.max(images) + 1
    if max(values) < 1e10:  # beside that, float32 would hold nothing of the scene
        holding = float(np.min(spoilt)) - 1, float(np.max(spoilt))
        assert not open_data(tmp_path, **{f"range_{side}": holding}).has_missing


SKY = noise(3, 80, low=2000, high=2040, dtype=np.uint16)


@pytest.mark.parametrize(
    ("source", "infrared"),
    [
        (painted(KELVIN, (np.s_[:3], 220)), painted(COUNTS, (np.s_[:3], SKY))),
        (painted(KELVIN, (np.s_[20:, :2], 400)), painted(COUNTS, (np.s_[30:33], SKY + 20000))),
        (painted(KELVIN, (LEFT, 2000)), painted(COUNTS, (np.s_[5, 5], 0), (np.s_[9, 9:11], 65535))),
        (painted([image - 260 for image in KELVIN], (np.s_[:20], 0)), COUNTS),
        (GREY, [np.uint8((image * np.linspace(-0.3, 1, 60)[:, None]).clip(0)) for image in GREY]),
    ],
    ids=["cold sky", "a warm object at an edge", "a hot target and dead pixels", "a sky of 0 degrees", "a clipped sky"],
)
def test_a_scene_is_never_refused_or_cut(tmp_path, source, infrared):
    assert not open_data(data_with(tmp_path, source, infrared), source="render").has_missing


def test_the_flags_are_stored_with_the_model_and_translation_takes_them_too(tmp_path):
    source = painted(KELVIN, (LEFT, 1e10))
    data = data_with(tmp_path / "data", source, painted(COUNTS, (np.s_[0], 0)))
    run = train(data, tmp_path / "run", nodata_a=1e10, trim_b=[1, 0, 0, 0])
    assert np.array_equal(np.isnan(Translator(run)(source[0])), source[0] == 1e10)
    other = write_folder(tmp_path / "other", {"a.tif": painted(KELVIN, (LEFT, 65504))[0]})
    with pytest.raises(UserError, match="--nodata-a") as caught:
        Translator(run).translate_files(other, tmp_path / "out")
    script(
        "translate.py", run, other, "--out", tmp_path / "out", "--nodata-a", *advised_flag(caught.value, "--nodata-a")
    )
    assert np.isnan(read(tmp_path / "out/a.png")[LEFT]).all()
    with pytest.raises(UserError, match="--nodata-b 0"):
        evaluate(data / "trainB", COUNTS)
    assert evaluate(data / "trainB", COUNTS, nodata_b=0).sets["real"].images.domain.low == 7000


@pytest.mark.parametrize("sky_rows", [0, 15])
def test_alpha_that_hides_the_picture_is_refused_and_can_be_ignored(trained, tmp_path, sky_rows):
    data_with(tmp_path, [], GREY).joinpath("trainA").mkdir()
    alpha = painted([0 * GREY[0]], (np.s_[:sky_rows], 255))[0]
    Image.fromarray(np.dstack([GREY[0]] * 3 + [alpha])).save(tmp_path / "trainA/a.png")
    for attempt in (
        lambda: open_data(tmp_path),
        lambda: Translator(trained).translate_files(tmp_path / "trainA", tmp_path / "out"),
    ):
        with pytest.raises(UserError, match=r"alpha hides.*--ignore-alpha.*--no-ignore-alpha"):
            attempt()
    data = open_data(tmp_path, ignore_alpha=True)
    assert np.array_equal(data.frame(data.train["A"], 0)[0], GREY[0])
    Translator(trained, ignore_alpha=False).translate_files(tmp_path / "trainA", tmp_path / "out")
    assert np.array_equal(np.isnan(read(tmp_path / "out/a.png")), alpha == 0)


def test_one_nan_does_not_hide_wrong_units(trained):
    image = np.where(GREY[0] == GREY[0].max(), np.nan, GREY[0])
    assert np.nanmean(Translator(trained)(image)) > 40
    for wrong in image / 255, torch.from_numpy(image / 255):
        with pytest.raises(UserError, match="not in the units"):
            Translator(trained)(wrong)


def test_a_stored_run_whose_files_are_now_refused_resumes_with_the_flag(tmp_path):
    run = shutil.copytree(STORED.with_name("format-2") / "cycle", tmp_path / "run")
    data = data_with(tmp_path / "data", GREY, painted(GREY, (np.s_[:9], 0)))
    with pytest.raises(UserError, match="--trim-b 9 0 0 0"):
        resume(run, data=data, steps=6)
    assert Translator(resume(run, data=data, steps=6, trim_b=(9, 0, 0, 0))).units.reading.trim_b == (9, 0, 0, 0)
