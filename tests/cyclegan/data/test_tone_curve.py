"""Radiometry stays straight, whatever the units."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.simulated_sets import known_camera_pair, second_camera_pair
from cyclegan.common.errors import UserError
from cyclegan.translation import Translator

from ..helpers import train
from ..images.test_screening import data_with, painted, scenes
from .test_unpaired import open_data

RNG = np.random.default_rng(0)
RENDERS, SEEN = zip(*(known_camera_pair(RNG) for _ in range(24)), strict=True)
COUNTS = [np.uint16(np.round(125 * (image - 270))) for image in SEEN]


def gains(units, low, high):
    levels = np.linspace(low, high, 12)
    return np.diff(units.toned(levels.tolist())) / np.diff(levels)


@pytest.mark.parametrize("flags", [{}, {"range_a": (270, 314), "range_b": (3, 5641)}], ids=str)
def test_kelvin_against_counts_gets_one_gain_and_one_offset(tmp_path, flags):
    units = open_data(data_with(tmp_path, RENDERS, COUNTS), **flags).units
    assert gains(units, 260, 500) == pytest.approx(125, rel=0.05)
    assert units.toned([290])[0] == pytest.approx(125 * 20, abs=30)


def test_stretched_renders_land_on_a_narrow_band(tmp_path):
    data = open_data(data_with(tmp_path, scenes(0, 44000, np.uint16), scenes(7048, 9032, np.uint16)))
    assert data.units.toned([0, 44000]) == pytest.approx([7048, 9032], abs=5)


@pytest.mark.parametrize("flags", [{}, {"tone_curve": "match"}], ids=str)
def test_the_few_levels_of_a_flat_render_bend_nothing(tmp_path, flags):
    renders, counts = zip(*(second_camera_pair(np.random.default_rng(seed)) for seed in range(12)), strict=True)
    found = gains(open_data(data_with(tmp_path, renders, counts), **flags).units, 0, 255)
    assert found == pytest.approx(found.mean(), rel=1e-3)


STRAYS = (np.s_[7, 7:10], 0), (np.s_[20:23, 20:23], 65535)


@pytest.mark.parametrize(
    ("source", "infrared"),
    [
        (painted(RENDERS[:6], *STRAYS), painted(SEEN[:6], *STRAYS)),
        (painted(scenes(28000, 30000, np.uint16), *STRAYS), scenes(28300, 30100, np.uint16)),
        (scenes(5, 200, np.float32), scenes(5, 170, np.float32)),
    ],
    ids=["kelvin", "centikelvin", "degrees"],
)
def test_the_same_temperatures_stay_whatever_a_few_pixels_say(tmp_path, source, infrared):
    level = float(np.median(source))
    assert open_data(data_with(tmp_path, source, infrared)).units.toned([level]) == pytest.approx([level], abs=0.01)


def test_a_stated_calibration_is_taken_if_the_source_lands_on_the_real_set(tmp_path):
    data_with(tmp_path, RENDERS, COUNTS)
    assert open_data(tmp_path, calibration=(120, -32000)).units.toned([280, 400]) == pytest.approx(
        [1600, 16000], abs=0.1
    )
    for flags in {"calibration": (125, 0)}, {"calibration": (2000, -580000)}, {"tone_curve": "identity"}:
        with pytest.raises(UserError, match=r"puts the bulk of the source at.*--tone-curve match"):
            open_data(tmp_path, **flags)
    assert open_data(tmp_path, tone_curve="match").units.toned([290])[0] == pytest.approx(2500, abs=100)


def test_black_hot_counts_get_a_falling_line(tmp_path):
    data = open_data(data_with(tmp_path, RENDERS, [9000 - image for image in COUNTS]), tone_curve="inverted")
    assert gains(data.units, 270, 320) == pytest.approx(-125, rel=0.05)


@pytest.fixture(scope="module")
def translated_in_units(tmp_path_factory):
    def translate(gain, offset):
        source = [np.float32(gain * np.float64(image) + offset) for image in RENDERS[:8]]
        data = data_with(tmp_path_factory.mktemp("data"), source, COUNTS[8:16])
        return np.int64(Translator(train(data, data / "run", steps=2))(source[0]))

    return translate, translate(1, 0)


@settings(max_examples=10)
@given(st.floats(-4, 4), st.floats(-1000, 1000))
def test_a_float_sources_units_change_nothing(translated_in_units, log_gain, shift):
    """The offset is in kelvin, since float32 itself would lose a scene that is faint beside its offset."""
    translate, in_kelvin = translated_in_units
    assert np.abs(translate(10**log_gain, 10**log_gain * shift) - in_kelvin).max() <= 1


@pytest.mark.parametrize("side", [2, 3])
def test_hot_targets_come_out_hot_also_if_training_had_them(tmp_path, side):
    source, infrared = (painted(scenes(280, 290, np.float32), (np.s_[9 : 9 + side, 9 : 9 + side], 400)) for _ in "AB")
    translator = Translator(train(data_with(tmp_path, source, infrared), tmp_path / "run"), noise=0)
    with_target, without = (translator(frames[0]) for frames in (source, scenes(280, 290, np.float32)))
    assert (with_target - without).sum() == pytest.approx(115 * side**2, rel=0.1)
    assert translator(painted(source, (np.s_[15:55, 30:70], 330))[0])[35, 50] - 285 == pytest.approx(45, rel=0.1)
