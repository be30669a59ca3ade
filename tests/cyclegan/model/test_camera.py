"""The camera against SciPy's blur, and what training learns of a camera that we know."""

import functools
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bench.simulated_sets import known_camera_pair, target_responses, true_camera, write_set
from cyclegan.data.synthetic import Sensor
from cyclegan.evaluation.learned_camera import camera_in_words, describe_camera
from cyclegan.model.camera import RADIUS, Camera
from cyclegan.model.saved import load_model
from cyclegan.translation import Translator

from ..helpers import read, train

SENSOR = Sensor(blur=1.5, stripes=0.02, noise=0.015)  # unlike the one that a new model starts from


@given(st.floats(0.3, 3), st.integers(1, 40), st.integers(1, 40))
def test_the_lens_is_scipys_gaussian(blur, height, width):
    camera, scene = Camera(1), torch.rand(1, 1, height + 1, width + 1)
    camera.settings.data[0] = blur / 4
    wanted = ndimage.gaussian_filter(scene[0, 0].numpy(), blur, mode="nearest", radius=RADIUS)
    np.testing.assert_allclose(camera(scene, None, None)[0, 0].detach(), wanted, atol=1e-5)


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    pair = functools.partial(known_camera_pair, sensor=SENSOR)
    return write_set(tmp_path_factory.mktemp("known"), pair, counts={"train": 60, "test": 4})


@pytest.fixture(scope="module")
def learned(known, tmp_path_factory):
    return train(known, tmp_path_factory.mktemp("run"), size=32, width=4, steps=1400, log_every=100)


def peaks(run):
    return np.array([peak for peak, _ in target_responses(Translator(run, noise=0), SENSOR.blur).values()])


def test_targets_keep_their_contrast_after_training_and_not_before(known, learned, tmp_path):
    assert peaks(learned) == pytest.approx(1, abs=0.2)
    assert peaks(train(known, tmp_path, size=32, width=4, steps=1)) != pytest.approx(1, abs=0.5)

    scene = read(known / "testA/000.tif")
    for level in 282, 300:
        assert Translator(learned)(scene - scene.mean() + level).mean() == pytest.approx(level, abs=0.5)

    camera, truth = json.loads((learned / "camera.json").read_text()), true_camera(SENSOR)
    assert {name: (camera | camera["noise"])[name] for name in truth} == pytest.approx(truth, rel=0.2)
    assert camera["noise"]["row_stripes"] < 0.25 * truth["column_stripes"]
    assert camera["tone_curve"]["infrared"] == pytest.approx(camera["tone_curve"]["source"], abs=1e-3)
    assert "MTF" in (learned / "camera.svg").read_text()


def test_sharpening_is_not_presented_as_a_lens(trained):
    model = load_model(trained / "best.safetensors")
    model.generators["AtoB"].camera.settings.data[:3] = torch.tensor([0.05, -0.8, 0])
    camera = describe_camera(model)
    assert camera["blur"] is None
    assert "sharpens" in camera_in_words(camera)


@pytest.mark.parametrize("curve", ["identity", "match"])
def test_no_value_is_clipped(kelvin, tmp_path, curve):
    frame = read(kelvin / "testA/000.tif")
    frame[10:50, 10:50], frame[70:110, 70:110] = 2000, 20
    result = Translator(train(kelvin, tmp_path, tone_curve=curve), noise=0)(frame)
    assert (result[30, 30], result[90, 90]) == pytest.approx((2000, 20), abs=300 if curve == "match" else 0.5)


def test_the_preview_shows_whole_frames(trained):
    (picture,) = map(read, trained.glob("samples/*.png"))
    assert picture.shape[1] > 4 * 128
