import pytest

from cyclegan.common.errors import UserError
from cyclegan.config import CycleConfig

from .helpers import train


@pytest.mark.parametrize(
    "flags",
    [
        {"steps": 0},
        {"size": 66},
        {"windows": [11, 300]},
        {"preset": "case9"},
        {"w_s": -1},
        {"w_m": 1e9},
        {"learning_rate": float("nan")},
        {"range_b": [5, 1]},
        {"window_weights": [1]},
        {"device": "gpu"},
        {"steps": "many"},
        {"source": "video"},
        {"tone_curve": "match", "preset": "l1"},
        {"device": "cuda:99"},
    ],
    ids=str,
)
def test_bad_flags_are_named(unpaired, tmp_path, flags):
    with pytest.raises(UserError, match="--" + next(iter(flags)).replace("_", "-")):
        train(unpaired, tmp_path, **flags)


def test_flags_override_a_preset():
    config = CycleConfig.from_flags({"data": "x", "preset": "case2", "w_s": 3})
    assert (config.window_weights, config.w_m, config.w_s) == ((0.6, 0.4), 20, 3)
    assert CycleConfig.from_flags({"data": "x", "windows": [7]}).window_weights is None


def test_an_unknown_setting_is_named(unpaired, tmp_path):
    with pytest.raises(UserError, match="no setting named epochs"):
        train(unpaired, tmp_path, epochs=3)


def test_the_papers_presets_keep_its_networks_and_objective():
    for preset in set(CycleConfig.PRESETS) - {"default", "no-ssim"}:
        config = CycleConfig.from_flags({"data": "x", "preset": preset})
        assert (config.networks, config.learning_rate, config.gan_weight, config.identity_weight) == (
            "paper",
            2e-4,
            1,
            0.1,
        )
        assert config.anchor_weight == config.spectrum_weight == 0
